"""Records drawn from the paper's model (eq. 1)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, positive, whole
from delaylib.multirate.models import Model, as_theta, respond
from delaylib.multirate.record import Record, as_input


@dataclass(frozen=True, eq=False)
class Simulation:
    """A record, and the truth behind it."""

    record: Record
    delays: Array = field(repr=False)  # (N,)
    x: Array = field(repr=False)  # (L,), the noise-free output on the fast grid


def simulate(
    model: Model,
    theta: ArrayLike,
    length: int | None = None,
    period: int = 1,
    max_delay: int = 0,
    noise_std: float = 0.1,
    seed: int | np.random.Generator = 0,
    *,
    u: ArrayLike | None = None,
) -> Simulation:
    """Simulate from rest, with outputs at period − 1, 2·period − 1, … and uniform delays.

    The input is `length` samples of N(0, 1), unless `u` is given. `noise_std` may be 0.
    """
    rng = np.random.default_rng(
        seed if isinstance(seed, np.random.Generator) else whole("seed", seed)
    )
    if u is None:
        inputs = max(1, np.size(theta) // len(model.start(1)))
        length = whole("length", length, 1)
        u = rng.standard_normal(length if inputs == 1 else (length, inputs))
    u = as_input(u)
    if length not in (None, len(u)):
        raise ValueError(f"length is {length} but u has {len(u)} samples; leave length out")
    if whole("period", period, 1) > len(u):
        raise ValueError(f"period is {period}, so {len(u)} samples hold no output; raise length")
    if noise_std != 0:
        positive("noise_std", noise_std)
    theta = as_theta("theta", theta, model, u.size // len(u))

    x = respond(model, theta, u, earlier=whole("max_delay", max_delay))
    times = np.arange(period - 1, len(u), period)
    delays = rng.integers(0, max_delay + 1, len(times))
    y = x[times + max_delay - delays] + noise_std * rng.standard_normal(len(times))
    return Simulation(Record(u, y, times, at_rest=True), delays, x[max_delay:])
