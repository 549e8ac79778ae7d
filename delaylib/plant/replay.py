"""A fit's one-step predictions beside simpler ones. It imports neither `fit` nor its result."""

from __future__ import annotations  # so that help() works, although `Fit` cannot be imported

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.multirate.output_error import settle
from delaylib.plant.sensor.nowcast import _padded
from delaylib.plant.tuning import FEWEST_HELD_BACK
lazy from delaylib.plant.display import plots

if TYPE_CHECKING:
    from delaylib.multirate.record import Record
    from delaylib.plant.result import Fit
    from delaylib.plant.sensor.nowcast import Nowcast

WILD = 2.0  # spans of the middle 90% of the earlier outputs: 6.6 σ from their median, if Gaussian
NO_GAIN = 0.95  # a ratio of two errors above this is not worth the upkeep of a model
ENOUGH = 30  # outputs; with fewer, chance moves an error by more than an eighth
FADED = 3  # time constants, after which 5% is left of how a record began
WEIGHTS = 0.5 ** np.arange(8)  # of the newest output in a moving average; 1 is the last value


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What `backtest` returns: four ways to predict the later outputs, and their errors.

    Attributes
    ----------
    fit : Fit
        The fit to the first part.
    nowcast : Nowcast
        Its estimate over the whole record.
    outputs : ndarray of int, shape (n,)
        The numbers of the later outputs that are scored. Gross errors are left out, and so are
        results beyond a limit.
    predictions : dict of str to ndarray, shape (n,)
        Those outputs, as each method of `table` predicted them, in the output's units.
    without_model : float
        The root mean square error of the best moving average of the earlier outputs. It needs no
        inputs, and the last value is one such average.

    Examples
    --------
    >>> import delaylib as dl
    >>> test = dl.backtest(dl.EXAMPLE1.simulate(0).record, model=dl.FIR(6), max_delay=3)
    >>> len(test.fit.used), test.predictions["bias update"].shape, test.table.shape
    (100, (100,), (4, 2))
    """

    fit: Fit
    nowcast: Nowcast
    outputs: Array
    predictions: dict[str, Array]
    without_model: float

    @property
    def rmse(self) -> dict[str, float]:
        """Each method's root mean square error, in the output's units."""
        y = self.nowcast.record.y[self.outputs]
        return {name: rms(y - one) for name, one in self.predictions.items()}

    @property
    def coverage(self) -> float:
        """The share of the scored outputs inside the nowcast's 95% band."""
        now = self.nowcast
        return float(np.mean((abs(now.record.y - now.expected) <= 1.96 * now.spread)[self.outputs]))

    @property
    def table(self) -> Any:
        """A DataFrame of `rmse` and `coverage`, which is NaN for a method with no band.

        Its rows are "nowcast"; "simulation", from the inputs alone and averaged over the delays;
        "bias update", the simulation plus its last residual; and "last value".
        """
        return pd.DataFrame({"rmse": self.rmse, "coverage": {"nowcast": self.coverage}})

    def _conclusion(self) -> Iterator[str]:
        now, errors, scored = self.nowcast, self.rmse, len(self.outputs)
        if scored < ENOUGH:
            yield f"There are too few outputs to judge: with {scored}, chance may decide the order."
        ours = errors["nowcast"]
        for subject, rival, theirs in (
            ("The model", "the last value, or any moving average", self.without_model),
            ("The nowcast", "a bias update", errors["bias update"]),
        ):
            verb = "does better than" if ours < NO_GAIN * theirs else "gains nothing over"
            yield f"{subject} {verb} {rival}: an error of {ours:.3g} against {theirs:.3g}."
        yield f"The nowcast's 95% band held {self.coverage:.0%} of the outputs."
        first = len(self.fit.used)
        yield f"The fit had the first {first:,} outputs, and {scored:,} later ones are scored."
        if limits := np.count_nonzero(now.record.censored[first:]):
            yield f"{limits:,} more are left out for every method, as results beyond a limit."
        if wild := len(now.expected) - first - scored - limits:
            yield f"{wild:,} more are left out for every method, as gross errors."
        yield from (f"In the whole record: {note}" for note in now.notes)

    def summary(self) -> str:
        """Give the errors, and say in plain words whether the model gains anything.

        Returns
        -------
        str
            Lines of at most 100 characters.
        """
        rows = [f"{name:12}{error:10.4g}" for name, error in self.rmse.items()]
        conclusion = [textwrap.fill(text, 100) for text in self._conclusion()]
        return "\n".join([f"{'rmse':>22}", *rows, "", *conclusion])

    def plot(self, axes: Any = None) -> Any:
        """Draw the nowcast over the later part, and each method's error.

        Parameters
        ----------
        axes : two matplotlib Axes, optional
            Where to draw. By default, a new pyplot figure.

        Returns
        -------
        matplotlib.figure.Figure
        """

        def draw(axes: Any) -> None:
            (series, bars), record = axes, self.nowcast.record
            rows, y = record.times[self.outputs], record.y[self.outputs]
            later = self.nowcast.to_frame().iloc[rows[0] :]
            plots.nowcast(series, later, rows - rows[0], y, record.output_name)
            series.tick_params("x", labelsize="small")  # dates crowd on a phone
            bars.bar_label(bars.barh(*zip(*self.rmse.items(), strict=True)), fmt=" %.3g")
            bars.set(xlabel="root mean square error", xmargin=0.2)
            bars.invert_yaxis()

        return plots.drawn(draw, axes, rows=2, height=2.4)

    def _repr_html_(self) -> str:
        table = self.table.to_html(na_rep="–", float_format="{:.3g}".format, border=0)
        conclusion = "".join(f"<p>{escape(text)}</p>" for text in self._conclusion())
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{conclusion}</div>'

    def __repr__(self) -> str:
        return self.summary()


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def replays(
    fit: Callable[..., Fit], records: Sequence[Record], split: float, setpoints: Any
) -> dict[int, Backtest]:
    """Fit on the first share of all the outputs, and replay each record that has later ones.

    `setpoints` is None, or has an array for each record. The keys of the result are the numbers of
    the records' first outputs.
    """
    *starts, count = np.cumsum([0] + [len(one.y) for one in records])
    k = int(np.searchsorted(starts, int(split * count), "right")) - 1
    record = records[k]
    end = int(record.times[int(split * count) - starts[k]]) if count else 0
    first = int(np.searchsorted(record.times, end))  # outputs of one sample stay together
    if min(fitted := starts[k] + first, count - fitted) < FEWEST_HELD_BACK:
        cause = f"leaves too few outputs: {fitted} to fit on and {count - fitted} to replay"
        raise InputError(cause, f"each part needs at least {FEWEST_HELD_BACK}", argument="split")
    stop = end if record.stamps is None else record.stamps[end]
    early = [*records[:k], record.between(stop=stop)] if first else records[:k]
    cut = setpoints and [
        np.asarray(r)[: len(one.u)] for r, one in zip(setpoints, early, strict=False)
    ]
    found = fit(early, setpoints=cut)
    # A record that the fit has not seen is scored once its unknown past has faded.
    memory = found.model.reach + FADED * max((one.slowest for one in found.transfers), default=0)
    firsts = [int(np.sum(one.times < memory * (not one.at_rest))) or 1 for one in records[k:]]
    later = zip(starts[k:], records[k:], [first or firsts[0], *firsts[1:]], strict=True)
    return {int(start): _replay(found, one, n) for start, one, n in later if n < len(one.y)}


def _replay(fit: Fit, record: Record, first: int) -> Backtest:
    """Score the outputs from number `first` on, which `fit` must not have seen."""
    now, shares = fit.nowcast(record), fit.delay_probabilities
    # One typing error would outweigh all else, and spoil the rivals' next prediction. But the
    # nowcast must not choose its own test, so what it sets aside counts unless it is also wild.
    earlier = np.concatenate([one.y for one in fit.records])
    low, middle, high = np.quantile(earlier, [0.05, 0.5, 0.95])
    sound = now.accepted | (abs(record.y - middle) <= WILD * (high - low))
    kept = np.flatnonzero(sound & (record.censored == 0))
    y, later = record.y[kept], 1 + np.flatnonzero(kept[1:] >= first)  # each needs a last value
    if not len(later):
        cause = "every later output is a gross error or beyond a limit"
        raise ValueError(f"{cause}; check the end of the record")
    x = fit._respond(fit.theta, _padded(fit, now.record)) + fit.offset
    drawn = record.times[kept, None] + len(x) - len(record.u) - np.arange(len(shares))
    simulated = x[drawn.clip(0)] @ shares
    predictions = {
        "nowcast": now.expected[kept[later]],
        "simulation": simulated[later],
        "bias update": simulated[later] + (y - simulated)[later - 1],
        "last value": y[later - 1],
    }
    averages = (middle + settle(np.array([1, w - 1]), w * (y - middle), 0.0) for w in WEIGHTS)
    without_model = min(rms(y[later] - one[later - 1]) for one in averages)
    return Backtest(fit, now, kept[later], predictions, without_model)
