"""The result of `fit`: a soft sensor, with the records that it was fitted to."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.models import Model
from delaylib.multirate.record import Record
from delaylib.plant import tuning
from delaylib.plant.diagnostics.advice import Advice, Suggestion, advise
from delaylib.plant.diagnostics.findings import Finding, findings, sentences
from delaylib.plant.diagnostics.held_back import Validation, held_back
from delaylib.plant.diagnostics.intervals import Uncertainty, uncertainty
from delaylib.plant.display.summary import summarise_fit
from delaylib.plant.replay import replays
from delaylib.plant.search.asked import Asked
from delaylib.plant.search.search import Outcome
from delaylib.plant.sensor.export import plain
from delaylib.plant.sensor.sensor import SoftSensor
from delaylib.plant.sensor.signals import Signals
from delaylib.threads import one_thread
lazy from delaylib.plant.display import figure, plots

PLAIN = (
    *("model", "theta", "offset", "noise_std", "noise_correlation", "log_likelihood", "converged"),
    *("reason", "delay_law", "noise_law", "delay_probabilities", "posterior", "delays", "used"),
    *("outliers", "comparisons", "rival", "asked", "findings"),
)


class Comparison(NamedTuple):
    """One structure that was tried. `bic` is its −2 log evidence above that of the choice."""

    model: Model
    max_delay: int
    delays: str
    noise: str
    bic: float


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Fit(SoftSensor):
    """What `fit` returns: a `SoftSensor`, with its records and what they showed.

    The standard errors, the findings, the advice and the summary's check are computed when they
    are first read. N is the number of outputs that were given, in all the records together.

    Attributes
    ----------
    posterior : ndarray, shape (N, delays)
        The probability of each delay, for each output. One that is not used keeps the prior.
    delays : ndarray of int, shape (N,)
        The most probable delay of each output, in samples.
    residuals : ndarray, shape (N,)
        Each output less the model at that delay; NaN where it is not used.
    used : ndarray of bool, shape (N,)
        False where an output needs inputs from before the record, or from a gap.
    outliers : ndarray of int
        The numbers of the outputs that are more probably outliers than not.
    converged : bool
        Whether the last EM run reached a maximum.
    reason : str
        Why it stopped.
    log_likelihood : float
        Of the outputs that are used, with the delays summed out.
    rival : ndarray or None
        A somewhat different θ that fits nearly as well, if one was found.
    patches : frozenset of str
        "jitter" or "outliers", if they were excluded because they only absorbed misfit, or did
        not predict the outputs better.
    records : tuple of Record
        The data.
    outcome, setpoints, refit : object
        What the search found; each record's set points, or None; and `fit` with its other
        arguments. Only `fit` supplies these.
    asked : named tuple
        The arguments `model`, `max_delay`, `delays` and `noise`, as they were given.

    Examples
    --------
    >>> import delaylib as dl
    >>> sim = dl.EXAMPLE1.simulate(0)
    >>> fit = dl.fit(sim.record, dl.FIR(6), max_delay=3)
    >>> fit.converged, fit.findings, fit.posterior.shape
    (True, {}, (200, 4))
    >>> bool((fit.delays == sim.delays).mean() > 0.7)
    True
    """

    posterior: Array
    delays: Array
    residuals: Array
    used: Array
    outliers: Array
    converged: bool
    reason: str
    log_likelihood: float
    rival: Array | None
    patches: frozenset[str]
    records: tuple[Record, ...]
    asked: Asked
    _outcome: Outcome
    _cleaned: tuple[Record, ...]  # the records without shutdowns and interpolated outputs
    _setpoints: list[Array] | None
    _refit: Callable[..., Fit]

    def __init__(
        self,
        outcome: Outcome,
        records: tuple[Record, ...],
        rival: Array | None,
        setpoints: Any,
        refit: Callable[..., Fit],
    ) -> None:
        best, problem, state = outcome.best, outcome.best.problem, outcome.best.state
        used, size = problem.data.used, problem.max_delay + 1
        prior = state.jitter.probabilities if state.jitter.name == "uniform" else best.shares
        prior = np.pad(prior, (0, (outcome.asked.max_delay or size - 1) + 1 - size))
        prior[prior < tuning.ROUNDING] = 0
        posterior, residuals = np.tile(prior, (len(used), 1)), np.full(len(used), np.nan)
        posterior[used, :size] = state.posterior.delays.T
        delays = posterior.argmax(axis=1)
        residuals[used] = state.residuals[delays[used], np.arange(best.outputs)]
        theta, offset = problem.theta(state.theta)
        vars(self).update(
            model=problem.model,
            theta=theta,
            offset=offset,
            delay_probabilities=prior,
            jitter=state.jitter,
            noise=state.noise,
            signals=Signals.of(records, problem.grid.usual, problem.data.level),
            posterior=posterior,
            delays=delays,
            residuals=residuals,
            used=used,
            outliers=np.flatnonzero(used)[best.outliers],
            converged=best.stop == "converged",
            reason=best.reason,
            log_likelihood=state.log_likelihood,
            rival=rival,
            patches=outcome.excluded,
            records=records,
            asked=outcome.asked,
            _outcome=outcome,
            _cleaned=records,
            _setpoints=None if setpoints is None else [np.array(one) for one in setpoints],
            _refit=refit,
        )

    @cached_property
    @one_thread()
    def _held_back(self) -> tuple[Validation, float] | None:
        return held_back(self._outcome.best)

    @cached_property
    @one_thread()
    def _check(self) -> tuple[Array, Array, dict[str, Array]] | str:
        """The last quarter's numbers, outputs and predictions in a backtest; or why it has none."""
        if not self._small and (held := self.validation):  # a nowcast would need the covariance
            return held.outputs, held.measured, {"simulation": held.simulated}
        # A shutdown's outputs are not scored, but the simulation needs its inputs.
        pairs = zip(self._cleaned, self.records, strict=True)
        records = [replace(one, u=whole.u, keep_codes=True) for one, whole in pairs]
        try:
            with warnings.catch_warnings(action="ignore"):
                tests = replays(self._refit, records, 1 - tuning.HELD_BACK, self._setpoints)
        except ValueError as error:
            if getattr(error, "argument", "") != "split":
                cause = getattr(error, "cause", error)
                return f"There is no check, as a backtest of the last quarter is refused: {cause}."
            tests = {}
        numbers = np.array([start + n for start, one in tests.items() for n in one.outputs])
        if len(numbers) < tuning.FEWEST_HELD_BACK:
            return "There are too few outputs to hold some back."
        parts = [one.predictions for one in tests.values()]
        predictions = {name: np.concatenate([one[name] for one in parts]) for name in parts[0]}
        return numbers, np.concatenate([one.y for one in records])[numbers], predictions

    @cached_property
    @one_thread()
    def _findings(self) -> list[Finding]:
        return findings(self._outcome.best, self.rival, self._held_back, bool(self._setpoints))

    @cached_property
    @one_thread()
    def _advice(self) -> Advice | None:
        best = self._outcome.best
        large = best.problem.data.inputs.size > tuning.MAX_ADVISED
        sound = large and best.unexplained < tuning.CLOSE_FIT and not self.findings
        return advise(self._outcome) if self._small and not sound else None

    @property
    def _small(self) -> bool:
        return not self.asked.model or len(self.theta) <= tuning.MAX_UNASKED

    @cached_property  # type: ignore[misc]
    @one_thread()
    def uncertainty(self) -> Uncertainty:
        """The covariance and the standard errors, together."""
        return uncertainty(self._outcome, self._findings)

    @property  # type: ignore[misc]
    def findings(self) -> dict[str, str]:
        """The checks that failed: for each one's name, what it found and what to do."""
        return sentences(self._findings)

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        """The structures that were tried, best first, each with its score above the choice."""
        tried, choice = self._outcome.tried, self._outcome.score
        found = (Comparison(*structure, one.score - choice) for structure, one in tried.items())
        return tuple(sorted(found, key=lambda one: one.bic))

    @property
    def validation(self) -> Validation | None:
        """The last quarter of the outputs, simulated from θ refitted to the rest; None if too few.

        All the outputs chose the model, so this flatters it. The summary's check does not.
        """
        return self._held_back[0] if self._held_back else None

    @property
    def suggestion(self) -> Suggestion | None:
        """A model and a `max_delay` that fit clearly better than those given; otherwise None."""
        return self._advice.suggestion if self._advice else None

    @property
    def advice(self) -> tuple[str, ...]:
        """The suggestion in words, or nothing."""
        return (self._advice.text(),) if self._advice else ()

    def summary(self) -> str:
        """Describe the result in plain words, beginning with any check that failed.

        Its check fits the first three quarters afresh, so the first call takes as long as `fit`.

        Returns
        -------
        str
            Lines of at most 100 characters, with times in the record's units.
        """
        return summarise_fit(self)

    def plot(self, axes: Any = None) -> Any:
        """Draw the step responses, the delays, the residuals and the held-back outputs.

        Parameters
        ----------
        axes : six matplotlib Axes, optional
            Where to draw. By default, a new pyplot figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plots.drawn(
            lambda axes: figure.draw(self, axes), axes, rows=3, columns=2, height=2.5
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain values, ready for JSON.

        Returns
        -------
        dict
            Keyed by the names of the attributes. A nonlinear model has None for its gains, and a
            given model of over 300 parameters for its standard errors.
        """
        linear = bool(self.transfers)
        known = {"stderr": self._small, "gains": linear, "gain_stderr": linear and self._small}
        known = dict.fromkeys(PLAIN, True) | known
        return {name: plain(getattr(self, name)) if known[name] else None for name in known}

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, converged={self.converged})"
