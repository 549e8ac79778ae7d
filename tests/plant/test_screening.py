"""What is refused before any search. The seam is `search`, which `fit` calls to begin one."""

import numpy as np
import pytest

import delaylib as dl

MODEL = dl.PerInput(dl.OutputError(1, 1), None, dl.FIR(3))


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr("delaylib.plant.fit.search", lambda *_: pytest.fail("the search began"))


def noise_record(length, inputs=1):
    rng = np.random.default_rng(0)
    return dl.Record(rng.normal(size=(length, inputs)), rng.normal(size=length), np.arange(length))


def test_a_sound_request_does_reach_the_search(no_search):
    with pytest.raises(pytest.fail.Exception, match="the search began"):
        dl.fit(noise_record(100), dl.FIR(3), 2)


@pytest.mark.parametrize(
    ("shape", "model", "options", "message"),
    [
        ((100, 1), dl.FIR(3), {"max_delay": 1001}, "max_delay is past the limit"),
        ((100, 2), dl.FIR(3, dead_time=500_000), {}, "the model's lags"),
        ((100, 2), dl.FIR(1001, smooth=True), {}, "the smooth taps"),
        ((50_000, 1), dl.FIR(3), {"max_delay": 1000}, "outputs × delays come"),
        ((10_000, 1), dl.FIR(3), {"max_delay": 100, "noise": "autocorrelated"}, "delays²"),
        ((50_000, 1), dl.OutputError(2000, 1), {}, "samples × parameters"),
        ((50_000, 2), dl.PerInput(dl.FIR(2001), None), {}, "samples × parameters"),
        ((100, 2), MODEL, {}, "3 entries for 2 input"),
    ],
)
def test_a_model_past_a_limit_is_refused_at_once(no_search, shape, model, options, message):
    with pytest.raises(ValueError, match=message):
        dl.fit(noise_record(*shape), model, **options)


MOVING = np.random.default_rng(5).normal(size=400)


@pytest.mark.parametrize(
    ("records", "setpoints", "message"),
    [
        (1, MOVING[:-1], r"setpoints has shape \(399,\)"),
        (1, MOVING.reshape(400, 1, 1), "setpoints has shape"),
        (1, 3.0, "setpoints has shape"),
        (1, np.append(MOVING[1:], np.nan), "setpoints"),
        (1, np.full(400, 7.0), "set point is constant"),
        (1, np.zeros(400), "set point is constant"),
        (1, MOVING, "no input follows"),
        (2, [MOVING], "one for each record"),
        (2, MOVING, "one for each record"),
        (2, [MOVING, np.column_stack([MOVING, MOVING[::-1]])], "differ in their columns"),
    ],
)
def test_bad_setpoints_are_refused_at_once(no_search, records, setpoints, message):
    record = noise_record(400)
    with pytest.raises(ValueError, match=message):
        dl.fit(record if records == 1 else [record] * records, setpoints=setpoints)
