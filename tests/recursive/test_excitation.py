import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from delaylib.compendium.weak_inputs import two_axes
from delaylib.recursive.excitation import excitation


@st.composite
def records(draw):
    """Regressors of uneven size, some of them zero, and a start among them."""
    length, d = draw(st.integers(1, 60)), draw(st.integers(1, 8))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    phi = rng.normal(size=(length, d)) * rng.choice([0, 0.1, 1, 10], size=(length, 1))
    return phi, draw(st.integers(1, length))


@given(records())
def test_matches_the_printed_equations(record):
    phi, start = record
    ex = excitation(phi, start)
    identity = np.eye(phi.shape[1])
    r, product = {0: 1.0}, {0: identity}
    for n, row in enumerate(phi, 1):
        r[n] = r[n - 1] + row @ row
        factor = identity - np.outer(row, row) / r[n]
        product[n] = factor @ product[n - 1] if n >= start else identity
    assert_allclose(ex.r, [r[n] for n in ex.steps], rtol=1e-9)
    assert_allclose(ex.transitions, [product[n] for n in ex.steps], atol=1e-9, rtol=0)
    assert_allclose(ex.transition, product[len(phi)], atol=1e-9, rtol=0)
    assert_allclose(ex.transition_norm, [np.linalg.norm(product[n], 2) for n in ex.steps], 1e-9)
    grams = [phi[:n].T @ phi[:n] for n in ex.steps]
    assert_allclose(1 / ex.condition, 1 / np.linalg.cond(grams), atol=1e-9, rtol=0)


@given(records())
def test_the_determinant_is_a_ratio_of_energies(record):
    phi, start = record
    ratio = (1 + np.sum(phi[: start - 1] ** 2)) / (1 + np.sum(phi**2))
    assert_allclose(np.linalg.det(excitation(phi, start).transition), ratio, rtol=1e-9)


def test_zero_rows_excite_nothing():
    ex = excitation(np.zeros((20, 3)))
    assert_array_equal(ex.transition, np.eye(3))
    assert np.all(ex.r == 1)
    assert np.all(ex.condition == np.inf)


def test_collinear_rows_leave_a_direction_untouched():
    ex = excitation(np.outer(np.random.default_rng(0).normal(size=100_000), [0.3, 0.7]))
    assert np.all(ex.condition == np.inf)
    assert_allclose(ex.transition @ [0.7, -0.3], [0.7, -0.3], rtol=1e-9)


@pytest.mark.parametrize("length", [1, 2, 1000, 12_345])
def test_checkpoints_rise_through_the_powers_of_ten_to_the_last_row(length):
    steps = excitation(np.ones(length)).steps
    assert steps[-1] == length
    assert np.all(np.diff(steps) > 0)
    assert {10**k for k in range(len(str(length)))} <= set(steps)


@pytest.mark.parametrize("exponent", [0.25, 1, 2])
def test_two_axes_in_logarithms_match_the_vectors_themselves(exponent):
    r, phi = 1.0, []
    for _ in range(500):
        gain = 0.5 / (1 + np.log(2 * r)) ** exponent
        phi += [[np.sqrt(r), 0], [0, np.sqrt(2 * r * gain / (1 - gain))]]
        r *= 2 / (1 - gain)
    for row in two_axes(exponent, 500).itertuples():
        ex = excitation(phi[: 2 * row.pairs])
        direct = np.log(ex.r[-1]), ex.condition[-1], np.log(ex.transition_norm[-1])
        assert_allclose([row.log_r, row.condition, row.log_norm], direct, rtol=1e-9)


@pytest.mark.parametrize(
    ("phi", "start", "message"),
    [
        (np.ones((2, 2, 2)), 1, r"phi has shape \(2, 2, 2\)"),
        (np.ones((0, 2)), 1, "not empty"),
        ([[1, np.inf]], 1, r"phi\[0, 1\] is inf"),
        (np.ones((3, 2)), 0, "start is 0"),
        (np.ones((3, 2)), 4, "start is 4"),
        ([[1, 1], [1e200, 1], [1, 1]], 1, "overflowed within the first 2 rows"),
    ],
)
def test_bad_input_names_its_cause(phi, start, message):
    with pytest.raises(ValueError, match=message):
        excitation(phi, start)
