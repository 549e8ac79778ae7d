import math
import tracemalloc
from types import SimpleNamespace

import numpy as np
import printed
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl
from delaylib.compendium.examples import EXAMPLE1, EXAMPLE3, exponential
from delaylib.multirate.operators import Convolution, lagged

MOVES = {
    dl.EM(): lambda g, Q: np.linalg.solve(Q, g),
    dl.EGD(): lambda g, Q: g / np.linalg.eigvalsh(Q)[-1],
    dl.EGD(1.7): lambda g, Q: 1.7 * g / np.linalg.eigvalsh(Q)[-1],
    dl.EMD(1): lambda g, Q: g * (g @ Q @ g) / np.sum((Q @ g) ** 2),
    dl.EMD(4): lambda g, Q: printed.emd_move(g, Q, min(4, len(g))),
}


def irregular(model, inputs, seed=0):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=model.order * inputs) / math.sqrt(model.order * inputs)
    record = dl.simulate(model, theta, 500, 1, 2, 0.5, rng).record
    kept = np.sort(rng.choice(500, 180))  # with repeats, and windows that overlap
    return dl.Record(record.u, record.y[kept], record.times[kept], at_rest=True)


@pytest.mark.parametrize("step", MOVES, ids=repr)
@pytest.mark.parametrize(
    ("order", "dead_time", "inputs"), [(6, 1, 1), (3, 0, 2), (70, 1, 1), (40, 2, 2)]
)
def test_each_step_matches_the_printed_sums(step, order, dead_time, inputs):
    model = dl.FIR(order, dead_time)
    record = irregular(model, inputs)
    trace = dl.iterate(record, model, step, 2, 0.5, iterations=2)
    phi = {s: printed.regressor(record.u, s, order, dead_time) for s in range(-2, 500)}
    theta = np.zeros(order * inputs)
    for k in range(3):
        x = {s: row @ theta for s, row in phi.items()}
        weights, likelihood = printed.e_step(record, x.get, 2, 0.5)
        assert_allclose(trace.thetas[k], theta, rtol=0, atol=1e-9)
        assert trace.log_likelihoods[k] == pytest.approx(likelihood, rel=1e-9)
        theta = theta + MOVES[step](*printed.sums(record, weights, x.get, phi.get))
    assert_allclose(trace.posterior, weights, rtol=0, atol=1e-9)
    assert_array_equal(trace.delays, weights.argmax(axis=1))


@pytest.mark.parametrize("step", [dl.EM(), dl.EGD(), dl.EMD(1)], ids=repr)
@pytest.mark.parametrize("model", [EXAMPLE3.model, dl.Nonlinear(exponential, [0, 0], memory=2)])
def test_nonlinear_steps_match_the_printed_sums(step, model):
    record, (b1, b2) = EXAMPLE3.simulate(0).record, (0.15, 0.3)

    def x(s):
        u1, u2 = printed.regressor(record.u, s, 2)
        return math.exp(b1 * u1) * u1 + b2 * u2

    def slope(s):
        u1, u2 = printed.regressor(record.u, s, 2)
        return np.array([u1**2 * math.exp(b1 * u1), u2])

    weights, _ = printed.e_step(record, x, 2, 0.3)
    move = MOVES[step](*printed.sums(record, weights, x, slope))
    trace = dl.iterate(record, model, step, 2, 0.3, theta0=[b1, b2], iterations=1)
    assert_allclose(trace.thetas[1] - (b1, b2), move, rtol=0, atol=1e-9)


def test_a_nonlinear_move_that_overshoots_is_halved():
    model = dl.Nonlinear(lambda theta, u: np.exp(theta[0] * u), [-6.0], memory=0)
    record = dl.simulate(model, [2.0], u=np.linspace(1, 3, 200), noise_std=0.1).record
    trace = dl.iterate(record, model, dl.EM(), 0, 0.1)
    assert np.diff(trace.log_likelihoods).min() > -1e-6
    assert trace.thetas[-1] == pytest.approx(2, abs=1e-3)


@given(st.integers(1, 90), st.integers(1, 3), st.integers(1, 900), st.integers(0, 99))
def test_fft_products_equal_the_matrix(order, inputs, extra, seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(order + extra, inputs))
    rows = np.unique(rng.integers(order - 1, len(u), rng.integers(1, 200)))
    operator, matrix = Convolution(u, rows, order), lagged(u, rows, order)
    theta, weights = rng.normal(size=order * inputs), rng.random(len(rows))
    assert_allclose(operator.dot(theta), matrix @ theta, atol=1e-10)
    assert_allclose(operator.adjoint(weights), weights @ matrix, atol=1e-10)
    assert_allclose(operator.gram(weights), matrix.T * weights @ matrix, atol=1e-10)


@pytest.mark.parametrize("step", [dl.EGD(), dl.EMD()], ids=repr)
def test_a_long_fir_never_forms_q_or_the_regressors(step):
    model = dl.FIR(3000)
    record = dl.simulate(model, np.full(3000, 0.02), 24_000, 4, 3).record
    dl.iterate(record, model, step, 3, 0.1, iterations=1)  # imports are not the subject
    tracemalloc.start()
    dl.iterate(record, model, step, 3, 0.1, iterations=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 4


def test_weights_survive_when_every_density_underflows():
    trace = dl.iterate(EXAMPLE1.simulate(0).record, dl.FIR(6), dl.EM(), 3, 1e-4, iterations=3)
    assert_allclose(trace.posterior.sum(axis=1), 1)
    assert np.isfinite(trace.log_likelihoods).all()


@pytest.mark.parametrize("step", MOVES, ids=repr)
def test_a_zero_gradient_is_no_move(step):
    record = dl.simulate(dl.FIR(3), np.zeros(3), 60, 2, 1, noise_std=0).record
    assert not dl.iterate(record, dl.FIR(3), step, 1, 0.1, iterations=2).thetas.any()


def test_outputs_without_history_are_left_out_and_keep_the_prior():
    full = EXAMPLE1.simulate(1).record
    trace = dl.iterate(dl.Record(full.u, full.y, full.times), dl.FIR(6), dl.EM(), 3, 0.1)
    assert_array_equal(trace.used, full.times >= 9)
    assert_array_equal(trace.posterior[:2], 0.25)
    rest = dl.Record(full.u, full.y[2:], full.times[2:], at_rest=True)
    assert_allclose(trace.thetas, dl.iterate(rest, dl.FIR(6), dl.EM(), 3, 0.1).thetas)


def test_tolerance_stops_early_and_says_so():
    record = EXAMPLE1.simulate(0).record
    trace = dl.iterate(record, dl.FIR(6), dl.EM(), 3, 0.1, tolerance=1e-6)
    moves = np.linalg.norm(np.diff(trace.thetas, axis=0), axis=1)
    assert trace.converged
    assert moves[-1] <= 1e-6 * np.linalg.norm(trace.thetas[-1]) < moves[-2]
    assert not dl.iterate(
        record, dl.FIR(6), dl.EM(), 3, 0.1, iterations=3, tolerance=1e-6
    ).converged


def test_work_is_counted_as_the_paper_would_do_it():
    record, n, m = EXAMPLE1.simulate(0).record, 800, 6
    extra = {dl.EM(): n * m**2 / 2 + m**3 / 6, dl.EMD(4): 4 * 2 * n * m, dl.EGD(): m * 2 * n * m}
    for step, cost in extra.items():
        assert dl.iterate(record, dl.FIR(m), step, 3, 0.1, iterations=3).work == 3 * (
            2 * n * m + cost
        )


@pytest.mark.parametrize("step", [dl.EM(), dl.EGD(), dl.EMD()], ids=repr)
@pytest.mark.parametrize("order", [4, 80])
@pytest.mark.parametrize("kind", ["zero", "constant", "sinusoid", "twins"])
def test_a_singular_q_is_named(step, order, kind):
    rng = np.random.default_rng(0)
    u = {
        "zero": np.zeros(4000),
        "constant": np.ones(4000),
        "sinusoid": np.sin(0.7 * np.arange(4000)),
        "twins": np.repeat(rng.normal(size=(4000, 1)), 2, axis=1),
    }[kind]
    record = dl.Record(u, rng.normal(size=2000), np.arange(0, 4000, 2))
    with pytest.raises(ValueError, match="singular"):
        dl.iterate(record, dl.FIR(order), step, 1, 1.0, iterations=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise_std": 0}, "noise_std is 0"),
        ({"noise_std": math.nan}, "noise_std is nan"),
        ({"max_delay": -1}, "max_delay is -1"),
        ({"max_delay": 10**9}, "limit"),
        ({"iterations": 2.5}, "iterations is 2.5"),
        ({"theta0": np.zeros(5)}, r"theta0 has shape \(5,\)"),
        ({"theta0": [math.inf] * 6}, r"theta0\[0\] is inf"),
        ({"step": dl.EM}, r"pass EM\(\)"),
        ({"step": dl.EGD(1e6), "iterations": 99}, "overflows"),
        ({"model": dl.Nonlinear(lambda theta, u: u[1:], [1], 0)}, "function returned shape"),
        ({"model": dl.Nonlinear(lambda theta, u: np.log(u), [1], 0)}, "not finite"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"model": dl.FIR(6), "step": dl.EM(), "max_delay": 3, "noise_std": 0.1}
    with pytest.raises(ValueError, match=message):
        dl.iterate(EXAMPLE1.simulate(0).record, **good | change)


def run(move, example=EXAMPLE1, iterations=3):
    step, record = SimpleNamespace(move=move), example.simulate(0).record
    return dl.iterate(record, example.model, step, example.max_delay, 0.1, iterations=iterations)


@pytest.mark.parametrize("order", [6, 80])
@pytest.mark.parametrize(
    ("use", "products", "solves"),
    [
        (lambda g, q: q.size, 0, 0),
        (lambda g, q: q @ g, 1, 0),
        (lambda g, q: q @ np.column_stack([g, g, g]), 3, 0),
        (lambda g, q: q.as_operator() @ np.column_stack([g, g]), 2, 0),
        (lambda g, q: q.solve(g), 0, 1),
        (lambda g, q: (q.matrix, q.matrix), 0, 1),
        (lambda g, q: (q.matrix, q.solve(g)), 0, 1),
        (lambda g, q: (q.solve(g), q.matrix), 0, 1),
        (lambda g, q: (q.solve(g), q.solve(g), q @ g), 1, 2),
    ],
)
def test_every_use_of_q_is_counted_at_the_same_rates(use, products, solves, order):
    def move(gradient, curvature):
        use(gradient, curvature)
        return gradient / 1000

    trace, n, m = run(move, dl.Example(dl.FIR(order), (0.1,) * order, 800, 4, 3)), 800, order
    assert (trace.products, trace.solves) == (3 * products, 3 * solves)
    solving = bool(solves) * (n * m**2 // 2) + solves * (m**3 // 6)
    assert trace.work == 3 * (2 * n * m * (1 + products) + solving)


def test_em_written_by_hand_moves_and_pays_as_em_does():
    ours, theirs = run(lambda g, q: np.linalg.solve(q.matrix, g)), run(dl.EM().move)
    assert_allclose(ours.thetas, theirs.thetas)
    assert ours.work == theirs.work


def test_a_q_that_is_kept_for_later_is_still_counted():
    kept = []

    def move(gradient, curvature):
        kept.append(curvature)
        return kept[0].solve(gradient) + 0 * (kept[0] @ gradient)

    trace = run(move)
    assert (trace.products, trace.solves) == (3, 3)
    assert trace.work == 6 * 2 * 800 * 6 + 800 * 6**2 // 2 + 3 * 6**3 // 6


def test_changing_the_matrix_leaves_q_alone():
    def move(gradient, curvature):
        curvature.matrix[:] = 0
        return curvature.solve(gradient)

    assert_array_equal(run(move).thetas, run(dl.EM().move).thetas)


@pytest.mark.parametrize("example", [EXAMPLE1, EXAMPLE3], ids=["linear", "nonlinear"])
@pytest.mark.parametrize("wrong", [lambda g: None, lambda g: 0.1, lambda g: g[:1], np.vstack])
def test_a_move_of_the_wrong_shape_is_refused(wrong, example):
    with pytest.raises(ValueError, match="returned a move of shape"):
        run(lambda g, q: wrong(g), example)


def test_a_step_that_keeps_state_starts_afresh_on_each_record():
    class Slowing:
        calls = 0

        def move(self, gradient, curvature):
            self.calls += 1
            return curvature.solve(gradient) / self.calls

    fits = dl.EXAMPLE1.fits([dl.EXAMPLE1.simulate(0)] * 2, Slowing(), iterations=3)
    assert_array_equal(*fits.estimates)
