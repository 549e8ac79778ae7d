"""The checks that a fit fails, and intervals that allow for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from delaylib.checks import Array
from delaylib.plant.diagnostics.advice import Suggestion, advise
from delaylib.plant.diagnostics.findings import (
    Finding,
    in_held_back,
    in_residuals,
    in_response,
    in_search,
    unsettled,
)
from delaylib.plant.diagnostics.held_back import Validation, held_back
from delaylib.plant.diagnostics.residuals import Residuals
from delaylib.plant.diagnostics.uncertainty import choice_variance, covariance, scarcity, timing
from delaylib.plant.search.choose import punctual
from delaylib.plant.search.plan import Outcome
from delaylib.plant.search.problem import Structure
from delaylib.threads import one_thread

DEAR = 100_000  # samples × inputs, beyond which advice is sought only for a doubtful fit
Z = 1.96  # standard errors in half a 95% interval


@dataclass(frozen=True, eq=False)
class Verdict:
    """Everything here is computed when it is first asked for."""

    outcome: Outcome
    rival: Array | None
    two_stage: bool  # whether set points have taken any feedback out

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals(self.outcome.best)

    @cached_property
    @one_thread()
    def held_back(self) -> tuple[Validation, float] | None:
        return held_back(self.outcome.best)

    @cached_property
    @one_thread()
    def tried(self) -> dict[Structure, float]:
        """With the score of no jitter, which `fit` does not wait for if jitter is beyond doubt."""
        best, tried, _, chooser, _ = self.outcome
        if not best.jitters or chooser.law or not all(one.max_delay for one in tried):
            return tried
        bare = chooser.attempt(best, punctual(best))
        return tried | {bare.structure: bare.score - best.score}

    @cached_property
    @one_thread()
    def advice(self) -> tuple[Suggestion, str] | None:
        best = self.outcome.best
        sound = best.tight and not best.state.noise.outliers and not self.findings
        return None if sound and best.problem.data.inputs.size > DEAR else advise(self.outcome)

    @cached_property
    @one_thread()
    def _found(self) -> list[Finding]:
        found = [*in_search(self.outcome.best, self.rival), *in_residuals(self.residuals)]
        if self.held_back:
            memory = self.outcome.best.state.noise.correlation or 0
            found += in_held_back(*self.held_back, memory)
        return found + list(in_response(self.residuals, self.two_stage))

    @property
    def findings(self) -> dict[str, str]:
        names = dict.fromkeys(one.name for one in self._found)
        return {k: " ".join(one.text for one in self._found if one.name == k) for k in names}

    @cached_property
    @one_thread()
    def covariance(self) -> Array:
        """Widened until each input's gain could account for the largest misfit that was found."""
        best, residuals = self.outcome.best, self.residuals
        matrix = covariance(best) * scarcity(best)
        misfit = max((one.size for one in self._found), default=0)
        if "correlated" in self.findings:  # the worst that an input's spectrum can make of it
            r = min(abs(residuals.correlation[0]), 0.95)
            matrix *= (1 + r) / (1 - r)
        if not residuals.acting:
            matrix *= 1 + len(residuals.x) * (misfit / Z / best.state.noise.std) ** 2
        for column, part in zip(residuals.acting, residuals.parts, strict=False):
            one, scaled = best.transfers[column], np.zeros(len(matrix))
            share = misfit / (part.std() + 1e-300) + unsettled(best)[column]
            scaled[one.place][: len(one.b)] = one.b * share / Z
            matrix += np.outer(scaled, scaled)
        apart = np.append(0 * best.theta if self.rival is None else self.rival - best.theta, 0)
        return np.asarray(matrix + np.outer(apart, apart) / 2)

    @property
    def timing(self) -> float:
        return timing(self.outcome)

    @cached_property
    @one_thread()
    def gain_stderr(self) -> Array:
        variances = choice_variance(self.outcome) * scarcity(self.outcome.best)
        for column, one in enumerate(self.outcome.best.transfers):
            if one.model:
                slope = np.repeat([1, -one.gain], [len(one.b), len(one.f) - 1]) / one.f.sum()
                variances[column] += abs(slope @ self.covariance[one.place, one.place] @ slope)
        return np.sqrt(variances)
