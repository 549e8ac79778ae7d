"""Blocks and the score, each against something written another way.

The seams are `Block`, `Regression` and `Candidate.score`, which the page on the method defines.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, stats

import delaylib as dl
from delaylib.multirate.grid import Joined
from delaylib.multirate.noise import Noise
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block, denominator, reflections_of
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.kernel import Kernel, kernel_basis
from delaylib.plant.regression.least_squares import Regression
from delaylib.plant.regression.penalties import block_penalty, parameter_penalty
from delaylib.plant.search.em import run_em
from delaylib.plant.search.problem import Problem


def respond(u, b, f, dead_time):
    return signal.lfilter(np.append(np.zeros(dead_time), b), f, u)


# The evidence

BLOCKS = [
    (Block(0, 2, reflections=reflections_of(0.7)),),
    (Block(0, 5, reflections=reflections_of(0.9)),),
    (Block(0, 1, 2, reflections_of(0.6 + 0.3j, 0.6 - 0.3j)),),
    (Block(0, 2, 6),),
    (Block(0, 1, 20, kernel=Kernel(4.0, 2.0, 0.5)),),
    (Block(0, 2, reflections=reflections_of(0.7)), Block(1, 4, 2)),
]


def regression(correlation, outliers=()):
    rng = np.random.default_rng(0)
    u, times = rng.normal(size=(300, 2)), np.arange(30, 300, 3)
    x = respond(u[:, 0], [1], [1, -0.7], 2) + respond(u[:, 1], [0.5, 0.3], [1], 4)
    record = dl.Record(u, 5 + x[times] + rng.normal(0, 0.4, len(times)), times)
    data = Data.of(Joined.of((record,), 64), 100)
    weights = 1.0 - np.isin(np.arange(len(times)), outliers)
    return Regression(data, data.times, weights, correlation, 0.4)


def dense_score(rest, blocks):
    """−2 log N(y; centre, s·C) at the likeliest scale s, plus the penalty for each block."""
    data, kept, r = rest.data, np.flatnonzero(rest.weights), rest.correlation
    y = (data.outputs.y - np.median(data.outputs.y))[kept]
    noise = rest.std**2 / (1 - r**2) * r ** np.abs(kept[:, None] - kept)
    background = noise + (tuning.OFFSET_PRIOR * data.spread) ** 2
    parts = [rest.columns(block)[:, kept] for block in blocks]
    covariance = background + sum(part.T @ part for part in parts)
    solved = np.linalg.solve(covariance, y)
    scale = y @ solved / len(y)
    score = -2 * stats.multivariate_normal.logpdf(y, cov=scale * covariance)
    for block, part in zip(blocks, parts, strict=True):
        x = part.T @ part @ solved  # the posterior mean of this block's response
        score += block_penalty(block, data, x @ np.linalg.solve(background, x) / scale)
    return score


@pytest.mark.parametrize("outliers", [(), (0, 17, 18, 60)], ids=["whole", "with outliers"])
@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_the_evidence_is_the_normal_density_of_the_outputs(correlation, outliers):
    rest = regression(correlation, outliers)
    ours = [rest.fit(*blocks).score - rest.score() for blocks in BLOCKS]
    dense = [dense_score(rest, blocks) - dense_score(rest, ()) for blocks in BLOCKS]
    assert_allclose(ours, dense, atol=1e-3)
    assert np.argmin(ours) == len(BLOCKS) - 1  # the plant's own form


def test_the_evidence_compares_noise_models_at_the_price_of_one_parameter():
    white, drifting, blocks = regression(0.0), regression(0.8), BLOCKS[-1]
    dense = dense_score(drifting, blocks) - dense_score(white, blocks)
    ours = drifting.fit(*blocks).score - white.fit(*blocks).score
    assert ours == pytest.approx(
        dense + parameter_penalty(2, 90) - parameter_penalty(1, 90), abs=1e-3
    )


@pytest.mark.parametrize("correlation", [None, 0.5])
def test_an_em_run_and_the_regression_give_one_score(correlation):
    data, apart = regression(0).data, []
    for blocks in BLOCKS:
        problem = Problem(data, blocks, 0)
        fit = run_em(problem, problem.begin_blind(Noise(1.0, None, correlation)), 1e-6)
        rest = fit.at_likeliest_delays()
        # The regression has a prior on the offset, where an EM run has none.
        offset = rest.whiten(np.full(90, tuning.OFFSET_PRIOR * data.spread))
        apart.append(fit.score - rest.fit(*fit.blocks).score + np.log(offset @ offset))
    assert_allclose(apart, 90 * np.log(2 * np.pi * np.e), atol=2)  # the constant that it leaves out


# Poles and kernels

REAL = st.floats(-0.99, 0.99)
RINGING = st.builds(lambda r, a: r * np.exp(1j * a), st.floats(0, 0.99), st.floats(0, np.pi))


@given(st.tuples(REAL) | st.tuples(REAL, REAL) | RINGING.map(lambda p: (p, p.conjugate())))
def test_reflections_give_back_their_poles(poles):
    assert_allclose(denominator(reflections_of(*poles)), np.poly(poles).real, atol=1e-12)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=4))
def test_any_reflections_are_stable(reflections):
    f = denominator(tuple(reflections))
    assert (f[0], len(f)) == (1, len(reflections) + 1)
    assert np.abs(np.roots(f)).max() < 1


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=2))
def test_poles_give_back_their_reflections(reflections):
    assert_allclose(
        reflections_of(*np.roots(denominator(tuple(reflections)))), reflections, atol=1e-8
    )


def dc_kernel(taps, decay, width):
    j, k = np.indices((taps, taps))
    kernel = np.exp(-(j + k) / decay - np.abs(j - k) / width)
    return kernel / kernel.trace()


@given(st.integers(1, 80), st.floats(1, 100), st.floats(0.1, 60))
def test_the_kernel_basis_is_a_root_of_the_dc_kernel(taps, decay, width):
    basis = kernel_basis(taps, decay, width, False)
    assert_allclose(basis @ basis.T, dc_kernel(taps, decay, width), atol=1e-12)


def test_an_interpolated_basis_is_close_to_it_with_far_fewer_columns():
    basis, kernel = kernel_basis(200, 40.0, 60.0, True), dc_kernel(200, 40.0, 60.0)
    assert basis.shape[1] <= 24
    assert np.linalg.norm(basis @ basis.T - kernel) < 0.05 * np.linalg.norm(kernel)


def test_smooth_taps_beat_free_ones_on_a_short_record_with_a_coloured_input():
    lags, errors = np.arange(30), []
    taps = np.exp(-lags / 6) * np.sin(lags / 3 + 0.3)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        u = signal.lfilter([0.44], [1, -0.9], rng.normal(size=240))
        record = dl.simulate(dl.FIR(30), taps, u=u, period=4, noise_std=0.3, seed=rng).record
        fits = [dl.fit(record, dl.FIR(30, smooth=smooth), 0) for smooth in (True, False)]
        errors.append([np.linalg.norm(fit.theta - taps) / np.linalg.norm(taps) for fit in fits])
    smooth, free = np.transpose(errors)
    assert (smooth < free / 2).all()
    assert smooth.max() < 0.25


def test_a_long_smooth_response_is_the_posterior_mean_under_its_kernel():
    rng, lags = np.random.default_rng(0), np.arange(220)
    taps = np.exp(-lags / 60) * signal.lfilter([1], [1, -0.8], rng.normal(size=220))
    record = dl.simulate(dl.FIR(220), taps, 2400, 2, 0, noise_std=1).record
    fit = dl.fit(record, dl.FIR(220, smooth=True), 0)
    problem = fit._outcome.best.problem  # for the kernel that it learned
    root = problem.terms[0].basis(problem.data)[1] * problem.data.spread
    past = np.append(np.zeros(220), record.u)[219 + record.times[:, None] - lags]
    columns = (past - past.mean(axis=0)) @ root
    gram = columns.T @ columns + fit.noise_std**2 * np.eye(220)
    assert_allclose(fit.theta, root @ np.linalg.solve(gram, record.y @ columns), atol=1e-3)
    plain = dl.fit(record, dl.FIR(220), 0)
    assert np.linalg.norm(fit.theta - taps) < np.linalg.norm(plain.theta - taps)
