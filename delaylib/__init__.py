"""System identification from slow, randomly late outputs and from weak inputs."""

from delaylib.multirate.iterate import Trace, iterate
from delaylib.multirate.models import FIR, Nonlinear
from delaylib.multirate.record import Record
from delaylib.multirate.simulate import Simulation, simulate
from delaylib.multirate.steps import EGD, EM, EMD
from delaylib.recursive.estimators import stochastic_gradient
from delaylib.recursive.excitation import excitation

__all__ = [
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
    "simulate",
    "stochastic_gradient",
]
