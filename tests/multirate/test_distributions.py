"""Every pair of distributions against enumeration of all that is hidden, on tiny records."""

import itertools
import math

import numpy as np
import printed
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import delaylib as dl
from delaylib.multirate.delays import Independent, Markov, Uniform
from delaylib.multirate.grid import lay_out
from delaylib.multirate.loop import Loop
from delaylib.multirate.noise import Noise

P = np.array([0.5, 0.2, 0.3])
DELAYS = [Uniform.near(P), Independent(P), Markov(P, np.array([0.05, 0.2, 0.4, 0.1, 0.25]))]
NOISES = [Noise(0.6, share, ar1) for share in (None, 0.2) for ar1 in (None, 0.7)]
every_pair = pytest.mark.parametrize(
    ("delays", "noise"), list(itertools.product(DELAYS, NOISES)), ids=lambda one: one.name
)
THETA = np.array([0.8, -0.5])


def loop_on(records, model=None, step=None):
    model = model or dl.FIR(2)
    grid = lay_out(records, model.reach + 2, 2)
    return Loop(grid, model.bind(grid.u, grid.rows), step or dl.EM())


def tiny(seed):
    """Gaps of 1, 2 and 4 samples, the typical one being 2; and a join right after an output."""
    rng = np.random.default_rng(seed)
    times = ([2, 3, 7], [1, 3])
    return [dl.Record(rng.normal(size=8), rng.normal(size=len(t)), t, at_rest=True) for t in times]


def chance(delays, sequence):
    total = delays.probabilities[sequence[0]]
    for last, now in itertools.pairwise(sequence):
        draw = delays.probabilities[now]
        if isinstance(delays, Markov):
            landed = [min(max(last + step, 0), 2) == now for step in (-2, -1, 0, 1)]
            draw = delays.weights @ [*landed, draw]
        total *= draw
    return total


def enumerate_record(record, delays, noise, outlier):
    """The likelihood; and the posterior of each delay, alone and with the output being good."""
    count, share = len(record.y), noise.outliers or 0
    covariance = noise.std**2 * (noise.correlation or 0) ** (
        abs(record.times[:, None] - record.times) / 2
    )
    total, posterior, good = 0, np.zeros((3, count)), np.zeros((3, count))
    for sequence in itertools.product(range(3), repeat=count):
        e = record.y - [printed.regressor(record.u, s, 2) @ THETA for s in record.times - sequence]
        for bad in map(np.array, itertools.product([False, True][: 1 + (share > 0)], repeat=count)):
            joint = (
                chance(delays, sequence)
                * np.where(bad, share * outlier.pdf(record.y), 1 - share).prod()
            )
            # Each unbroken run of good outputs is one draw of the noise process.
            runs = np.cumsum(bad)
            linked = (covariance * (runs[:, None] == runs))[~bad][:, ~bad]
            if len(linked):
                joint *= math.exp(-e[~bad] @ np.linalg.solve(linked, e[~bad]) / 2)
                joint /= math.sqrt(np.linalg.det(math.tau * linked))
            total += joint
            posterior[sequence, range(count)] += joint
            good[sequence, range(count)] += joint * ~bad
    return total, posterior / total, good / total


@every_pair
@settings(max_examples=3)
@given(seed=st.integers(0, 999))
def test_posterior_and_likelihood_equal_enumeration(delays, noise, seed):
    records = tiny(seed)
    y = np.sort(np.concatenate([record.y for record in records]))
    outlier = scipy.stats.cauchy(y[2], y[4] - y[0])
    totals, posteriors, goods = zip(
        *(enumerate_record(r, delays, noise, outlier) for r in records), strict=True
    )
    posterior = loop_on(records).expect(THETA, delays, noise).posterior
    assert posterior.log_likelihood == pytest.approx(np.log(totals).sum(), abs=1e-10)
    assert_allclose(posterior.delays, np.hstack(posteriors), atol=1e-10)
    assert_allclose(posterior.inliers, np.hstack(goods), atol=1e-10)


@every_pair
def test_the_gradient_is_that_of_the_likelihood(delays, noise):
    loop = loop_on(tiny(0))
    up, down = (
        np.array([loop.expect(THETA + h, delays, noise).log_likelihood for h in step * np.eye(2)])
        for step in (1e-5, -1e-5)
    )
    state = loop.expect(THETA, delays, noise)
    gradient, curvature, _ = loop.linearise(state)
    assert_allclose(gradient / noise.std**2, (up - down) / 2e-5, atol=1e-7)
    # With the posterior held, the gradient changes by −Q d.
    x, residuals = loop.misfit(THETA + 1)
    moved = loop.linearise(state._replace(x=x, residuals=residuals))[0]
    assert_allclose(gradient - moved, curvature @ np.ones(2), atol=1e-10)


@every_pair
@pytest.mark.parametrize("step", [dl.EM(), dl.EGD(), dl.EMD(2)], ids=repr)
@pytest.mark.parametrize(
    "model",
    [
        dl.FIR(2),
        dl.FIR(70),
        dl.OutputError(1, 1),
        dl.Nonlinear(lambda t, u: t[0] * np.sin(t[1] * u), [1, 1], 0),
    ],
    ids=["short", "long", "rational", "nonlinear"],
)
def test_the_likelihood_never_falls_with_any_model_and_step(model, step, delays, noise):
    trouble = {"stay_probability": 0.7, "noise_correlation": 0.6, "outlier_probability": 0.05}
    whole = dl.simulate(dl.FIR(2), THETA, 600, 1, 2, 0.3, **trouble).record
    kept = np.sort(np.random.default_rng(0).choice(600, 250, replace=False))
    loop = loop_on([dl.Record(whole.u, whole.y[kept], kept)], model, step)
    states = [loop.expect(model.start(1), delays, noise)]
    for _ in range(4):
        states.append(loop.advance(states[-1], learn=True)[0])
    assert (np.diff([state.log_likelihood for state in states]) > 0).all()
