"""System identification from slow, randomly late outputs and from weak inputs."""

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

# The tools, and the examples with their plots, are loaded when one of their names is first used.
lazy from delaylib.compendium.examples import EXAMPLE1, EXAMPLE2, EXAMPLE3, Example
lazy from delaylib.plant.backtest import backtest
lazy from delaylib.plant.diagnostics.refuse import AmbiguousError
lazy from delaylib.plant.files.read import read_record
lazy from delaylib.plant.fit import fit
lazy from delaylib.plant.replay import Backtest
lazy from delaylib.plant.result import Fit
lazy from delaylib.plant.sensor.nowcast import Nowcast
lazy from delaylib.plant.sensor.sensor import SoftSensor, load
lazy from delaylib.runner.sweeping.folder import read_sweep
lazy from delaylib.runner.sweeping.sweep import sweep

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
