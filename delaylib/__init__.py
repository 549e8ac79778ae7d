"""System identification from slow, randomly late outputs and from weak inputs."""

from delaylib.multirate.iterate import Trace, iterate
from delaylib.multirate.models import FIR, Nonlinear
from delaylib.multirate.record import Record
from delaylib.multirate.simulate import Simulation, simulate
from delaylib.multirate.steps import EGD, EM, EMD
from delaylib.recursive.armax import ARMAX
from delaylib.recursive.estimators import least_squares, regressors, stochastic_gradient
from delaylib.recursive.excitation import excitation

__all__ = [
    "ARMAX",
    "EGD",
    "EM",
    "EMD",
    "FIR",
    "Nonlinear",
    "Record",
    "Simulation",
    "Trace",
    "excitation",
    "iterate",
    "least_squares",
    "regressors",
    "simulate",
    "stochastic_gradient",
]
