"""What happens to a plant after it is fitted, numbered on from the field cases."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import delaylib as dl

LENGTH, EVERY, CHANGED, RUN_IN = 3000, 15, 1500, 200
TIMES = np.arange(EVERY - 1, LENGTH, EVERY)
FIRST = np.searchsorted(TIMES, CHANGED)  # the first result after the change
AFTER = np.arange(LENGTH) >= CHANGED


def operate(seed, drift=0.0):
    """A lag of gain 2 under a coloured input: its record, and the quantity itself."""
    rng, pole = np.random.default_rng(seed), np.exp(-1 / 10)
    u, wander = (
        lfilter([np.sqrt(1 - a**2)], [1, -a], rng.normal(size=RUN_IN + LENGTH))
        for a in (0.9, 0.995)
    )
    truth = (91 + lfilter([0, 0, 0, 2 * (1 - pole)], [1, -pole], u) + drift * wander)[RUN_IN:]
    y = truth[TIMES] + 0.1 * rng.normal(size=len(TIMES))
    return dl.Record(50 + u[RUN_IN:], y, TIMES, gaps=True), truth


@pytest.fixture(scope="module", params=[0.0, 0.3], ids=["white", "drifting"])
def plant(request):
    """A sensor, a later record of its plant, and the truth there."""
    return dl.fit(operate(0, request.param)[0], max_delay=0), *operate(1, request.param)


def covered(now, truth, rows):
    return np.mean((np.abs(now.value - truth) < 1.96 * now.std)[rows])


def test_a_sound_plant_is_ok(plant):
    sensor, record, truth = plant
    now = sensor.nowcast(record)
    assert np.mean(now.status == "ok") >= 0.95
    assert now.accepted.all()
    assert covered(now, truth, AFTER) > 0.85
    assert list(now.to_frame()) == ["value", "std", "status"]


@pytest.mark.parametrize("step", [3, -3, 100])
def test_55_a_level_that_moves_for_good(plant, step):
    sensor, record, truth = plant
    now = sensor.nowcast(replace(record, y=record.y + step * AFTER[TIMES]))
    before, meanwhile = sensor.nowcast(record), TIMES[FIRST] + 1
    assert now.status[meanwhile] == "lab disagrees"
    assert now.std[meanwhile] > 5 * before.std[meanwhile]
    later = slice(TIMES[FIRST + 9] + 1, None)
    assert np.std((now.value - truth - step)[later]) < 0.25
    assert abs(np.mean((now.value - truth - step)[later])) < 0.1
    assert np.mean(now.status[later] == "ok") > 0.95


@pytest.mark.parametrize("factor", [2, 0.3, -1])
def test_55_a_gain_that_changes(plant, factor):
    sensor, record, truth = plant
    change = (factor - 1) * (sensor.predict(record) - 91) * AFTER
    now = sensor.nowcast(replace(record, y=record.y + change[TIMES]))
    assert "lab disagrees" in now.status[CHANGED : TIMES[FIRST + 9]]
    later = slice(TIMES[FIRST + 9] + 1, None)
    assert np.std((now.value - truth - change)[later]) < 0.3 * np.std(change[later])
    assert covered(now, truth + change, later) > 0.85


@pytest.mark.parametrize("factor", [10, 0.1, -1])
def test_56_two_results_typed_wrongly(plant, factor):
    sensor, record, _ = plant
    wrong = np.isin(np.arange(len(TIMES)), [FIRST, FIRST + 1])
    now = sensor.nowcast(replace(record, y=np.where(wrong, factor * record.y, record.y)))
    assert list(now.accepted) == list(~wrong)
    assert np.abs(now.value - sensor.nowcast(record).value).max() < 0.5
    assert "2 of 200 outputs set aside" in now.notes[0]


@pytest.mark.parametrize("reading", [0, 95.5])
def test_56_an_analyser_that_is_stuck(plant, reading):
    sensor, record, truth = plant
    now = sensor.nowcast(replace(record, y=np.append(record.y[:-30], [reading] * 30)))
    last = slice(TIMES[-29] + 1, None)
    assert set(now.status[last]) == {"lab disagrees"}
    assert not now.accepted[-29:].any()
    assert np.abs(now.value - truth)[last].mean() < 0.6


@pytest.mark.parametrize(
    ("fault", "statuses"),
    [
        (lambda u: u[0], {"input stuck"}),
        (lambda u: 0, {"input out of range", "input stuck"}),
        (lambda u: 1000 * u, {"input out of range"}),
        (lambda u: 1.8 * u + 32, {"input out of range"}),
        (lambda u: np.nan, {"input missing"}),
    ],
    ids=["stuck", "zero", "kilo", "fahrenheit", "missing"],
)
def test_57_a_meter_that_fails(plant, fault, statuses):
    sensor, record, truth = plant
    u = record.u.copy()
    u[1500:1900] = fault(u[1500:1900])
    now = sensor.nowcast(replace(record, u=u))
    assert set(now.status[1510:1900]) <= statuses
    assert covered(now, truth, slice(1510, 1900)) > 0.85
    assert np.mean(now.status[2200:] == "ok") > 0.95
    assert np.std((now.value - truth)[2200:]) < 0.25


def test_57_a_shutdown_logged_as_zeros(plant):
    sensor, record, truth = plant
    off = AFTER & (np.arange(LENGTH) < 1900)
    now = sensor.nowcast(replace(record, u=record.u * ~off, y=record.y * ~off[TIMES]))
    assert "ok" not in now.status[off]
    assert now.std[1510:1900].min() > 5 * np.median(now.std[~off])
    assert np.std((now.value - truth)[2200:]) < 0.25


def test_58_a_long_lab_outage(plant):
    sensor, record, truth = plant
    now = sensor.nowcast(replace(record, y=record.y[:FIRST], times=TIMES[:FIRST]))
    assert set(now.status[1700:]) == {"no recent result"}
    assert now.std[1510] < now.std[2000] < now.std[2990]
    assert covered(now, truth, AFTER) > 0.85
