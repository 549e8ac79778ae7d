"""Whether what the user gave left room enough: one suggestion, from a fit with nothing given."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from delaylib.multirate.models import Model
from delaylib.multirate.per_input import PerInput
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block
from delaylib.plant.search.asked import Asked
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.moves import stay
from delaylib.plant.search.search import Outcome, search


class Suggestion(NamedTuple):
    """Arguments for `fit`."""

    model: Model
    max_delay: int


class Advice(NamedTuple):
    """A suggestion, and why."""

    suggestion: Suggestion
    fault: str  # of the model that was given, if any
    too_small: int | None = None  # the `max_delay` that was given, if it is at fault
    fall: float = 0.0  # in the score

    def text(self, command: bool = False) -> str:
        """In the words of Python, or of the command line."""
        model, max_delay = self.suggestion
        named, option = (_options(model), "--max-delay ") if command else (model, "max_delay=")
        text = f"{self.fault}: try {named} with {option}{max_delay}"
        if self.too_small is not None:
            text = f"{option}{self.too_small} is too small: try {option}{max_delay}"
            both = f"{self.fault}: try {named}; and {text}, both at once"
            text = both if self.fault else f"{text} with {named}"
        return f"{text} (−2 log evidence falls by {self.fall:.0f})." if self.fall else f"{text}."


def _options(model: Model) -> str:
    (block, *_) = (None,) if isinstance(model, PerInput) else model.blocks(1)
    if not block or block.smooth:  # no option describes these, but a fit without any found them
        return "the model chosen without --order"
    poles = f" --denominator {block.denominator}" if block.denominator else ""
    return f"--order {block.numerator}{poles} --dead-time {block.dead_time}"


def advise(outcome: Outcome) -> Advice | None:
    best, (model, max_delay, *_) = outcome.best, outcome.asked
    data, linear = best.problem.data, bool(best.transfers)
    if max_delay is None and not (model and linear):
        return None
    try:
        free = search(data, Asked(None if linear else model)).best
        shared = data.using(data.used & free.problem.data.used).sample().used
        fall = _score(best, shared) - _score(free, shared)
    except ValueError:  # too short a record to tell
        return None
    if fall < tuning.STRONG_EVIDENCE:
        return _without_idle(best, free) if model else None
    found, q = free.problem.model, free.problem.max_delay
    fault = _fault(best, free) if model else ""
    if model and not fault:
        found = best.problem.model.delayed(found.dead_time - best.problem.model.dead_time)
    too_small = max_delay if max_delay is not None and q > max_delay else None
    return (
        Advice(Suggestion(found, q), fault, too_small, fall)
        if fault or too_small is not None
        else None
    )


def _score(fit: Candidate, used: np.ndarray) -> float:
    """On these outputs, and with any given blocks under the priors of chosen ones."""
    terms, data = fit.terms, replace(fit.problem.data, jitter_expected=False)
    if fit.transfers:
        blocks = fit.blocks or [
            Block.of(k, one.model) for k, one in enumerate(fit.transfers) if one.model
        ]
        terms = tuple(replace(block, given=False) for block in blocks)
    return stay(fit)._replace(data=data.using(used), terms=terms).run().score


def _without_idle(best: Candidate, free: Candidate) -> Advice | None:
    pairs = zip(best.transfers, free.transfers, strict=True)
    idle = [len(own.f) > 1 and not theirs.model for own, theirs in pairs]
    kept = [None if drop else own.model for own, drop in zip(best.transfers, idle, strict=True)]
    if not (any(idle) and any(kept)):
        return None
    fault = (
        f"The data cannot see the poles of {', '.join(np.compress(idle, best.problem.data.names))}"
    )
    return Advice(Suggestion(PerInput(*kept), best.problem.max_delay), fault)


def _fault(given: Candidate, found: Candidate) -> str:
    pairs = [pair for pair in zip(given.transfers, found.transfers, strict=True) if pair[1].model]
    if not all(own.model for own, _ in pairs):
        return "The model leaves out an input that acts"
    if any(len(own.b) < len(theirs.b) or len(own.f) < len(theirs.f) for own, theirs in pairs):
        return "The model has too few taps or poles"
    if any(own.dead_time != theirs.dead_time for own, theirs in pairs):
        return "The response begins at another lag"
    return ""
