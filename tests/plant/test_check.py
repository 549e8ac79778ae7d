"""The summary's check is a backtest, on outputs that had no part in choosing the model."""

import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import delaylib as dl

MODEL = dl.OutputError(1, 1)
OPTIONS = {"model": MODEL, "max_delay": 0, "noise": "gaussian"}
NOISE = 0.1


def lag(seed, outputs, dead_time=1):
    """A record that starts in mid-operation, with an output at every fourth sample."""
    rng, times = np.random.default_rng(seed), 4 * np.arange(outputs)
    u = rng.normal(size=100 + 4 * outputs)
    x = lfilter([0] * dead_time + [1], [1, -0.8], u)[100:]
    return dl.Record(u[100:], 50 + x[times] + rng.normal(0, NOISE, outputs), times)


def said(fit):
    return " ".join(fit.summary().split())


def shown(fit):
    """The number of outputs, and the errors of the simulation, the nowcast and the last value."""
    pattern = r"misses (\d+) later outputs by (\S+) .* them by (\S+), and the last value by (\S+)\."
    return [float(one) for one in re.search(pattern, said(fit)).groups()]


@pytest.mark.parametrize("options", [{}, OPTIONS, {"model": dl.FIR(2), "max_delay": 1}])
def test_the_summary_and_the_figure_show_a_backtest_with_the_same_arguments(options):
    record = lag(0, 160)
    fit, test = dl.fit(record, **options), dl.backtest(record, 0.75, **options)
    errors = [test.rmse[name] for name in ("simulation", "nowcast", "last value")]
    assert shown(fit) == pytest.approx([40, *errors], rel=0.005)
    scatter = fit.plot(Figure().subplots(6)).axes[-1]
    assert scatter.lines[0].get_xdata() == pytest.approx(test.predictions["simulation"])
    assert all(f"{error:.3g}" in scatter.get_title() for error in errors)


def test_with_19_inputs_and_100_outputs_the_check_is_near_what_later_data_give():
    ratios = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        u = lfilter([0.6], [1, -0.8], rng.normal(size=(1100, 19)), axis=0)
        y = lfilter([0, 0.5], [1, -0.5], u[:, :4].sum(axis=1)) + rng.normal(size=1100)
        fit = dl.fit(dl.Record(u[:100], y[:100], np.arange(100)))
        ratios.append(shown(fit)[1] / np.sqrt(np.mean((y - fit.predict(u))[100:] ** 2)))
    # One check of 25 outputs is rough, and its model had fewer outputs to learn from.
    assert 0.85 < np.median(ratios) < 1.4


def test_the_set_points_are_cut_with_the_record():
    rng = np.random.default_rng(0)
    r, noise = rng.normal(size=80).repeat(10), rng.normal(0, NOISE, 800)
    u, x = np.zeros((2, 800))
    for s in range(1, 800):
        x[s] = 0.8 * x[s - 1] + 0.4 * u[s - 1]
        u[s] = r[s] - x[s] - noise[s]
    record, options = dl.Record(u, x + noise, np.arange(800)), OPTIONS | {"setpoints": r}
    expected = dl.backtest(record, 0.75, **options).rmse["simulation"]
    fit = dl.fit(record, **options)
    r[:] = 0  # the check comes later, and must not depend on the caller's array
    assert shown(fit)[1] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("sizes", [(80, 80), (120, 40), (120, 0, 20, 1, 19), (20,) * 8])
def test_of_a_list_the_last_outputs_are_held_back(sizes):
    records = [lag(k, n) if n else dl.Record(lag(k, 9).u) for k, n in enumerate(sizes)]
    count, simulation, _, last = shown(dl.fit(records, **OPTIONS))
    assert 30 <= count <= 40  # a new record's first outputs have an unknown past
    assert simulation == pytest.approx(NOISE, rel=0.4)
    assert last > 1


def test_results_beyond_a_limit_are_not_scored():
    record = lag(0, 160)
    below = (record.y < 50) & (np.arange(160) >= 120)
    record = replace(record, y=np.where(below, 50, record.y), censored=-1 * below)
    test = dl.backtest(record, 0.75, **OPTIONS)
    assert test.outputs.tolist() == [n for n in range(120, 160) if not below[n]]
    assert f"{below.sum()} more are left out for every method, as results beyond" in said(test)
    assert "gross" not in said(test)
    assert shown(dl.fit(record, **OPTIONS))[0] == len(test.outputs)


def test_a_shutdown_that_the_fit_left_out_is_not_scored():
    record = lag(0, 200)
    y = record.y.copy()
    y[160:180] = 41  # far from the rest, but too near to pass for a gross error
    fit = dl.fit(replace(record, y=y), **OPTIONS)
    assert not fit.used[160:180].any()
    assert shown(fit)[1] == pytest.approx(NOISE, rel=0.4)


def test_too_few_outputs_and_a_refused_first_part_are_said():
    assert "too few outputs to hold some back" in said(dl.fit(lag(0, 16), **OPTIONS))
    assert "With so few, this is rough" in said(dl.fit(lag(0, 60), **OPTIONS))
    u = np.append(np.zeros(320), np.random.default_rng(0).normal(size=80))
    fit = dl.fit(dl.simulate(MODEL, [1, -0.8], u=u, period=1, max_delay=0).record, **OPTIONS)
    assert re.search("There is no check, .* refused: .*constant", said(fit))
    assert "no check" in fit.plot(Figure().subplots(6)).axes[-2].texts[0].get_text()


@pytest.mark.filterwarnings("error")
def test_a_warning_of_the_inner_fit_does_not_leak():
    with pytest.warns(UserWarning, match="not converged"):
        fit = dl.fit(dl.EXAMPLE1.simulate(0).record, dl.FIR(6), 3, iterations=1)
    assert shown(fit)[0] == 50


def test_the_check_is_paid_for_once_and_only_when_it_is_shown():
    lengths = []

    def function(theta, u):
        lengths.append(len(u))
        return theta[0] * u

    fit = dl.fit(lag(0, 160, dead_time=0), dl.Nonlinear(function, [1.0], memory=0), 0)
    fit.to_dict(), fit.advice, fit._repr_html_()
    lengths.clear()
    first = fit.summary()
    assert lengths
    lengths.clear()
    assert (fit.summary(), lengths) == (first, [])


def test_a_pickled_fit_can_still_be_checked():
    fit = dl.fit(lag(0, 160), **OPTIONS)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


def test_the_summary_does_not_import_scipy_signal():
    code = (
        "import sys, delaylib as dl; dl.fit(dl.EXAMPLE2.simulate(0).record).summary();"
        "sys.exit('scipy.signal' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("dead_time", "setpoints"), [(0, False), (0, True), (1, False)])
def test_only_a_response_at_lag_0_with_no_set_points_gets_a_remark(dead_time, setpoints):
    record = lag(0, 160, dead_time)
    given = record.u + np.random.default_rng(1).normal(0, 0.01, 640) if setpoints else None
    fit = dl.fit(record, dl.OutputError(1, 1, dead_time), 0, setpoints=given)
    for text in (said(fit), fit._repr_html_()):
        assert ("acts within one sample" in text) == (not dead_time and not setpoints)


@pytest.mark.parametrize("name", ["feedback", "outliers", "unconverged", "nonlinear"])
def test_only_a_finding_that_widens_the_intervals_is_said_to(name, tmp_path):
    dl.fit(lag(0, 160), **OPTIONS).save(tmp_path / "model.json")
    plant = replace(dl.load(tmp_path / "model.json"), findings={name: "Found."})
    assert ("widened" in said(plant)) == (name == "nonlinear")
