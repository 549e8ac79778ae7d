import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from delaylib import ARMAX, regressors


@given(
    orders=st.tuples(*[st.integers(0, 3)] * 3).filter(any),
    inputs=st.integers(1, 3),
    outputs=st.integers(1, 3),
    length=st.integers(1, 30),
    seed=st.integers(0, 1000),
)
def test_matches_the_printed_equation(orders, inputs, outputs, length, seed):
    rng = np.random.default_rng(seed)
    widths = zip(orders, [outputs, inputs, outputs], strict=True)
    A, B, C = (rng.normal(0, 0.3, (lags, outputs, width)) for lags, width in widths)
    u, w = rng.normal(size=(length, inputs)), rng.normal(size=(length, outputs))
    y = w.copy()
    for n in range(length):
        for matrices, signal in (-A, y), (B, u), (C, w):
            for k, matrix in enumerate(matrices[:n], 1):
                y[n] += matrix @ signal[n - k]
    system = ARMAX(A, B, C)
    assert_allclose(system.simulate(u, w), y, rtol=1e-9, atol=1e-9)
    predicted = regressors(y, u, w, system.orders)[:-1] @ system.theta
    assert_allclose(predicted + w[1:], y[1:], rtol=1e-9, atol=1e-9)


def test_numbers_stand_for_matrices():
    u, w = np.random.default_rng(0).normal(size=(2, 100))
    system = ARMAX(A=-0.5, B=[1, 2], C=[0.3])
    assert_array_equal(system.theta, [[0.5], [1], [2], [0.3]])
    y = lfilter([0, 1, 2], [1, -0.5], u) + lfilter([1, 0.3], [1, -0.5], w)
    assert_allclose(system.simulate(u, w)[:, 0], y)
    assert_array_equal(ARMAX().simulate(None, w)[:, 0], w)


def test_the_system_keeps_its_own_copy():
    B = np.ones((1, 2, 2))
    system = ARMAX(B=B)
    B[:] = 0
    assert np.all(system.theta == 1)


@pytest.mark.parametrize(
    ("C", "expected"),
    [
        ([], True),
        ([0, 0], True),
        ([0.499999], True),
        ([0.5], False),
        ([0, 0, -0.5], False),
        ([0.8], False),
        ([1.8, 0.9], False),
        ([1e308], False),
        ([-0.9, -0.9], False),  # a zero of C(z) inside the disc
        ([[[0, 0.99], [0, 0]]], True),  # a singular C₁
        ([[[0, 0.6], [-0.6, 0]]], False),  # positive at ω = 0 and π
    ],
)
def test_positive_realness_of_known_cases(C, expected):
    assert ARMAX(C=C).is_spr() is expected


@given(angle=st.floats(0.01, 3.13), margin=st.sampled_from([-1e-10, 0, 1e-10]))
def test_finds_a_dip_too_narrow_for_a_grid(angle, margin):
    # 2 Re C − 1 is a multiple of (cos ω − cos angle)² + margin.
    mean = 0.5 + np.cos(angle) ** 2 + margin
    assert ARMAX(C=[-np.cos(angle) / mean, 0.25 / mean]).is_spr() is (margin > 0)


@given(lags=st.integers(1, 4), outputs=st.integers(1, 3), seed=st.integers(0, 1000))
def test_positive_realness_agrees_with_a_grid(lags, outputs, seed):
    C = np.random.default_rng(seed).normal(0, 0.4 / (lags * outputs) ** 0.7, (lags, *[outputs] * 2))
    z = np.exp(1j * np.linspace(0, np.pi, 500))[:, None, None]
    half = np.eye(outputs) / 2 + sum(matrix * z**k for k, matrix in enumerate(C, 1))
    least = np.linalg.eigvalsh(half + half.conj().mT).min()
    assume(abs(least) > 1e-3)
    assert ARMAX(C=C).is_spr() == (least > 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ARMAX(A=np.eye(2)), r"single matrix as \[A1\]"),
        (lambda: ARMAX(A=[np.ones((2, 3))]), r"must be \(2, 2\)"),
        (lambda: ARMAX(A=[np.eye(2)], B=[1]), r"B holds matrices of shape \(1, 1\)"),
        (lambda: ARMAX(C=[np.nan]), r"C\[0\] is nan"),
        (lambda: ARMAX(B=1).simulate(None, [1]), "u is None"),
        (lambda: ARMAX(B=1).simulate([1, 1], [1]), "u has 2 rows and w has 1"),
        (lambda: ARMAX(B=1).simulate([[1, 1]], [1]), "u has 2 column"),
        (lambda: ARMAX(B=1).simulate([1], [[1, 1]]), "w has 2 column"),
        (lambda: ARMAX(B=1).simulate([1], [np.inf]), r"w\[0\] is inf"),
        (lambda: ARMAX(A=-2).simulate(None, np.eye(1, 2000)[0]), "overflowed at row 1024"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
