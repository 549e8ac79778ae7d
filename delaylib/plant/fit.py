"""Fit a user's own records: structure, delays, check."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from delaylib.checks import whole
from delaylib.multirate.delays import DelayDistribution, Independent, Markov, Uniform
from delaylib.multirate.grid import Joined
from delaylib.multirate.models import Model
from delaylib.multirate.noise import Noise
from delaylib.multirate.record import MadeUp, Record
from delaylib.plant.diagnostics import refuse
from delaylib.plant.diagnostics.patches import unpatched
from delaylib.plant.diagnostics.verdict import Verdict
from delaylib.plant.regression.data import MOST_LAGS, Data
from delaylib.plant.regression.setpoints import disturbed, explained
from delaylib.plant.search.explore import RANGES, Asked
from delaylib.plant.search.plan import Outcome, solve
from delaylib.plant.sensor.estimate import Arguments, Estimate
from delaylib.plant.sensor.sensor import SoftSensor
from delaylib.plant.sensor.signals import SAME_CLOCK, by_name
from delaylib.threads import one_thread

DELAYS: dict[str, type[DelayDistribution] | None] = {
    "auto": None,
    "uniform": Uniform,
    "learned": Independent,
    "markov": Markov,
}
_NOISES = [Noise(1.0, share, memory) for memory in (None, 0.5) for share in (None, 0.05)]
NOISES = {"auto": None} | {noise.name: noise for noise in _NOISES}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimate, SoftSensor):
    """An estimate. `posterior`, `delays` and `used` have a row for each output that was given."""

    def plot(self, axes: Any = None) -> Any:
        """One figure: the response, the delays, the residuals, and the held-back data.

        It is drawn with pyplot, or on six `axes` that you give.
        """
        from delaylib import plotting
        from delaylib.plant.display.figure import draw

        return plotting.drawn(lambda axes: draw(self, axes), axes, rows=3, columns=2, height=2.5)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, converged={self.converged})"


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
    """Learn θ, the offset, the noise and the delays from one record, or several of one plant.

    What is left out is chosen from the data: the model, the delay range, the delay law ("uniform",
    "learned" or "markov") and the noise ("gaussian", "outliers", "autocorrelated" or
    "autocorrelated+outliers"). `iterations` limits each run of the loop. If a controller moves the
    inputs, give its `setpoints`, (L,) or (L, k) on u's grid, or a list with a list of records.
    """
    records = _records(record)
    asked = _asked(model, max_delay, delays, noise)
    refuse.past_limits(records, asked)
    refuse.poor_inputs(records, model)
    lags = min(2 * MOST_LAGS, max(len(one.u) for one in records) // 2)
    lead = max(model.reach if model else 0, lags) + 2 * max(max_delay or 0, RANGES[-1])

    def solved(seen: tuple[Record, ...]) -> Outcome:
        data = Data.of(Joined.of(seen, lead), whole("iterations", iterations, 1))
        return unpatched(solve(data, asked))

    seen = records
    if setpoints is not None:
        seen = explained(records, setpoints if isinstance(record, Sequence) else [setpoints])  # type: ignore[arg-type, list-item]
        first = solved(seen).best
        seen = disturbed(records, seen, first.problem.model, first.theta, round(first.mean_delay))
    outcome = solved(seen)
    verdict = Verdict(outcome, refuse.unsound(outcome), setpoints is not None)
    result = Fit.of(verdict, records, Arguments(model, asked.max_delay, delays, noise))
    if not result.converged:
        warnings.warn(f"the fit has not converged: {result.reason}", stacklevel=3)
    return result


def _records(record: Record | Sequence[Record]) -> tuple[Record, ...]:
    records = tuple(record) if isinstance(record, Sequence) else (record,)
    if not records or not all(isinstance(one, Record) for one in records):
        raise ValueError(f"record is a {type(record).__name__}; pass a Record, or a list of them")
    first = records[0]
    if any(abs(one.sample_time / first.sample_time - 1) > SAME_CLOCK for one in records):
        raise ValueError("the records differ in their sample time; fit them apart")
    if not any(len(one.y) for one in records):
        raise ValueError(
            "there are no outputs to learn from; give y and times, or an output column"
        )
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
        if not isinstance(value, str) or value not in known:
            raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(known)}")
    if max_delay is None and delays == "uniform":
        raise ValueError("delays is 'uniform' but max_delay is left out; give the range")
    max_delay = None if max_delay is None else whole("max_delay", max_delay)
    return Asked(model, max_delay, DELAYS[delays], NOISES[noise])
