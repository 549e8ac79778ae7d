"""Records drawn from the paper's model (eq. 1)."""

from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite, positive, whole
from delaylib.multirate.models import Model, as_theta, respond
from delaylib.multirate.record import Record, as_input


@dataclass(frozen=True, eq=False)
class Simulation:
    """The result of `simulate`: a record, and the truth behind it.

    Attributes
    ----------
    record : Record
        The L samples of the inputs and the N noisy outputs. It is at rest.
    delays : ndarray of int, shape (N,)
        How late each output is, in samples.
    x : ndarray, shape (L,)
        The noise-free response at every sample.
    outliers : ndarray of int
        The positions in `record.y` of the outliers.

    Examples
    --------
    Without noise, each output is the response at an earlier sample.

    >>> import delaylib as dl
    >>> sim = dl.simulate(dl.FIR(1), [2.0], length=40, period=4, max_delay=3, noise_std=0)
    >>> bool((sim.record.y == sim.x[sim.record.times - sim.delays]).all())
    True
    """

    record: Record
    delays: Array = field(repr=False)
    x: Array = field(repr=False)
    outliers: Array = field(repr=False)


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
    delays: ArrayLike | None = None,
    delay_probabilities: ArrayLike | None = None,
    stay_probability: float = 0.0,
    noise_correlation: float = 0.0,
    outlier_probability: float = 0.0,
    outlier_std: float = 10.0,
) -> Simulation:
    """Draw a record whose outputs are slow, noisy and randomly late (eq. 1 of Chen et al.).

    The system starts from rest. Outputs are logged at the samples `period` − 1, 2·`period` − 1 and
    so on, and each is the response x of some samples earlier, plus noise.

    Parameters
    ----------
    model : FIR, OutputError, PerInput or Nonlinear
        The form of the response.
    theta : array_like, shape (parameters,)
        Its true coefficients. With several inputs, they run input by input.
    length : int, optional
        The number L of input samples, each drawn from N(0, 1). Give this or `u`.
    period : int, default 1
        The number of samples from one output to the next. There are N = L // `period` outputs.
    max_delay : int, default 0
        The longest delay, in samples.
    noise_std : float, default 0.1
        The standard deviation of the Gaussian noise, in output units. It may be 0.
    seed : int or numpy.random.Generator, default 0
        The source of all randomness.
    u : array_like, shape (L,) or (L, inputs), optional
        The input, in place of `length`.
    delays : array_like of int, shape (N,), optional
        The delay of every output, in samples, in place of random ones.
    delay_probabilities : array_like, shape (max_delay + 1,), optional
        The probability of each delay from 0 to `max_delay`; uniform by default.
    stay_probability : float, default 0.0
        The probability that a delay repeats the last one, and is not drawn afresh.
    noise_correlation : float, default 0.0
        The AR(1) coefficient of the noise, which is its correlation from one output to the next.
        `noise_std` stays the total spread.
    outlier_probability : float, default 0.0
        The probability that an output is off by a further Gaussian error, of mean 0.
    outlier_std : float, default 10.0
        The standard deviation of that error, in output units.

    Returns
    -------
    Simulation
        The record, and the true delays, response and outliers.

    Raises
    ------
    ValueError
        If a shape does not fit, the model is unstable or overflows, the record would hold no
        output, or a number is out of range. `stay_probability`, `noise_correlation` and
        `outlier_probability` must be at least 0 and below 1.

    Examples
    --------
    >>> import delaylib as dl
    >>> dl.simulate(dl.FIR(2), [0.4, 0.9], length=800, period=4, max_delay=3).record
    Record(800 samples of 1 input(s), 200 outputs, at_rest=True)
    """
    rng = np.random.default_rng(
        seed if isinstance(seed, np.random.Generator) else whole("seed", seed)
    )
    if u is None:
        inputs = len(getattr(model, "models", ())) or max(1, np.size(theta) // len(model.start(1)))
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

    chances = {
        "stay_probability": stay_probability,
        "noise_correlation": noise_correlation,
        "outlier_probability": outlier_probability,
    }
    for name, value in chances.items():
        if not 0 <= finite(name, value) < 1:
            raise ValueError(f"{name} is {value!r}; it must be at least 0 and below 1")

    times = np.arange(period - 1, len(u), period)
    count, size = len(times), whole("max_delay", max_delay) + 1
    if delays is not None:
        delays = finite("delays", delays)
        if delays.shape != (count,) or (delays < 0).any() or (delays % 1).any():
            raise ValueError(f"delays must hold {count} whole numbers from 0 up, one per output")
        delays = delays.astype(int)
    elif delay_probabilities is None:
        delays = rng.integers(0, size, count)
    else:
        p = finite("delay_probabilities", delay_probabilities)
        if p.shape != (size,) or (p < 0).any() or abs(p.sum() - 1) > 1e-8:
            raise ValueError(f"delay_probabilities is {p}; give max_delay + 1 that add up to 1")
        delays = rng.choice(size, count, p=p)
    noise = noise_std * rng.standard_normal(count)
    if stay_probability:
        drawn = np.where(rng.random(count) < stay_probability, 0, np.arange(count))
        delays = delays[np.maximum.accumulate(drawn)]
    if noise_correlation:
        noise[1:] *= np.sqrt(1 - noise_correlation**2)
        noise = scipy.signal.lfilter([1], [1, -noise_correlation], noise)
    outliers = np.flatnonzero(rng.random(count) < outlier_probability)
    noise[outliers] += positive("outlier_std", outlier_std) * rng.standard_normal(len(outliers))

    earlier = int(delays.max())
    x = respond(model, theta, u, 0.0, earlier)
    record = Record(u, x[times + earlier - delays] + noise, times, at_rest=True, keep_codes=True)
    return Simulation(record, delays, x[earlier:], outliers)
