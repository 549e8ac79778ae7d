"""What the three steps guarantee, on random systems, inputs and starts."""

from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import logsumexp, softmax

import delaylib as dl


@dataclass
class Problem:
    record: dl.Record
    start: np.ndarray
    max_delay: int
    noise_std: float

    def run(self, step, iterations):
        settings = (self.max_delay, self.noise_std, self.start, iterations)
        return dl.iterate(self.record, dl.FIR(len(self.start)), step, *settings)

    def regressors(self):
        """φ(S_i − j), as (outputs, delays, taps)."""
        lags = np.arange(self.max_delay + 1)[:, None] + np.arange(1, len(self.start) + 1)
        times = self.record.times[:, None, None] - lags
        return np.where(times >= 0, self.record.u[times.clip(0)], 0)

    def residuals(self, theta):
        return self.record.y[:, None] - self.regressors() @ theta

    def log_joint(self, theta):
        normaliser = np.sqrt(2 * np.pi) * self.noise_std * (self.max_delay + 1)
        return -0.5 * (self.residuals(theta) / self.noise_std) ** 2 - np.log(normaliser)

    def cost_and_gradient_norm(self, theta):
        """Eq. 7 and 10, with the weights of the start."""
        w, e = softmax(self.log_joint(self.start), axis=1), self.residuals(theta)
        return np.sum(w * e**2) / 2, np.linalg.norm(np.tensordot(w * e, self.regressors()))


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    order = draw(st.integers(1, 10) | st.just(70))  # 70 is long enough for products by FFT
    period, max_delay = draw(st.integers(1, 4)), draw(st.integers(0, 5))
    pole, scale = draw(st.floats(-0.95, 0.95)), draw(st.sampled_from([1e-3, 1.0, 1e3]))
    u = scale * lfilter([1], [1, -pole], rng.standard_normal(period * (30 + 6 * order)))
    noise_std = scale * draw(st.floats(0.02, 2))
    theta = rng.standard_normal(order)
    record = dl.simulate(dl.FIR(order), theta, None, period, max_delay, noise_std, rng, u=u).record
    start = draw(st.sampled_from([0, 1, 10])) * rng.standard_normal(order)
    # The guarantees do not need the true σ.
    return Problem(record, start, max_delay, noise_std * draw(st.sampled_from([0.3, 1, 3])))


def assert_likelihood_never_falls(problem, step):
    trace = problem.run(step, iterations=8)
    expected = np.array([logsumexp(problem.log_joint(t), axis=1).sum() for t in trace.thetas])
    np.testing.assert_allclose(trace.log_likelihoods, expected, rtol=1e-9, atol=1e-8)
    assert np.all(np.diff(expected) >= -1e-10 * (1 + np.abs(expected[1:])))
    assert expected[-1] > expected[0]


@given(problems())
def test_em_never_lowers_the_likelihood(problem):
    assert_likelihood_never_falls(problem, dl.EM())


@given(problems(), st.floats(0.01, 1.99))
def test_egd_never_lowers_the_likelihood_within_eq_13(problem, size):
    assert_likelihood_never_falls(problem, dl.EGD(size))


@given(problems(), st.integers(1, 12))
def test_emd_never_lowers_the_likelihood(problem, directions):
    assert_likelihood_never_falls(problem, dl.EMD(directions))


@given(problems(), st.integers(0, 3))
def test_emd_with_every_direction_is_em(problem, spare):
    emd = problem.run(dl.EMD(len(problem.start) + spare), iterations=3)
    np.testing.assert_allclose(emd.thetas, problem.run(dl.EM(), iterations=3).thetas, atol=1e-7)


@given(problems())
def test_each_direction_lowers_the_gradient_norm_and_the_cost(problem):
    """Theorem 1 and Remark 6."""
    thetas = [problem.run(dl.EMD(count), iterations=1).thetas[1] for count in range(1, 7)]
    values = np.array([problem.cost_and_gradient_norm(t) for t in [problem.start, *thetas]])
    assert np.all(values[1] < values[0])
    assert np.all(np.diff(values, axis=0) <= 1e-9 * values[0])
