"""What makes `fit` quick must give what the plain way gives."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from threadpoolctl import threadpool_info, threadpool_limits

import delaylib as dl
from delaylib.multirate.operators import Bordered, Convolution, Curvature, Weights, lagged
from delaylib.multirate.output_error import filtered
from delaylib.plant.search.solvers import inverse_root, whitener
from delaylib.threads import one_thread

SEEDS = st.integers(0, 10**6)


@given(
    SEEDS,
    st.lists(st.floats(-0.9, 0.9), max_size=5),
    st.sampled_from([1, 2, 7, 600]),
    st.integers(0, 50),
    st.integers(1, 80),
)
def test_the_compiled_filter_is_scipys_after_a_long_rest(seed, poles, taps, dead_time, length):
    rng, f = np.random.default_rng(seed), np.atleast_1d(np.poly(poles))
    b, u = rng.normal(size=taps), rng.normal(size=length)
    rested = np.append(np.full(2000, u[0]), u)
    expected = lfilter(np.append(np.zeros(dead_time), b), f, rested)[2000:]
    assert_allclose(filtered(b, f, dead_time, u), expected, atol=1e-8 * np.abs(expected).max())


@given(SEEDS, st.integers(1, 3), st.integers(1, 6))
def test_the_curvature_from_columns_is_that_of_the_dense_matrix(seed, inputs, order):
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.choice(np.arange(order, 60), 30, replace=False))
    u, weights = rng.normal(size=(60, inputs)), rng.random(30)
    jacobian = Bordered(Convolution(u, rows, order))
    matrix = np.column_stack([np.ones(30), lagged(u, rows, order)])
    found = Curvature(jacobian, Weights(weights)).matrix
    assert_allclose(found, matrix.T * weights @ matrix, atol=1e-9)


@given(SEEDS, st.integers(1, 8), st.integers(1, 12))
def test_the_whitener_spans_just_what_is_determined(seed, size, rows):
    rng = np.random.default_rng(seed)
    columns = np.linalg.qr(rng.normal(size=(12, 12)))[0][:rows, :size]
    columns *= 10.0 ** rng.integers(-6, 6, size)
    root = whitener(matrix := columns.T @ columns)
    assert_allclose(root.T @ matrix @ root, np.eye(min(size, rows)), atol=1e-5)


@pytest.mark.parametrize("smallest", [-1, 0, 1e-9])
def test_a_nearly_singular_matrix_is_not_left_to_cholesky(smallest):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    assert inverse_root(axes * [smallest, 1, 2] @ axes.T, 1e-8) is None


@pytest.mark.parametrize("model", [None, dl.EXAMPLE1.model])
def test_plain_jitter_is_still_compared_with_none(model):
    fit = dl.fit(dl.EXAMPLE1.simulate(0).record, model)
    assert fit.comparisons[0].max_delay == 3
    assert any(one.max_delay == 0 for one in fit.comparisons)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    "run",
    [dl.fit, lambda record, model, q: dl.iterate(record, model, dl.EGD(), q, 0.1, iterations=2)],
)
@pytest.mark.parametrize("fails", [False, True])
def test_the_loop_runs_on_one_thread_and_gives_the_rest_back(run, fails):
    seen = set()

    def watched(theta, u):
        seen.update(seen or blas_threads())
        if fails:
            raise KeyboardInterrupt
        return dl.EXAMPLE3.model.function(theta, u)

    record, model = dl.EXAMPLE3.simulate(0).record, replace(dl.EXAMPLE3.model, function=watched)
    with threadpool_limits(2, "blas"):
        assert blas_threads() == {2}
        with pytest.raises(KeyboardInterrupt) if fails else nullcontext():
            run(record, model, 2)
        assert (seen, blas_threads()) == ({1}, {2})


def test_runs_that_overlap_leave_no_limit_behind():
    first, second = one_thread(), one_thread()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert blas_threads() == before


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(UserWarning, match="not converged") as caught:
        dl.fit(dl.EXAMPLE1.simulate(0).record, dl.EXAMPLE1.model, 3, iterations=1)
    assert caught[0].filename == __file__
