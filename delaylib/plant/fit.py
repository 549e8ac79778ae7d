"""`fit`: check the arguments, search, and refuse an unsound estimate."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from delaylib.checks import InputError, whole
from delaylib.multirate.grid import Joined
from delaylib.multirate.models import Model
from delaylib.multirate.record import MadeUp, Record
from delaylib.plant import tuning
from delaylib.plant.cleaning import cleanly
from delaylib.plant.diagnostics import screening
from delaylib.plant.diagnostics.findings import REMEDIES
from delaylib.plant.diagnostics.refuse import unsound
from delaylib.plant.regression.data import Data
from delaylib.plant.result import Fit
from delaylib.plant.search.asked import DELAYS, NOISES, Asked
from delaylib.plant.search.search import Outcome, search
from delaylib.plant.sensor.signals import by_name, same_clock
from delaylib.plant.setpoints import disturbed, explained
from delaylib.threads import one_thread


@one_thread()
def fit(
    record: Record | Sequence[Record],
    model: Model | None = None,
    max_delay: int | None = None,
    *,
    delays: str = "auto",
    noise: str = "auto",
    iterations: int = 1000,
    setpoints: ArrayLike | Sequence[ArrayLike] | None = None,
) -> Fit:
    """Learn a model, its offset, the noise and the delays from fast inputs and a slow output.

    Output i, logged at sample Sᵢ, is taken to be ``offset + x[Sᵢ − τᵢ] + noise``, where x is the
    model's response and the delay τᵢ is unknown. Whatever is left out is chosen from the data.
    The same call always gives the same answer. Outputs of a shutdown, and those that a historian
    interpolated, are left out and counted in the summary.

    Parameters
    ----------
    record : Record or list of Record
        The measurements; or several experiments on one plant, with the same sample time. Named
        inputs are matched by name.
    model : FIR, OutputError, PerInput or Nonlinear, optional
        The form of the response. By default each input gets its own dead time and dynamics, or
        none. A delay that every output has is added to the model's dead time.
    max_delay : int, optional
        The longest delay that is allowed, in samples. 0 rules out jitter, which is the part of
        the delay that changes from one output to the next. By default it is chosen, up to 32.
    delays : {"auto", "uniform", "learned", "markov"}, optional
        The distribution of the delays: all equally likely, which needs `max_delay`; independent,
        each with its own probability; or in bursts, as a Markov chain.
    noise : {"auto", "gaussian", "outliers", "autocorrelated", "autocorrelated+outliers"}, optional
        The distribution of the noise: white; with some outputs that say nothing of the plant;
        a first-order autoregression; or both.
    iterations : int, optional
        The most iterations that one run of the EM algorithm may take.
    setpoints : array_like, shape (L,) or (L, k), optional
        If a controller moves the inputs, its set points at each of the record's L samples; a list
        of such arrays for a list of records. Without them, a gain found under feedback is biased.

    Returns
    -------
    Fit
        The estimate, its standard errors and the checks that it failed. Start with `Fit.summary`.

    Raises
    ------
    ValueError
        If an argument is malformed or past a limit; if an input is constant, repeats another or
        holds too few frequencies; if there are too few outputs; if no input explains the output;
        or if the response never settles.
    AmbiguousError
        If clearly different responses fit equally well.

    Warns
    -----
    UserWarning
        If the last EM run has not converged.

    Examples
    --------
    >>> import delaylib as dl
    >>> sim = dl.simulate(dl.FIR(2), [1.0, 0.5], length=800, period=4, max_delay=2, seed=0)
    >>> fit = dl.fit(sim.record)
    >>> fit.model, len(fit.delay_probabilities) - 1
    (FIR(order=2, dead_time=1), 2)
    >>> fit.theta.round(1)
    array([1. , 0.5])
    """
    records, asked = _records(record), _asked(model, max_delay, delays, noise)
    screening.past_limits(records, asked)
    lags = min(2 * tuning.MAX_LAG, max(len(one.u) for one in records) // 2)
    lead = max(model.reach if model else 0, lags) + 2 * max(max_delay or 0, *tuning.DELAY_RANGES)
    # A nonlinear response to a bridge's mean is not the mean response, so it would be biased.
    longest = 0 if model and not model.blocks(records[0].inputs) else tuning.LONGEST_BRIDGE

    def searched(seen: tuple[Record, ...]) -> Outcome:
        limit = whole("iterations", iterations, 1)
        return search(Data.of(Joined.of(seen, lead), limit, longest), asked)

    given: Any = setpoints if setpoints is None or isinstance(record, Sequence) else [setpoints]
    refit = partial(fit, **asked._asdict(), iterations=iterations)

    def fitted(records: tuple[Record, ...]) -> Fit:
        screening.poor_inputs(records, model)
        seen = records
        if given is not None:
            seen = explained(records, given)
            first = searched(seen).best
            seen = disturbed(
                records, seen, first.problem.model, first.theta, round(first.mean_delay)
            )
        outcome = searched(seen)
        return Fit(outcome, records, unsound(outcome), given, refit)

    result = cleanly(fitted, records)
    if not result.converged:
        remedy, _ = REMEDIES["unconverged"]
        warnings.warn(f"the fit has not converged: {result.reason}. {remedy}", stacklevel=3)
    return result


def _records(record: Record | Sequence[Record]) -> tuple[Record, ...]:
    records = tuple(record) if isinstance(record, Sequence) else (record,)
    if not records or not all(isinstance(one, Record) for one in records):
        raise ValueError(f"record is a {type(record).__name__}; pass a Record, or a list of them")
    first = records[0]
    if not all(same_clock(one, first) for one in records):
        raise ValueError("the records differ in their sample time; fit them apart")
    if not any(len(one.y) for one in records):
        remedies = "give y and times, or an output column", "name a column of them with --output"
        raise InputError("there are no outputs to learn from", *remedies)
    like = next((one for one in records if not isinstance(one.input_names, MadeUp)), first)
    matched = [by_name(one, like) for one in records]
    if any(one.inputs != own.inputs for one, own in zip(records, matched, strict=True)):
        raise ValueError("the records differ in their inputs; read the same columns for each")
    if len({one.u.ndim for one in matched}) > 1:
        matched = [replace(one, u=one.u.ravel()) for one in matched]
    return tuple(matched)


def _asked(model: Model | None, max_delay: int | None, delays: str, noise: str) -> Asked:
    if model is not None and (isinstance(model, type) or not hasattr(model, "blocks")):
        raise ValueError(
            f"model is {model!r}; pass FIR(…), OutputError(…), PerInput(…) or Nonlinear(…)"
        )
    for name, value, known in (("delays", delays, DELAYS), ("noise", noise, NOISES)):
        if not isinstance(value, str) or value not in ("auto", *known):
            remedy = f"it must be one of auto, {', '.join(known)}"
            raise InputError(f"is {value!r}", remedy, argument=name)
    if max_delay is None and delays == "uniform":
        cause = "is 'uniform', which needs a range"
        raise InputError(cause, "give max_delay", "give --max-delay", argument="delays")
    return Asked(model, None if max_delay is None else whole("max_delay", max_delay), delays, noise)
