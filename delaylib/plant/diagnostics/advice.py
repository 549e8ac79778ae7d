"""Whether what the user gave left room enough: one suggestion, from a fit with nothing given."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from delaylib.multirate.models import Model
from delaylib.multirate.per_input import PerInput
from delaylib.plant.diagnostics.patches import unpatched
from delaylib.plant.search.climb import climb
from delaylib.plant.search.explore import SAMPLE, Asked
from delaylib.plant.search.plan import Outcome, solve
from delaylib.plant.search.problem import Candidate

CLEARLY = 10.0  # the fall in BIC that is worth the user's trouble


class Suggestion(NamedTuple):
    """Arguments for `fit`."""

    model: Model
    max_delay: int


def advise(outcome: Outcome) -> tuple[Suggestion, str] | None:
    best, (model, max_delay, *_) = outcome.best, outcome.asked
    data, linear = best.problem.data, bool(best.transfers)
    if max_delay is None and not (model and linear):
        return None
    try:
        free = unpatched(solve(data, Asked(None if linear else model, None, None, None))).best
        shared = data.using(data.used & free.problem.data.used).sample(SAMPLE).used
        given, better = (_on(one, shared) for one in (best, free))
    except ValueError:  # too short a record to tell
        return None
    fall = 2 * (better.state.log_likelihood - given.state.log_likelihood)
    fall -= 2 * best.problem.penalty * max(better.freedom - given.freedom, 0)
    if fall < CLEARLY:
        return _without_idle(best, free) if model else None
    found, q = free.problem.model, free.problem.max_delay
    fault = _fault(best, free) if model else ""
    if model and not fault:
        found = best.problem.model.delayed(found.dead_time - best.problem.model.dead_time)
    if max_delay is not None and q > max_delay:
        text = f"max_delay={max_delay} is too small: try max_delay={q}"
        text = (
            f"{fault}: try {found}; and {text}, both at once" if fault else f"{text} with {found}"
        )
    elif fault:
        text = f"{fault}: try {found} with max_delay={q}"
    else:
        return None
    return Suggestion(found, q), f"{text} (BIC falls by {fall:.0f})."


def _without_idle(best: Candidate, free: Candidate) -> tuple[Suggestion, str] | None:
    pairs = zip(best.transfers, free.transfers, strict=True)
    idle = [len(own.f) > 1 and not theirs.model for own, theirs in pairs]
    kept = [None if drop else own.model for own, drop in zip(best.transfers, idle, strict=True)]
    if not (any(idle) and any(kept)):
        return None
    model, q = PerInput(*kept), best.problem.max_delay
    unseen = ", ".join(np.compress(idle, best.problem.data.names))
    text = f"The data cannot see the poles of {unseen}: try {model} with max_delay={q}."
    return Suggestion(model, q), text


def _on(one: Candidate, used: np.ndarray) -> Candidate:
    problem = replace(one.problem, data=one.problem.data.using(used))
    return climb(problem, problem.carry(one))


def _fault(given: Candidate, found: Candidate) -> str:
    pairs = [pair for pair in zip(given.transfers, found.transfers, strict=True) if pair[1].model]
    if not all(own.model for own, _ in pairs):
        return "The model leaves out an input that acts"
    if any(len(own.b) < len(theirs.b) or len(own.f) < len(theirs.f) for own, theirs in pairs):
        return "The model has too few taps or poles"
    if any(own.dead_time != theirs.dead_time for own, theirs in pairs):
        return "The response begins at another lag"
    return ""
