import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from delaylib.recursive.estimators import least_squares, regressors, stochastic_gradient
from delaylib.recursive.excitation import excitation


def printed(y, u, orders, theta0, matrix_gain):
    """Eq. 3–5, with the paper's time index and every φ and θ kept; or their least squares twin."""
    p, q, r = orders
    phi, theta = {0: np.zeros(len(theta0))}, {0: theta0}

    def at(signal, n):
        return signal[n - 1] if n >= 1 else np.zeros(signal.shape[1])

    def residual(n):
        return at(y, n) - phi[n - 1] @ theta[n - 1] if n >= 1 else at(y, n)

    for n in range(len(y)):
        phi[n] = np.concatenate(
            [at(y, n - k) for k in range(p)]
            + [at(u, n - k) for k in range(q)]
            + [residual(n - k) for k in range(r)]
        )
        r_n = 1 + sum(phi[i] @ phi[i] for i in range(1, n + 1))
        gram = np.eye(len(theta0)) + sum(np.outer(phi[i], phi[i]) for i in range(1, n + 1))
        gain = np.linalg.solve(gram, phi[n]) if matrix_gain else phi[n] / r_n
        theta[n + 1] = theta[n] + np.outer(gain, at(y, n + 1) - phi[n] @ theta[n])
    return theta, phi, [residual(n) for n in range(1, len(y) + 1)]


both = pytest.mark.parametrize("estimator", [stochastic_gradient, least_squares])


@both
@given(
    orders=st.tuples(*[st.integers(0, 3)] * 3).filter(any),
    inputs=st.integers(1, 3),
    outputs=st.integers(1, 3),
    length=st.integers(1, 50),
    seed=st.integers(0, 1000),
)
def test_matches_the_printed_equations(estimator, orders, inputs, outputs, length, seed):
    rng = np.random.default_rng(seed)
    y, u = rng.normal(size=(length, outputs)), rng.normal(size=(length, inputs))
    theta0 = rng.normal(size=(np.dot(orders, [outputs, inputs, outputs]), outputs))
    run = estimator(y, u, orders, theta0, keep_residuals=True)
    theta, phi, residuals = printed(y, u, orders, theta0, estimator is least_squares)
    assert_allclose(run.thetas, [theta[n] for n in run.steps], rtol=1e-9, atol=1e-9)
    assert_allclose(run.theta, theta[length], rtol=1e-9, atol=1e-9)
    assert_allclose(run.residuals, residuals, rtol=1e-9, atol=1e-9)
    table = np.vstack([phi[0], regressors(y, u, run.residuals, orders)[:-1]])
    assert_allclose(table, list(phi.values()), rtol=1e-9, atol=1e-9)
    lean = estimator(y, u, orders, theta0)
    assert lean.residuals is None
    assert_array_equal(lean.thetas, run.thetas)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e8])
def test_least_squares_equals_the_batch_solution_at_any_scale(scale):
    u, w = np.random.default_rng(0).normal(size=(2, 2000)) * scale
    y = lfilter([0, 1], [1, -0.99], u) + w
    phi = np.vstack([regressors(y, u, None, (2, 2, 0))[:-1], np.eye(4)])
    batch = np.linalg.lstsq(phi, np.append(y[1:], [1, 2, 3, 4]))[0]
    assert_allclose(least_squares(y, u, (2, 2, 0), [1, 2, 3, 4]).theta[:, 0], batch, atol=1e-6)


@pytest.mark.parametrize(
    ("w", "message"),
    [(None, "w is None"), (np.ones(4), "w has 4 rows"), (np.ones((5, 2)), "that of y")],
)
def test_regressors_refuse_noise_that_does_not_fit(w, message):
    with pytest.raises(ValueError, match=message):
        regressors(np.ones(5), np.ones(5), w, (1, 1, 1))


@both
def test_finds_a_system_with_coloured_noise(estimator):
    u, w = np.random.default_rng(0).normal(size=(2, 200_000))
    y = lfilter([0, 1], 1, u) + lfilter([1, 0.3], 1, w)
    assert_allclose(estimator(y, u, (0, 1, 1)).theta, [[1], [0.3]], atol=0.05)


def test_without_noise_the_error_is_the_transition_matrix_times_the_first_error():
    u = np.random.default_rng(0).normal(size=300)
    y = lfilter([0, 2], [1, -0.5], u)
    theta = np.array([[0.5], [2]])
    transition = excitation(np.column_stack([y, u])[:-1]).transition
    assert_allclose(theta - stochastic_gradient(y, u, (1, 1, 0)).theta, transition @ theta, 1e-9)


def test_zero_regressors_leave_the_estimate_alone():
    y, u = np.random.default_rng(0).normal(size=(2, 1000))
    u[:10] = u[90:] = 0
    run = stochastic_gradient(y, u, (0, 2, 0), theta0=[1, 2])
    assert np.all(run.thetas[run.steps <= 10] == [[1], [2]])
    assert np.all(run.thetas[run.steps >= 100] == run.theta)
    assert np.all(run.theta != [[1], [2]])


def test_a_time_series_needs_no_input():
    y = np.random.default_rng(0).normal(size=40)
    assert_array_equal(
        stochastic_gradient(y, None, (2, 0, 1)).theta, stochastic_gradient(y, y, (2, 0, 1)).theta
    )


@both
def test_arguments_are_not_modified(estimator):
    y, u, theta0 = np.ones(9), np.ones(9), np.ones(3)
    estimator(y, u, (1, 1, 1), theta0)
    assert np.all(np.concatenate([y, u, theta0]) == 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones((5, 1, 1))}, r"y has shape \(5, 1, 1\)"),
        ({"y": []}, "not empty"),
        ({"u": np.ones(4)}, "u has 4 rows and y has 5"),
        ({"u": None}, "u is None"),
        ({"u": [1, 1, np.nan, 1, 1]}, r"u\[2\] is nan"),
        ({"orders": (1, 1)}, "three whole numbers"),
        ({"orders": (1, -1, 0)}, r"orders\[1\] is -1"),
        ({"orders": (0, 0, 0)}, "at least one order"),
        ({"theta0": np.ones(3)}, r"need \(2, 1\)"),
        ({"y": [1, 1, 1e200, 1, 1]}, "overflowed within the first 3 rows"),
        ({"theta0": [1e308, 1e308]}, "overflowed within the first 2 rows"),
    ],
)
@both
def test_bad_input_names_its_cause(estimator, change, message):
    with pytest.raises(ValueError, match=message):
        estimator(**{"y": np.ones(5), "u": np.ones(5), "orders": (1, 1, 0)} | change)
