"""From data to the final estimate: explore, then conclude on every usable output."""

from dataclasses import replace
from typing import NamedTuple

from delaylib.multirate.delays import Independent
from delaylib.plant.regression.data import Data
from delaylib.plant.search.choose import Chooser
from delaylib.plant.search.climb import FINE, climb
from delaylib.plant.search.explore import (
    PROMISING,
    RANGES,
    Asked,
    highest,
    usable,
    with_model,
    without_model,
)
from delaylib.plant.search.problem import Candidate, Structure
from delaylib.plant.search.starts import SAME, maxima, swapped


class Outcome(NamedTuple):
    best: Candidate
    tried: dict[Structure, float]  # scores, less that of the choice
    rivals: list[Candidate]  # the choice, then other maxima of its structure on the same outputs
    chooser: Chooser
    asked: Asked


def solve(data: Data, asked: Asked) -> Outcome:
    widest = asked.max_delay
    if widest is None:
        widest = min(RANGES[-1], max(RANGES[0], data.length // 8))
    ranges = sorted({min(q, widest) for q in RANGES}) if asked.max_delay is None else [widest]
    chooser = Chooser(widest, asked.model.dead_time if asked.model else None, *asked[2:])
    best = (with_model if asked.model else without_model)(data, asked, chooser, ranges)
    return concluded(best, chooser, asked)


def concluded(best: Candidate, chooser: Chooser, asked: Asked) -> Outcome:
    """Bring in every usable output, look for rivals, and climb to the very top."""

    def moved(best: Candidate) -> Candidate:
        """On all the outputs that this structure can use."""
        data = usable(best.problem.data, best.terms, best.problem.max_delay, asked)
        problem = replace(best.problem, data=data)
        return best if data is best.problem.data else climb(problem, problem.carry(best))

    whole = moved(best)
    used, before = whole.problem.data.used, best.problem.data.used
    doubled = used.sum() > 2 * before.sum()
    if doubled or (before & ~used).any():
        beaten = _beaten(best, chooser) if doubled else []
        chooser = replace(chooser, tried={}, others=[])
        best = chooser.improve(whole, beaten)
    best, rivals = _with_rivals(best, chooser)
    if asked.model:
        best = chooser.as_asked(best, asked.max_delay)
    tried = {structure: score - best.score for structure, score in chooser.tried.items()}
    best = moved(best)
    return Outcome(climb(best.problem, best.state, FINE), tried, rivals, chooser, asked)


def _beaten(best: Candidate, chooser: Chooser) -> list[Structure]:
    """The blocks and delay ranges that lost so clearly that more outputs cannot save them."""
    far = [one for one, score in chooser.tried.items() if score < best.score - 2 * PROMISING]
    laws = best.structure.delays, best.structure.noise
    return [one for one in far if one.max_delay and (one.delays, one.noise) == laws]


def _with_rivals(best: Candidate, chooser: Chooser) -> tuple[Candidate, list[Candidate]]:
    """The highest maximum of the final structure, and the others that were met."""
    while True:
        problem, state = best.problem, best.state
        if not problem.max_delay or all(
            term.shape and term.coefficients <= 2 for term in best.terms
        ):
            return best, []
        rivals = [one for one in chooser.others if one.structure == best.structure]
        free = all(not (term.given or term.kernel or term.shape) for term in best.terms)
        if not rivals and (
            free or any(one.score > best.score - 3 * PROMISING for one in chooser.others)
        ):
            law = Independent if state.jitter.parameters else type(state.jitter)
            rivals = maxima(problem, law, state.noise)
        rivals += swapped(best)
        top = highest([best, *rivals])
        if top.score < best.score + SAME:
            return best, [best, *rivals]
        chooser.others += [best, *rivals]
        best = chooser.improve(top)
