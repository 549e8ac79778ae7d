"""A plant as versioned JSON, with no records and no code."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from delaylib.checks import Array, finite, positive, whole
from delaylib.disk import write_whole
from delaylib.multirate.delays import STEPS, Independent, Markov, Uniform
from delaylib.multirate.grid import Usual, refuse_size
from delaylib.multirate.models import FIR, Nonlinear, as_theta
from delaylib.multirate.noise import Noise
from delaylib.multirate.output_error import OutputError
from delaylib.multirate.per_input import PerInput
from delaylib.multirate.record import MadeUp
from delaylib.plant.sensor.export import plain
from delaylib.plant.sensor.plant import Plant
from delaylib.plant.sensor.signals import Signals

FORMAT, VERSION = "delaylib model", 1
MOST_PARAMETERS, MOST_BYTES = 2000, 2 * 10**8  # the covariance grows with their square
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
LAWS = {"Independent": Independent, "Uniform": Uniform, "Markov": Markov}


class Stored(NamedTuple):
    covariance: Array
    gain_stderr: Array
    timing: float
    findings: dict[str, str]


def _values(plant: Plant) -> dict[str, Any]:
    values = {"format": FORMAT, "version": VERSION}
    values |= {field.name: plain(getattr(plant, field.name)) for field in fields(Plant)[:-1]}
    values |= plain(Stored(*(getattr(plant.doubts, name) for name in Stored._fields)))
    return values | {"named": not isinstance(plant.signals.input_names, MadeUp)}


def save(plant: Plant, path: Path) -> None:
    refuse_size("the parameters", len(plant.theta), "store theta itself", MOST_PARAMETERS)
    text = json.dumps(_values(plant), indent=2, ensure_ascii=False, allow_nan=False)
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
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or no saved model: {cause}") from None


def read(path: Path, **functions: Any) -> dict[str, Any]:
    """The fields of a `Plant`."""
    with _reading(path):
        refuse_size("its bytes", path.stat().st_size, "it is no saved model", MOST_BYTES)
        values = json.loads(path.read_text("utf-8-sig"))
        if not isinstance(values, dict) or values.get("format") != FORMAT:
            raise ValueError("it was not written by `save`")
        version = whole("version", values["version"], 1)
        nonlinear = version == VERSION and values["model"]["kind"] == "Nonlinear"
    if version != VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than {VERSION}; update delaylib"
        )
    if nonlinear and not functions["function"]:
        raise ValueError(
            f"{path} holds a nonlinear model; its function is not stored, so pass function= again"
        )
    if functions["function"] and not nonlinear:
        raise ValueError(f"{path} holds a linear model; leave function out")
    with _reading(path):
        parsed = _parsed(values, functions)
        # Nothing may have been converted, or filled in by a default.
        for name, value in _values(Plant(**parsed)).items():
            if value != values[name]:
                raise ValueError(f"{name} lacks an entry, or has one of the wrong type")
    return parsed


def _model(kind: str, functions: dict[str, Any], **values: Any) -> Any:
    if kind == "PerInput":
        return PerInput(*(one and _model(functions={}, **one) for one in values["models"]))
    if kind == "Nonlinear":
        return Nonlinear(**functions, **values)
    return {"FIR": FIR, "OutputError": OutputError}[kind](**values)


def _array(values: dict[str, Any], name: str, *shape: int, most: float = np.inf) -> Array:
    """With `most`, its entries must lie from 0 to that."""
    array = finite(name, values[name])
    if array.shape != shape or (most < np.inf and not ((array >= 0) & (array <= most)).all()):
        raise ValueError(f"{name} is out of range, or its shape is not {shape}")
    return array


def _chances(values: dict[str, Any], name: str, count: int) -> Array:
    if abs((chances := _array(values, name, count, most=1 + 1e-9)).sum() - 1) > 1e-6:
        raise ValueError(f"{name} does not add up to 1")
    return chances


def _parsed(values: dict[str, Any], functions: dict[str, Any]) -> dict[str, Any]:
    model = _model(functions=functions, **values["model"])
    seen, law, noise = values["signals"], values["jitter"], values["noise"]
    inputs, delays = len(seen["input_names"]), len(law["probabilities"])
    refuse_size("the lags", model.reach, "no fit has so many", 10**6)
    theta = as_theta("theta", values["theta"], model, inputs)
    chances = [_chances(law, "probabilities", delays)]
    chances += [_chances(law, "weights", len(STEPS) + 1)] if law["kind"] == "Markov" else []
    shares = (
        None if noise[name] is None else positive(name, _array(noise, name, most=1 - 1e-9)[()])
        for name in ("outliers", "correlation")
    )
    usual = seen["usual"]
    signals = Signals(
        (tuple if values["named"] else MadeUp)(map(str, seen["input_names"])),
        str(seen["output_name"]),
        tuple(map(str, seen["time_names"])),
        {name: str(unit) for name, unit in seen["units"].items()},
        positive("sample_time", seen["sample_time"]),
        str(seen["time_unit"]),
        bool(seen["flat"]),
        _array(seen, "levels", inputs),
        _array(seen, "spreads", inputs),
        _array(seen, "memories", inputs, most=1 - 1e-12),
        Usual(
            positive("gap", usual["gap"]),
            float(_array(usual, "middle")),
            positive("width", usual["width"]),
        ),
    )
    doubts = Stored(
        _array(values, "covariance", len(theta) + 1, len(theta) + 1),
        _array(values, "gain_stderr", len(model.blocks(inputs))),
        float(_array(values, "timing", most=1e6)),
        {name: str(text) for name, text in values["findings"].items()},
    )
    if (doubts.covariance.diagonal() < 0).any():
        raise ValueError("covariance has a negative variance")
    return {
        "model": model,
        "theta": theta,
        "offset": float(_array(values, "offset")),
        "delay_probabilities": _chances(
            values, "delay_probabilities", max(delays, len(values["delay_probabilities"]))
        ),
        "jitter": LAWS[law["kind"]](*chances),
        "noise": Noise(positive("std", noise["std"]), *shares),
        "signals": signals,
        "doubts": doubts,
    }
