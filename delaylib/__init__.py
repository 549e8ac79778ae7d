"""System identification from slow, randomly late outputs and from weak inputs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from delaylib.multirate.iterate import Trace, iterate
from delaylib.multirate.models import FIR, Nonlinear
from delaylib.multirate.operators import Curvature
from delaylib.multirate.output_error import OutputError
from delaylib.multirate.per_input import PerInput
from delaylib.multirate.record import Record
from delaylib.multirate.simulate import Simulation, simulate
from delaylib.multirate.steps import EGD, EM, EMD, Step
from delaylib.recursive.armax import ARMAX
from delaylib.recursive.estimators import least_squares, regressors, stochastic_gradient
from delaylib.recursive.excitation import excitation

if TYPE_CHECKING:
    from delaylib.compendium.examples import EXAMPLE1, EXAMPLE2, EXAMPLE3, Example
    from delaylib.plant.backtest import backtest
    from delaylib.plant.diagnostics.refuse import AmbiguousError
    from delaylib.plant.files.read import read_record
    from delaylib.plant.fit import fit
    from delaylib.plant.replay import Backtest
    from delaylib.plant.result import Fit
    from delaylib.plant.sensor.nowcast import Nowcast
    from delaylib.plant.sensor.sensor import SoftSensor, load
    from delaylib.runner.sweeping.folder import read_sweep
    from delaylib.runner.sweeping.sweep import sweep

__all__ = [
    "ARMAX",
    "EGD",
    "EM",
    "EMD",
    "EXAMPLE1",
    "EXAMPLE2",
    "EXAMPLE3",
    "FIR",
    "AmbiguousError",
    "Backtest",
    "Curvature",
    "Example",
    "Fit",
    "Nonlinear",
    "Nowcast",
    "OutputError",
    "PerInput",
    "Record",
    "Simulation",
    "SoftSensor",
    "Step",
    "Trace",
    "backtest",
    "excitation",
    "fit",
    "iterate",
    "least_squares",
    "load",
    "read_record",
    "read_sweep",
    "regressors",
    "simulate",
    "stochastic_gradient",
    "sweep",
]
# The tools, and the examples with their plots, are loaded when one of their names is first used.
_ON_FIRST_USE = {
    "compendium.examples": ("EXAMPLE1", "EXAMPLE2", "EXAMPLE3", "Example"),
    "plant.backtest": ("backtest",),
    "plant.diagnostics.refuse": ("AmbiguousError",),
    "plant.files.read": ("read_record",),
    "plant.fit": ("fit",),
    "plant.replay": ("Backtest",),
    "plant.result": ("Fit",),
    "plant.sensor.nowcast": ("Nowcast",),
    "plant.sensor.sensor": ("SoftSensor", "load"),
    "runner.sweeping.folder": ("read_sweep",),
    "runner.sweeping.sweep": ("sweep",),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f"delaylib.{module}"), name)
    raise AttributeError(f"module 'delaylib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
