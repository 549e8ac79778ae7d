"""A plant, with the records that it was fitted to and what they showed."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.models import Model
from delaylib.multirate.record import Record
from delaylib.plant.diagnostics.advice import Suggestion
from delaylib.plant.diagnostics.held_back import Validation
from delaylib.plant.diagnostics.verdict import Verdict
from delaylib.plant.sensor import export
from delaylib.plant.sensor.plant import Plant
from delaylib.plant.sensor.signals import Signals

UNASKED = 300  # beyond this many given parameters, only `stderr` itself computes standard errors
PLAIN = (
    *("model", "theta", "offset", "noise_std", "noise_correlation", "log_likelihood", "converged"),
    *("reason", "delay_law", "noise_law", "delay_probabilities", "posterior", "delays", "used"),
    *("outliers", "comparisons", "rival", "asked", "findings"),
)


class Arguments(NamedTuple):
    model: Model | None
    max_delay: int | None
    delays: str
    noise: str


class Comparison(NamedTuple):
    """One structure that was tried. `bic` is −2 log evidence above the choice; lower is better."""

    model: Model
    max_delay: int
    delays: str
    noise: str
    bic: float


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Plant):
    doubts: Verdict
    records: tuple[Record, ...]
    log_likelihood: float
    converged: bool
    reason: str  # why the loop stopped
    posterior: Array
    delays: Array  # the most probable ones
    residuals: Array  # at those delays; NaN where an output is not used
    used: Array  # false where an output's input history is unknown
    outliers: Array  # the numbers of the outputs that are more likely glitches than not
    rival: Array | None  # a somewhat different θ that fits nearly as well, if one was found
    patches: frozenset[str]  # "jitter" or "outliers", if dropped for only patching a misfit
    asked: Arguments

    @classmethod
    def of(cls, verdict: Verdict, records: tuple[Record, ...], asked: Arguments) -> Self:
        best = verdict.outcome.best
        problem, state = best.problem, best.plain
        used, size = problem.data.used, problem.max_delay + 1
        prior = state.jitter.probabilities if state.jitter.name == "uniform" else best.occupancy
        prior = np.append(
            np.where(prior > 1e-12, prior, 0), np.zeros((asked.max_delay or size - 1) + 1 - size)
        )
        posterior, residuals = np.tile(prior, (len(used), 1)), np.full(len(used), np.nan)
        posterior[used, :size] = state.posterior.delays.T
        delays = posterior.argmax(axis=1)
        residuals[used] = state.residuals[delays[used], np.arange(used.sum())]
        return cls(
            problem.model,
            *problem.theta(state.theta),
            delay_probabilities=prior,
            jitter=state.jitter,
            noise=state.noise,
            signals=Signals.of(records, problem.grid.usual, problem.data.level),
            doubts=verdict,
            records=records,
            log_likelihood=state.log_likelihood,
            converged=best.stop == "settled",
            reason=best.reason,
            posterior=posterior,
            delays=delays,
            residuals=residuals,
            used=used,
            outliers=np.flatnonzero(used)[best.trust < 0.5],
            rival=verdict.rival,
            patches=verdict.outcome.chooser.banned,
            asked=asked,
        )

    @property
    def small(self) -> bool:
        return not self.asked.model or len(self.theta) <= UNASKED

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        """What was tried, best first."""
        tried = (Comparison(*one, -2 * score) for one, score in self.doubts.tried.items())
        return tuple(sorted(tried, key=lambda one: one.bic))

    @property
    def validation(self) -> Validation | None:
        """The last quarter of the outputs, simulated from a fit to the rest; None if too few."""
        return self.doubts.held_back[0] if self.doubts.held_back else None

    @property
    def suggestion(self) -> Suggestion | None:
        """A model and a `max_delay` that fit clearly better than those that were given."""
        return self.doubts.advice[0] if self.small and self.doubts.advice else None

    @property
    def advice(self) -> tuple[str, ...]:
        """The same in words."""
        return self.doubts.advice[1:] if self.small and self.doubts.advice else ()

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, ready for JSON."""
        linear = bool(self.transfers)
        known = {"stderr": self.small, "gains": linear, "gain_stderr": linear and self.small}
        known = dict.fromkeys(PLAIN, True) | known
        return {name: export.plain(getattr(self, name)) if known[name] else None for name in known}
