"""A saved model gives the fit's numbers, and a damaged one a clear error."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl

SAVED = Path(__file__).parent / "saved" / "format1.json"


def bent(theta, u):
    return theta[0] * np.tanh(theta[1] * u)


def made(function, inputs=1, **names):
    rng = np.random.default_rng(0)
    u, times = rng.normal(size=(900, inputs)), np.arange(9, 900, 3)
    x = 5 + function(u[:, 0])
    y = x[times - rng.integers(2, size=len(times))] + rng.normal(0, 0.05, len(times))
    return dl.Record(u if inputs > 1 else u[:, 0], y, times, **names)


def lagged(u):
    return scipy.signal.lfilter([0, 1], [1, -0.5], u)


def assert_survives(fit, record, path, **functions):
    fit.save(path)
    plant = dl.load(path, **functions)
    assert (repr(plant.model), plant.findings) == (repr(fit.model), fit.findings)
    assert (plant.delay_law, plant.noise_law) == (fit.delay_law, fit.noise_law)
    asked = [
        lambda one: [one.theta, one.stderr, one.offset, one.noise_std, one.delay_probabilities],
        lambda one: [one.predict(record), one.predict(record.u), *one.validate(record)],
        lambda one: [vars(one.nowcast(record))[k] for k in ("value", "std", "expected", "spread")],
    ]
    if not functions:
        asked += [
            lambda one: [one.gains, one.gain_stderr, one.dead_times, one.time_constants],
            lambda one: [one.to_scipy().dt, *one.to_scipy().step(n=9)[1]],
        ]
    for numbers in asked:
        for loaded, fitted in zip(numbers(plant), numbers(fit), strict=True):
            assert_array_equal(loaded, fitted)
    assert "offset" in plant.summary()
    assert plant._repr_html_().split("</table>")[0] in fit._repr_html_()
    plant.save(again := path.with_name("again.json"))
    assert again.read_bytes() == path.read_bytes()
    return plant


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (dl.FIR(8), 1),
        (dl.FIR(1), 1),  # too short, so it has findings
        (dl.FIR(20, smooth=True), 2),
        (dl.OutputError(1, 1), 1),
        (dl.PerInput(dl.OutputError(1, 1), None, dl.FIR(2, dead_time=3)), 3),
    ],
    ids=str,
)
def test_every_linear_model_survives(model, inputs, tmp_path):
    record = made(lagged, inputs)
    fit = dl.fit(record, model, 1, delays="learned", noise="gaussian")
    assert_survives(fit, record, tmp_path / "model.json")


def test_a_nonlinear_model_needs_its_function_again(tmp_path):
    record, path = made(lambda u: bent([2, 0.7], u)), tmp_path / "model.json"
    fit = dl.fit(record, dl.Nonlinear(bent, [1, 1], 0), 1, delays="learned", noise="gaussian")
    assert_survives(fit, record, path, function=bent)
    with pytest.raises(ValueError, match="pass function="):
        dl.load(path)
    with pytest.raises(ValueError, match="leave function out"):
        dl.load(SAVED, function=bent)


@pytest.mark.parametrize("delays", ["uniform", "learned", "markov"])
@pytest.mark.parametrize(
    "noise", ["gaussian", "outliers", "autocorrelated", "autocorrelated+outliers"]
)
def test_every_pair_of_distributions_survives(delays, noise, tmp_path):
    record = made(lagged)
    fit = dl.fit(record, dl.OutputError(1, 1), 1, delays=delays, noise=noise)
    assert_survives(fit, record, tmp_path / "model.json")


def test_names_survive_and_so_does_their_absence(tmp_path):
    names = ('[\n 1,  2 ] "é" \\ 温度', "kind")
    record = made(lagged, 2, input_names=names, output_name="<b>", units={"kind": "°C"})
    swapped = dl.Record(record.u[:, ::-1], input_names=names[::-1])
    for one, u in ((record, record.u), (replace(record, input_names=()), swapped.u)):
        fit = dl.fit(one, dl.FIR(8), 1, delays="learned", noise="gaussian")
        plant = assert_survives(fit, one, tmp_path / "model.json")
        assert (plant.signals.input_names, plant.signals.units) == (one.input_names, one.units)
        assert_array_equal(plant.predict(swapped), fit.predict(u))


def test_a_file_of_format_1_gives_its_numbers():
    """From data/inputs/plant.csv. Never write it again: users have files like it."""
    plant = dl.load(SAVED)
    assert_allclose(plant.gains, [1.491143, -0.594778], rtol=1e-5)
    assert_allclose(plant.gain_stderr, [0.00470668, 0.00278893], rtol=1e-5)
    assert "gain 1.491 ± 0.0047 % per t/h, dead time 2 min, time constant 4.48" in plant.summary()
    u = np.tile([12.0, 40.0], (9, 1))
    u[1:, 0] += 1
    step = 1.491143 * (1 - 0.799996 ** np.arange(-2, 7).clip(0))
    assert_allclose(plant.predict(u), 92.00305 + step, atol=1e-4)
    pytest.importorskip("control")
    assert plant.to_control().input_labels == ["steam", "feed"]


def test_a_file_of_format_1_loses_nothing_on_its_way_to_format_2(tmp_path):
    dl.load(SAVED).save(path := tmp_path / "again.json")
    expected = json.loads(SAVED.read_text("utf-8")) | {"version": 2}
    expected["signals"]["repeats"] = expected["signals"]["memories"]
    expected["signals"]["reading"] = {}
    assert json.loads(path.read_text("utf-8")) == expected


def test_a_file_of_format_2_opens_whole(tmp_path):
    saved, path = SAVED.with_name("format2.json"), tmp_path / "model.json"
    dl.load(saved).save(path)
    assert json.loads(path.read_text("utf-8")) == json.loads(saved.read_text("utf-8"))
    assert dl.load(saved).signals.reading["on_change"] == ["feed"]


def test_repeats_are_counted_between_known_samples():
    record = made(lagged, 3)
    u = record.u.copy()
    u[:, 1], u[:, 2] = np.repeat(u[::10, 1], 10), np.repeat(u[::2, 2], 2)
    u[100:200] = np.nan
    fit = dl.fit(replace(record, u=u, gaps=True), dl.FIR(8), 1, delays="learned", noise="gaussian")
    assert_allclose(fit.signals.repeats, np.array([0, 720, 400]) / 798)


def places(value, path=()):
    keys = value if isinstance(value, dict) else [0] if isinstance(value, list) else []
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def damaged(values, place, damage, path):
    part = values = copy.deepcopy(values)
    for key in place[:-1]:
        part = part[key]
    if damage is ...:
        del part[place[-1]]
    else:
        part[place[-1]] = damage
    path.write_text(json.dumps(values))
    return path


@pytest.mark.parametrize("damage", [..., np.nan, np.inf, [[1, 2], [3]], {"a": []}, None, "?"])
def test_damage_anywhere_is_one_clear_error(damage, tmp_path):
    values, passed = json.loads(SAVED.read_text()), set()
    for place in places(values):
        try:
            dl.load(damaged(values, place, damage, tmp_path / "bad.json"))
            passed.add(place[1] if len(place) > 1 else place[0])
        except ValueError as error:
            assert "bad.json is damaged" in str(error)
            assert "\n" not in str(error)
    harmless = {
        "Ellipsis": {"units", "time_names"},
        "None": {"outliers", "correlation"},
        "?": {"input_names", "output_name", "time_names", "units", "time_unit"},
    }
    assert passed == harmless.get(str(damage), set())


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("version",), 3, "newer than 2; update"),
        (("version",), 2, "repeats"),
        (("version",), 1.5, "damaged"),
        (("model", "kind"), "print", "damaged"),
        (("model", "dead_time"), 10**12, "damaged"),
        (("covariance", 0, 0), -1, "negative variance"),
        (("jitter", "probabilities", 0), 0.9, "add up to 1"),
        (("noise", "correlation"), 1, "correlation"),
        (("noise", "correlation"), 0, "correlation"),
        (("noise", "outliers"), 0, "outliers"),
        (("signals", "input_names"), "ab", "damaged"),
        (("signals", "units"), {"two\nlines": 1}, "units.two lines must be string"),
        (("signals", "levels"), [1.0], "levels .* shape"),
        (("covariance", 0, 0), "1", "covariance must hold numbers"),
        (("theta",), [1.0], "theta has shape"),
        (("delay_probabilities",), [1.0], "shorter"),
        (("jitter", "kind"), "Markov", "weights"),
        (("model", "kind"), "FIR", "order"),
        (("format",), "other", "delaylib fit --save"),
    ],
)
def test_an_impossible_value_is_refused(place, value, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        dl.load(damaged(json.loads(SAVED.read_text()), place, value, tmp_path / "bad.json"))


def test_a_number_that_overflows_is_damage(tmp_path):
    values, path = json.loads(SAVED.read_text()), tmp_path / "bad.json"
    for place in places(values):
        path.write_text(damaged(values, place, "?", path).read_text().replace('"?"', "1e999"))
        with pytest.raises(ValueError, match=r"bad\.json is damaged"):
            dl.load(path)


def test_a_file_that_is_cut_short_or_no_model_is_refused(tmp_path):
    path, text = tmp_path / "bad.json", SAVED.read_bytes()
    with pytest.raises(ValueError, match="cannot read"):
        dl.load(path)
    for content in (*(text[:n] for n in range(0, len(text) - 2, 97)), b"[]", b"\xff", b"[" * 10**5):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.json is damaged"):
            dl.load(path)


def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def full(path, text, *args, **options):
        path.write_bytes(text[:50].encode())
        raise OSError("No space left on device")

    plant, path = dl.load(SAVED), tmp_path / "model.json"
    with pytest.raises(OSError, match=r"absent.model\.json"):
        plant.save(tmp_path / "absent" / "model.json")
    path.write_text("earlier")
    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(OSError, match="No space"):
        plant.save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


@pytest.mark.parametrize("f", [[-1.05], [-1.0], [1.2], [-1.0, 1.1], [-1.5, 0.4]])
@pytest.mark.parametrize("per_input", [False, True])
def test_62_an_unstable_pole_is_one_line_of_error(f, per_input, tmp_path):
    values, path = json.loads(SAVED.read_text()), tmp_path / "bad.json"
    block = values["model"] | {"denominator": len(f)}
    theta = [0.3, *[0.1] * len(f), -0.06, *f]
    values |= {"theta": theta, "covariance": np.eye(len(theta) + 1).tolist()}
    values["model"] = {"kind": "PerInput", "models": [block, block]} if per_input else block
    path.write_text(json.dumps(values))
    with pytest.raises(ValueError, match=r"\A.*bad\.json is damaged.*unstable pole.*\Z"):
        dl.load(path)


def test_62_another_function_is_refused_and_the_same_one_respelt_is_not(tmp_path):
    record, path = made(lambda u: bent([2, 0.7], u)), tmp_path / "model.json"
    dl.fit(record, dl.Nonlinear(bent, [1, 1], 0), 1, delays="learned", noise="gaussian").save(path)
    dl.load(path, lambda theta, u: theta[0] * (2 / (1 + np.exp(-2 * theta[1] * u)) - 1))
    others = [
        lambda theta, u: theta[0] * np.arctan(theta[1] * u),
        lambda theta, u: bent(theta[::-1], u),
        lambda theta, u: bent(theta, u.clip(-1.5)),
        lambda theta, u: bent(theta, u) + 0.01,
        lambda theta, u: np.log(u),
        lambda theta, u: theta[2] * u,
        lambda theta, u: u[:3],
    ]
    for other in others:
        with pytest.raises(ValueError, match=r"\A.*another function.*\Z"):
            dl.load(path, other)
    values = json.loads(path.read_text()) | {"version": 1}
    del values["probe"], values["signals"]["repeats"]
    path.write_text(json.dumps(values))
    assert dl.load(path, others[0]).model.function is others[0]  # format 1 cannot tell


@pytest.mark.filterwarnings("error")
def test_62_a_function_need_not_be_defined_all_over_the_probe(tmp_path):
    def root(theta, u):
        return theta[0] * np.sqrt(u)

    record, path = made(lambda u: 2 * abs(u)), tmp_path / "model.json"
    record = replace(record, u=record.u**2)  # its level is less than a spread above 0
    fit = dl.fit(record, dl.Nonlinear(root, [1], 0), 1, delays="learned", noise="gaussian")
    fit.save(path)
    assert None in json.loads(path.read_text())["probe"]
    assert_array_equal(dl.load(path, root).predict(record), fit.predict(record))
    with pytest.raises(ValueError, match="another function"):
        dl.load(path, lambda theta, u: theta[0] * np.log(u))
