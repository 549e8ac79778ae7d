"""The steps of docs/conjecture.md that a finite record can check."""

from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import delaylib as dl

ORDERS = 0, 1, 1
FRACTIONS = st.fractions(-50, 50, max_denominator=100)
SYSTEM = dl.ARMAX(
    A=[[[-0.4, 0.1], [0.0, 0.3]]],
    B=[[[1.0], [0.5]]],
    C=[[[0.2, 0.1], [-0.1, 0.2]], [[0.1, 0.0], [0.05, -0.1]]],
)


def degenerate(signs, gain=1):
    """The counterexample's y, u and w, for these shocks at the odd times."""
    w = [shock for sign in signs for shock in (sign, 0)]
    lucky = signs[0] == signs[1]
    u = [0 if n % 2 or n == 2 else n if lucky else 1 for n in range(1, len(w) + 1)]
    return [gain * last + shock for last, shock in zip([0, *u], w, strict=False)], u, w


def exact(y, u, start, phi=(0, 0)):
    """θ_1, θ_2, … by eq. 3–5, in rational arithmetic."""
    theta, r, thetas = [Fraction(value) for value in start], Fraction(1), []
    for y_n, u_n in zip(y, u, strict=True):
        residual = y_n - theta[0] * phi[0] - theta[1] * phi[1]
        theta = [old + entry * residual / r for old, entry in zip(theta, phi, strict=True)]
        phi = u_n, residual
        r += u_n**2 + residual**2
        thetas.append(theta)
    return np.array(thetas)


def long_record(lucky):
    signs = np.random.default_rng(0).choice([-1, 1], 50_000).tolist()
    return degenerate([1, 1 if lucky else -1, *signs])


@given(FRACTIONS, FRACTIONS, FRACTIONS, st.sampled_from([-1, 1]))
def test_a_lucky_record_finds_the_noise_parameter_exactly(gain, b, c, sign):
    for later in product([-1, 1], repeat=3):
        y, u, _ = degenerate([sign, sign, *later], gain)
        assert exact(y, u, (b, c))[:, 1].tolist() == [c, c / 2] + [0] * 8


@given(FRACTIONS, st.sampled_from([-1, 1]))
def test_an_unlucky_record_remembers_the_start(c, sign):
    y, u, _ = degenerate([sign, -sign])
    assert exact(y, u, (0, c))[2, 1] == 2 * c / (2 + c**2)


def test_the_cancellation_needs_a_silent_second_shock_and_a_start_from_rest():
    y, u, _ = degenerate([1, 1])
    assert exact([1, Fraction(1, 100), *y[2:]], u, (0, 1))[2, 1] != 0
    assert exact(y, u, (0, 1), phi=(0, Fraction(1, 100)))[2, 1] != 0


@pytest.mark.parametrize("start", [(0, 0), (-2, 1), (5, -0.375), (0.25, 40)])
def test_the_library_follows_the_exact_recursion(start):
    for signs in product([-1, 1], repeat=4):
        y, u, _ = degenerate(signs)
        run = dl.stochastic_gradient(y, u, ORDERS, start)
        expected = exact(y, u, start)[run.steps - 1].astype(float)
        assert_allclose(run.thetas[:, :, 0], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("start", [(0, 0), (-2, 1), (3, -0.5)])
@pytest.mark.parametrize(("lucky", "share"), [(True, 1e-5), (False, 0.05)])
def test_both_kinds_of_record_approach_the_truth(start, lucky, share):
    # An unlucky record halves the error only every time that it grows fourfold.
    y, u, _ = long_record(lucky)
    end = dl.stochastic_gradient(y, u, ORDERS, start).theta[:, 0]
    assert np.linalg.norm(end - [1, 0]) < share * np.linalg.norm(np.subtract(start, [1, 0]))


@pytest.mark.parametrize(("lucky", "limit", "tolerance"), [(True, 0.304, 5e-4), (False, 0, 0.01)])
def test_the_ideal_product_stalls_only_on_lucky_records(lucky, limit, tolerance):
    assert dl.ARMAX(B=[1], C=[0]).is_spr()
    ideal = dl.excitation(dl.regressors(*long_record(lucky), ORDERS))
    assert_allclose(ideal.transition, np.diag([0, limit]), atol=tolerance)


def follow(seed, start, quiet=0):
    """The symbols of the proofs along one run of the library; row k is time k + 1."""
    rng = np.random.default_rng(seed)
    u, w = rng.normal(size=(200, 1)), rng.normal(size=(200, 2))
    u[:quiet] = 0
    y = SYSTEM.simulate(u, w)
    e = dl.stochastic_gradient(y, u, SYSTEM.orders, start, keep_residuals=True).residuals
    phi, phi0 = (dl.regressors(y, u, noise, SYSTEM.orders)[:-1] for noise in (e, w))
    r, r0 = (1 + np.sum(rows**2, axis=1).cumsum() for rows in (phi, phi0))
    thetas = [dl.stochastic_gradient(y[:n], u[:n], SYSTEM.orders, start) for n in range(1, 201)]
    error = SYSTEM.theta - np.array([run.theta for run in thetas])
    g = np.einsum("nij,ni->nj", error[:-1], phi)
    return SimpleNamespace(
        e=e, w=w, xi=(e - w)[1:], phi=phi, phi0=phi0, r=r, r0=r0, error=error, g=g
    )


@pytest.fixture(scope="module", params=range(4))
def run(request):
    scale = [0.01, 0.1, 0.5, 1][request.param]
    start = SYSTEM.theta + np.random.default_rng(9).normal(0, scale, SYSTEM.theta.shape)
    return follow(request.param, start)


def test_the_error_along_the_regressor_is_the_filtered_mistake(run):
    padded = np.vstack([np.zeros((2, 2)), run.xi])
    filtered = run.xi + padded[1:-1] @ SYSTEM.C[0].T + padded[:-2] @ SYSTEM.C[1].T
    assert_allclose(run.g, filtered, atol=1e-9)


def test_lemma_1_on_average_over_a_shock_of_either_sign(run):
    kappa = 1 - 2 * np.linalg.norm(SYSTEM.C, 2, axis=(1, 2)).sum()
    mistakes = np.sum(run.xi**2, axis=1)
    s = np.cumsum(2 * np.sum(run.g * run.xi, axis=1) - (1 + kappa) * mistakes)
    assert kappa > 0
    assert s.min() >= 0

    shock = np.array([0.6, 0.8])  # so C₀ = 1, ε = 0 and η(R) = 1/R
    gain = (run.phi / run.r[:, None])[:, :, None]
    after = [run.error[:-1] - gain * (run.xi + sign * shock)[:, None] for sign in (-1, 1)]
    new = np.sum(np.square(after), axis=(0, 2, 3)) / 2 + (s + 1 + kappa * mistakes) / run.r
    old = np.sum(run.error[:-1] ** 2, axis=(1, 2)) + np.append(1, (s + 1)[:-1] / run.r[:-1])
    assert np.all(new <= old + 1e-9)


def test_lemma_3_bounds_the_gap_between_the_running_sums(run):
    earlier = np.append(0, np.sum(run.xi**2, axis=1).cumsum()[:-1])
    assert np.all(np.abs(np.sqrt(run.r) - np.sqrt(run.r0)) <= np.sqrt(2 * earlier) + 1e-9)


def test_proposition_2_a_large_start_is_unseen_until_its_direction_is_excited():
    size, k, along = 1000.0, 5, 2  # the input is entry 2 of φ, and first moves in row 5
    offset = np.zeros(SYSTEM.theta.shape)
    offset[along] = b = np.array([0.6, 0.8])
    near, far = (follow(0, SYSTEM.theta - m * offset, quiet=k) for m in (0, size))
    alpha = near.phi[k, along]
    assert_allclose(far.phi[: k + 1], near.phi[: k + 1])
    assert_allclose(far.e[k + 1] - near.e[k + 1], size * alpha * b)
    left = (far.error - near.error)[k + 1, along]
    assert_allclose(left, size * (1 - alpha**2 / near.r[k]) * b)


def test_proposition_3_the_error_along_a_column_of_the_ideal_product(run):
    x = np.eye(len(SYSTEM.theta))[0]
    for n, (phi, phi0) in enumerate(zip(run.phi, run.phi0, strict=True)):
        h, share, delta = x @ phi0, phi0 @ phi0 / run.r0[n], phi - phi0
        after = x - phi0 * h / run.r0[n]
        assert after @ after == pytest.approx(x @ x - (2 - share) * h**2 / run.r0[n])
        terms = (
            h * (run.g[n] - delta @ run.error[n]) / run.r0[n]
            + ((1 - share) * h + after @ delta) * run.xi[n] / run.r[n]
            + (after @ phi) * run.w[n + 1] / run.r[n]
        )
        assert_allclose(x @ run.error[n] - after @ run.error[n + 1], terms, atol=1e-9)
        x = after
