"""A fitted model, for other libraries and for JSON."""

from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy
lazy import control

from delaylib.checks import Array
from delaylib.multirate.per_input import Transfer

SCIPY_ZERO = 1e-14  # SciPy drops a numerator's leading coefficients up to this size, in any units


def to_scipy(transfers: list[Transfer], sample_time: float) -> Any:
    """A transfer function; with several inputs, which SciPy's cannot have, a state-space model."""
    ratios = []
    for one in transfers:  # from powers of 1/z to powers of z
        size = max(lags := one.dead_time + len(one.b), len(one.f))
        ratios.append((np.pad(one.b, (0, size - lags)), np.pad(one.f, (0, size - len(one.f)))))
    if len(ratios) == 1:
        return _transfer_function(*ratios[0], sample_time)
    A, B, C, D = zip(*(_state_space(*ratio) for ratio in ratios), strict=True)
    blocks = scipy.linalg.block_diag
    return scipy.signal.dlti(blocks(*A), blocks(*B), np.hstack(C), np.hstack(D), dt=sample_time)


def _transfer_function(b: Array, f: Array, sample_time: float) -> Any:
    """B/F with all its coefficients, however small the user's units make them."""
    system = scipy.signal.dlti(1.0, f, dt=sample_time)
    system.num = b[np.argmax(b != 0) :]
    if abs(system.num[0]) <= SCIPY_ZERO:  # SciPy simulates through `to_ss`, which would drop it
        system.to_ss = partial(scipy.signal.dlti, *_state_space(b, f), dt=sample_time)
    return system


def _state_space(b: Array, f: Array) -> tuple[Array, Array, Array, Array]:
    """The controller form. SciPy's own drops leading coefficients that are merely small."""
    b, order = np.pad(b, (len(f) - len(b), 0)), len(f) - 1
    A = np.eye(order, k=-1) - np.outer(np.eye(order, 1), f[1:])
    return A, np.eye(order, 1), (b[1:] - b[0] * f[1:])[None], b[None, :1]


def to_control(system: Any, inputs: tuple[str, ...], output: str) -> Any:
    # python-control keeps the dot for joining a system's name to a signal's.
    names = {
        "inputs": [name.replace(".", "_") for name in inputs],
        "outputs": [output.replace(".", "_")],
    }
    if hasattr(system, "num"):
        return control.tf(system.num, system.den, system.dt, **names)
    return control.ss(system.A, system.B, system.C, system.D, system.dt, **names)


def plain(value: Any) -> Any:
    """Arrays as lists, and models and named tuples as dictionaries."""
    if is_dataclass(value):
        shown = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
        value = {"kind": type(value).__name__} | shown
        if value.get("smooth") is False:
            del value["smooth"]
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
