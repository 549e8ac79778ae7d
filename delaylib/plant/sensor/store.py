"""A soft sensor as versioned JSON, with no records and no code.

`model.schema.json` describes the file, and checks each entry's type and range. What a schema cannot
say is checked here: that the arrays' shapes agree, and that probabilities add up to 1.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import fastjsonschema

from delaylib.checks import Array, InputError, finite
from delaylib.disk import write_whole
from delaylib.multirate.delays import Independent, Markov, Uniform
from delaylib.multirate.grid import Usual, refuse_size
from delaylib.multirate.models import FIR, Model, Nonlinear, as_theta
from delaylib.multirate.noise import Noise
from delaylib.multirate.output_error import OutputError
from delaylib.multirate.per_input import PerInput
from delaylib.multirate.record import MadeUp
from delaylib.plant.diagnostics.intervals import Uncertainty
from delaylib.plant.diagnostics.screening import MOST_LAGS
from delaylib.plant.sensor.export import plain
from delaylib.plant.sensor.signals import Signals

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

FORMAT, VERSION = "delaylib model", 2
MOST_PARAMETERS, MOST_BYTES = 2000, 2 * 10**8  # the covariance grows with their square
ROUNDING = 1e-6  # by which a sum of probabilities may miss 1
PROBED = 32  # samples of the response that tell one function from another
SAME_RESPONSE = 1e-3  # in standard deviations of the noise; rounding differs between machines
DAMAGE = (ValueError, TypeError, ArithmeticError, RecursionError)
CLASSES = (FIR, OutputError, Nonlinear, Independent, Uniform, Markov, Noise, Signals)
FIELDS = ("model", "theta", "offset", "delay_probabilities", "jitter", "noise", "signals")
PER_INPUT = ("levels", "spreads", "memories", "repeats")


def _probe(model: Model, theta: Array, signals: Signals) -> Array:
    """The response to a fixed, irregular input around the levels; NaN where there is none."""
    rows = np.arange(model.reach + 1 + PROBED)
    phases = np.outer(rows**2, 1 + np.arange(len(signals.levels)))
    u = signals.levels + 2 * signals.spreads * np.sin(phases)
    # The user's function need not be defined there, and another one may fail in any way.
    with np.errstate(all="ignore"), suppress(Exception):
        x = model.bind(u[:, 0] if signals.flat else u, rows[-PROBED:]).predict(theta)
        return np.where(np.isfinite(x), x, np.nan)
    return np.full(PROBED, np.nan)


def save(sensor: SoftSensor, path: Path) -> None:
    refuse_size("the parameters", len(sensor.theta), "store theta itself", MOST_PARAMETERS)
    named = not isinstance(sensor.signals.input_names, MadeUp)
    entries = {name: getattr(sensor, name) for name in FIELDS} | sensor.uncertainty._asdict()
    entries |= {"findings": sensor.findings, "named": named}
    values = plain({"format": FORMAT, "version": VERSION, **entries})
    if isinstance(sensor.model, Nonlinear):
        probe = _probe(sensor.model, sensor.theta, sensor.signals)
        values["probe"] = [None if np.isnan(x) else x for x in probe.tolist()]
    text = json.dumps(values, indent=2, ensure_ascii=False, allow_nan=False)
    # A list of numbers on each line. A string cannot match, since its line breaks are escaped.
    write_whole(
        path, re.sub(r"\[\n[-+.,\de\s]+\]", lambda row: " ".join(row[0].split()), text) + "\n"
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Whatever a damaged file makes go wrong becomes one error that names the file."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except DAMAGE as error:
        cause = " ".join(str(error).removeprefix("data.").split())
        raise ValueError(f"{path} is damaged, or no saved model: {cause}") from None


@cache
def _validator() -> Any:
    schema = Path(__file__).with_name("model.schema.json").read_text("utf-8")
    return fastjsonschema.compile(json.loads(schema))


def read(path: Path, **functions: Any) -> dict[str, Any]:
    """The fields of a `SoftSensor`."""
    with _reading(path):
        refuse_size("its bytes", path.stat().st_size, "it is no saved model", MOST_BYTES)
        # NaN and Infinity are not JSON. As complex numbers, they fail every type of the schema.
        values = json.loads(path.read_text("utf-8-sig"), parse_constant=complex)
        if not isinstance(values, dict) or values.get("format") != FORMAT:
            raise ValueError("it was written neither by `save` nor by `delaylib fit --save`")
        _validator()(values)
    if (found := values["version"]) > VERSION:
        raise ValueError(
            f"{path} has format version {found}, newer than {VERSION}; update delaylib"
        )
    if found == 1:  # it did not count repeats; for an input that moves in steps, these are equal
        values["signals"]["repeats"] = values["signals"]["memories"]
    nonlinear = values["model"]["kind"] == "Nonlinear"
    if nonlinear and not functions["function"]:
        cause = f"{path} holds a nonlinear model, whose function is not stored"
        raise InputError(cause, "pass function= again", "it can be used only from Python")
    if functions["function"] and not nonlinear:
        raise ValueError(f"{path} holds a linear model; leave function out")
    with _reading(path):
        fields = _parsed(values, functions)
        probe = _probe(fields["model"], fields["theta"], fields["signals"])
        if not nonlinear and np.isnan(probe).any():
            raise ValueError("theta has an unstable pole, or gives no finite response")
        saved = np.array(values.get("probe", probe), float)
    if not np.allclose(probe, saved, atol=SAME_RESPONSE * fields["noise"].std, equal_nan=True):
        raise ValueError(f"{path} was saved with another function or theta; pass the fit's own")
    return fields


def _built(kind: str, **values: Any) -> Any:
    """The object that `plain` made this dictionary of."""
    if kind == "PerInput":
        return PerInput(*(one and _built(**one) for one in values["models"]))
    return next(one for one in CLASSES if one.__name__ == kind)(**values)


def _array(values: dict[str, Any], name: str, *shape: int) -> Array:
    if (array := np.array(values[name])).shape != shape or array.dtype.kind not in "if":
        raise ValueError(f"{name} must hold numbers, in the shape {shape}")
    return finite(name, array)


def _probabilities(name: str, values: list[float]) -> Array:
    if abs(sum(values) - 1) > ROUNDING:
        raise ValueError(f"{name} does not add up to 1")
    return np.array(values, float)


def _parsed(values: dict[str, Any], functions: dict[str, Any]) -> dict[str, Any]:
    """The fields of a sensor, from a file that follows the schema."""
    model = _built(**values["model"], **(functions if functions["function"] else {}))
    refuse_size("the lags", model.reach, "no fit has so many", MOST_LAGS)
    signals, jitter = values["signals"], values["jitter"]
    inputs = len(signals["input_names"])
    theta = as_theta("theta", values["theta"], model, inputs)
    covariance = _array(values, "covariance", len(theta) + 1, len(theta) + 1)
    if (covariance.diagonal() < 0).any():
        raise ValueError("covariance has a negative variance")
    if len(values["delay_probabilities"]) < len(jitter["probabilities"]):
        raise ValueError("delay_probabilities is shorter than the jitter's probabilities")
    jitter |= {name: _probabilities(name, jitter[name]) for name in jitter.keys() - {"kind"}}
    signals |= {name: _array(signals, name, inputs) for name in PER_INPUT}
    signals["input_names"] = (tuple if values["named"] else MadeUp)(signals["input_names"])
    signals |= {"time_names": tuple(signals["time_names"]), "usual": Usual(**signals["usual"])}
    gain_stderr = _array(values, "gain_stderr", len(model.blocks(inputs)))
    return {name: values[name] for name in ("offset", "findings")} | {
        "model": model,
        "theta": theta,
        "delay_probabilities": _probabilities("delay_probabilities", values["delay_probabilities"]),
        "jitter": _built(**jitter),
        "noise": _built(**values["noise"]),
        "signals": _built(**signals),
        "uncertainty": Uncertainty(covariance, gain_stderr, values["timing"]),
    }
