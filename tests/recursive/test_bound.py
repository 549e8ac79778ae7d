import math
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from delaylib.compendium.weak_inputs import two_axes
from delaylib.recursive.excitation import excitation

KINDS = {
    "random": lambda rng, x: x,
    "collinear": lambda rng, x: np.outer(x[:, 0], x[0]),
    "nearly collinear": lambda rng, x: np.outer(x[:, 0], x[0]) + 1e-7 * x,
    "mostly zero": lambda rng, x: x * (rng.random((len(x), 1)) < 0.3),
    "zero": lambda rng, x: 0 * x,
    "wild rows": lambda rng, x: x * 10 ** rng.uniform(-150, 150, (len(x), 1)),
    "wild columns": lambda rng, x: x * 10 ** rng.uniform(-8, 8, x.shape[1]),
    "growing": lambda rng, x: x * rng.uniform(1, 5) ** np.arange(len(x))[:, None],
    "slowly turning": lambda rng, x: np.cumsum(x, axis=0) + 10,
}


@st.composite
def records(draw, dimensions=8, longest=80):
    length, d = draw(st.integers(1, longest)), draw(st.integers(1, dimensions))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    phi = KINDS[draw(st.sampled_from(list(KINDS)))](rng, rng.normal(size=(length, d)))
    return phi, draw(st.just(1) | st.integers(1, length))


@settings(max_examples=300)
@given(records())
def test_the_bound_falls_from_one_and_stays_above_the_norm(record):
    ex = excitation(*record)
    assert np.all(ex.transition_norm <= ex.bound + 1e-12)
    assert np.all(np.diff(ex.bound) <= 0)
    assert np.all(ex.bound[ex.steps <= record[1]] == 1)


@given(records(dimensions=2, longest=15))
def test_the_bound_holds_in_exact_arithmetic(record):
    phi, start = record
    identity = np.eye(phi.shape[1], dtype=object)
    r, product = Fraction(1), identity
    for n, row in enumerate(np.frompyfunc(Fraction, 1, 1)(phi), 1):
        r += row @ row
        if n >= start:
            product = product - np.outer(row, row @ product) / r
    assert np.linalg.norm(product.astype(float), 2) <= excitation(*record).bound[-1] * (1 + 1e-14)


@given(records(), st.sampled_from([1, 50, 10_000]))
def test_matches_a_plain_loop_however_the_rows_are_chunked(record, chunk):
    phi, start = record
    r, gram, squares = 1.0, np.zeros((phi.shape[1],) * 2), [1.0]
    for n, row in enumerate(phi, 1):
        least = np.linalg.eigvalsh(gram)[0] / r
        r += row @ row
        squares.append(squares[-1] * (1 - 2 * (row @ row / r) * least / (1 + least)))
        if n >= start:
            gram += np.outer(row, row)
    ex = excitation(phi, start)
    with patch("delaylib.recursive.excitation.CHUNK", chunk):
        assert_allclose(ex.bound**2, np.array(squares)[ex.steps], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e100])
def test_rounding_earns_collinear_rows_no_credit(scale):
    phi = np.outer(np.random.default_rng(0).normal(size=50_000), [0.3, 0.7]) * scale
    assert np.all(excitation(phi).bound == 1)


def test_rows_before_the_start_earn_no_credit():
    phi = np.vstack([np.eye(2), np.tile([1.0, 0.0], (100, 1))])
    assert excitation(phi).bound[-1] < 0.9
    assert excitation(phi, start=3).bound[-1] == 1


@pytest.mark.parametrize("change", [lambda phi: 2 * phi, np.flipud, np.fliplr, np.zeros_like])
def test_a_change_to_phi_is_refused_unless_the_bound_was_read_first(change):
    phi = np.random.default_rng(0).normal(size=(50, 3))
    read, unread = excitation(phi), excitation(phi)
    before = read.bound.copy()
    phi[:] = change(phi)
    assert_array_equal(read.bound, before)
    with pytest.raises(ValueError, match="phi has changed"):
        _ = unread.bound


@pytest.mark.parametrize("exponent", [0.01, 0.25, 1, 2])
def test_the_two_axis_bound_matches_the_vectors_themselves(exponent):
    r, phi = 1.0, []
    for _ in range(300):
        gain = 0.5 / (1 + math.log(2 * r)) ** exponent
        phi += [[math.sqrt(r), 0], [0, math.sqrt(2 * r * gain / (1 - gain))]]
        r *= 2 / (1 - gain)
    table = two_axes(exponent, 300)
    direct = [excitation(phi[: 2 * pairs]).bound[-1] for pairs in table.pairs]
    assert_allclose(table.log_bound, np.log(direct), rtol=0, atol=1e-9)
