"""The search: from each start, take moves for as long as they lower the score."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from delaylib.multirate.delays import Independent, Markov, Uniform
from delaylib.plant import tuning
from delaylib.plant.regression.backfit import visit
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.least_squares import by_score
from delaylib.plant.regression.penalties import parameter_penalty
from delaylib.plant.regression.proposals import ALL
from delaylib.plant.search import moves
from delaylib.plant.search.asked import NOISES, Asked
from delaylib.plant.search.candidate import Candidate, Structure
from delaylib.plant.search.em import run_em
from delaylib.plant.search.misfit import false_jitter, false_outliers, plain_to_see
from delaylib.plant.search.problem import Problem
from delaylib.plant.search.restarts import restarted
from delaylib.plant.search.starts import Proposal, given_model, proposed_model, starts


class Tried(NamedTuple):
    """What the memo keeps of a structure."""

    score: float
    origin: float  # the score of the fit that its EM run began from
    gains: list[float]
    onset: float  # how far its response leads a typical output, in samples


class Outcome(NamedTuple):
    """All that the diagnostics read."""

    best: Candidate  # on every output that it can use
    restarted: Candidate  # with its rivals, on the outputs that the search ended on
    tried: dict[Structure, Tried]  # on those outputs
    score: float  # of the choice, on those outputs
    excluded: frozenset[str]
    evident: bool  # whether a response showed even with the jitter ignored
    asked: Asked


def search(data: Data, asked: Asked) -> Outcome:
    """Choose whatever `asked` leaves open, and estimate it on every usable output."""
    data = replace(data, jitter_expected=bool(asked.max_delay))
    proposal, run = (given_model if asked.model else proposed_model)(data, asked), Search(asked)
    best = run.from_starts(proposal)
    whole = run.on_usable_outputs(best)
    # A few more outputs will not change the choice; many more, or the loss of some, may.
    if whole.outputs > 2 * best.outputs or (best.problem.data.used > whole.problem.data.used).any():
        best = run.improve(whole)
    top = run.with_restarts(run.without_false_features(best))
    chosen = run.as_given(top) if asked.model else top
    outputs = chosen.problem.data.used.tobytes()
    tried = {
        key[1]: one for key, one in run.memo.items() if key[0] == outputs and run.allows(key[1])
    }
    best = run.on_usable_outputs(chosen)
    if any(block.given and block.kernel for block in best.blocks):
        # Only now, since jitter would have passed for smoothness.
        best = (
            moves.stay(best)
            ._replace(terms=visit(best.at_likeliest_delays(), best.blocks, ALL).blocks)
            .run()
        )
    best = run_em(best.problem, best.state, tuning.FINAL_TOLERANCE)
    evident = not proposal.selection or bool(proposal.selection.blocks)
    return Outcome(best, top, tried, chosen.score, frozenset(run.excluded), evident, asked)


@dataclass
class Search:
    """The memo of what was tried, by outputs and structure, and the features that are excluded."""

    asked: Asked
    memo: dict[tuple[bytes, Structure], Tried] = field(default_factory=dict)
    excluded: set[str] = field(default_factory=set)  # "jitter" or "outliers"

    def from_starts(self, proposal: Proposal) -> Candidate:
        """The best fit that the table of starts leads to."""
        noise = NOISES.get(self.asked.noise, proposal.noise)
        if self.asked.noise == "auto" and proposal.data.suspect.any():
            noise = replace(noise, outliers=tuning.NEW_NOISE["outliers"])
        noise = replace(noise, std=min(noise.std, proposal.data.spread))
        jitter = Uniform if self.asked.delays == "uniform" else Independent
        best: Candidate | None = None
        begun = set()
        for terms, max_delay, unexplained in starts(self.asked, proposal.data):
            # Jitter that is not modelled looks like white noise, so it cannot hide in a drift.
            drifts = best and (best.state.noise.correlation or 0) > tuning.WHITE_AR
            if best and best.unexplained * (not drifts) < unexplained:
                continue
            if (key := (terms(proposal, max_delay), max_delay)) in begun:
                continue
            begun.add(key)
            if best and self.asked.noise == "auto":  # jitter hides a drift from the regression
                noise = replace(noise, correlation=best.state.noise.correlation)
            problem = Problem(proposal.data, *key)
            fit = self.note(run_em(problem, problem.begin_blind(noise, jitter)))
            # Moves will drop its spare delays, and may give it the noise that others have found.
            alike = min(one.score for key, one in self.memo.items() if key[1].noise == noise.name)
            if (
                fit.score
                > alike
                + tuning.PRUNING_MARGIN
                + parameter_penalty(max_delay, fit.outputs) * tuning.SPARE_DELAYS
            ):
                continue
            fit = restarted(fit)
            if self.asked.delays == "markov":
                fit = moves.stay(fit)._replace(jitter=Markov).run()
            fit = self.improve(fit, for_jitter=bool(best and not self.asked.model))
            best = min(best or fit, fit, key=by_score)
        assert best
        return best

    def improve(self, best: Candidate, for_jitter: bool = False) -> Candidate:
        """Take the first move that lowers the score, until there is none.

        A start that is made `for_jitter` ends once that is gone, since another has been there.
        """
        self.note(best)
        while best.problem.max_delay or not for_jitter:
            neighbours = (move for kind in moves.MOVES for move in kind(best, self.asked))
            fits = (self.note(m.run(best.score), best.score) for m in neighbours if self._is_new(m))
            better = next((one for one in fits if one.score < best.score - tuning.SAME_SCORE), None)
            if not better:
                break
            best = better
        return best

    def _is_new(self, move: moves.Move) -> bool:
        """Whether it is allowed, and untried or tried only from a much worse fit."""
        if not (move.terms and self.allows(structure := move.structure)):
            return False
        tried = self.memo.get((move.data.used.tobytes(), structure))
        return not tried or move.origin.score < tried.origin - tuning.PRUNING_MARGIN

    def allows(self, structure: Structure) -> bool:
        features = {*structure.noise.split("+"), "jitter" if structure.max_delay else ""}
        return not self.excluded & features

    def note(self, fit: Candidate, origin: float = math.inf) -> Candidate:
        """Put a fit in the memo, unless that has a better one of its structure."""
        key = fit.problem.data.used.tobytes(), fit.structure
        gains = [] if self.asked.model else [one.gain for one in fit.transfers]
        onset = fit.mean_delay - np.sum(fit.shares.cumsum() < tuning.TAIL)
        new = Tried(fit.score, min(origin, fit.score), gains, float(onset))
        old = self.memo.get(key, new)
        self.memo[key] = min(old, new)._replace(origin=min(old.origin, new.origin))
        return fit

    def on_usable_outputs(self, best: Candidate) -> Candidate:
        """The same structure, on all the outputs whose inputs it knows."""
        data = self.asked.usable(best.problem.data, best.terms, best.problem.max_delay)
        return best if data is best.problem.data else moves.stay(best)._replace(data=data).run()

    def without_false_features(self, best: Candidate) -> Candidate:
        """Exclude jitter or outliers that do not earn their place, and search on without them."""
        if self.asked.delays == "auto" and best.problem.max_delay and not plain_to_see(best):
            simpler = self.note(moves.without_jitter(best).run())
            if false_jitter(best, simpler):
                return self._exclude("jitter", simpler)
        gross = (best.problem.data.suspect & best.outliers).any()
        if self.asked.noise == "auto" and best.state.noise.outliers and not gross:
            simpler = self.note(moves.with_noise(best, outliers=None).run())
            if false_outliers(best, simpler):
                return self._exclude("outliers", simpler)
        return best

    def _exclude(self, feature: str, simpler: Candidate) -> Candidate:
        self.excluded.add(feature)
        # What lost to the excluded feature deserves another try.
        self.memo = {key: one for key, one in self.memo.items() if not self.allows(key[1])}
        return self.without_false_features(self.improve(simpler))

    def with_restarts(self, best: Candidate) -> Candidate:
        """Restart the final structure, and search on if that finds a better maximum."""
        while best.rivals is None:
            top = self.note(restarted(best))
            best = self.improve(top) if top.score < best.score - tuning.SAME_SCORE else top
        return best

    def as_given(self, best: Candidate) -> Candidate:
        """Go back to what the user gave, wherever the data cannot tell it from the choice."""
        model, max_delay, delays, _ = self.asked
        assert model
        limit = best.score + parameter_penalty(1, best.outputs)
        late = best.problem.model.dead_time - model.dead_time
        terms = tuple(term.delayed(-late) for term in best.terms)
        if late and best.transfers:
            trial = self.note(moves.stay(best)._replace(terms=terms).run(limit))
            best = trial if trial.score < limit else best
        if (
            delays == "auto"
            and max_delay
            and best.problem.max_delay < max_delay
            and not self.excluded
        ):
            # A smooth input hides jitter. Absence of evidence must not become a sharp posterior.
            problem = Problem(best.problem.data, terms, max_delay)
            start = problem.begin_blind(best.state.noise)
            if start.noise.std < tuning.FUTILE_NOISE * best.state.noise.std:
                trial = run_em(problem, start)
                if trial.score < best.score - tuning.TIE:  # it shows after all
                    return self.note(moves.stay(trial)._replace(jitter=Independent).run())
                self.note(trial)
                best = trial if trial.score < limit else best
        return best
