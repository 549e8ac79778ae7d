"""Backfitting: give each input in turn its best block, with the others projected out."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.least_squares import Regression, Trial, by_score, lowest, z_score
from delaylib.plant.regression.proposals import LAG, PARAMETRIC, Family, best_lag, propose


class Selection(NamedTuple):
    """The blocks that won, in the order of their inputs, and the noise that they leave."""

    score: float
    blocks: tuple[Block, ...]
    regression: Regression
    proposals: dict[int, list[Trial]]  # for each input, the best block of each family


def ignoring_jitter(data: Data, correlation: float = 0.0, delay: int = 0) -> Regression:
    """With every output at the same delay, and the extreme ones left out."""
    return Regression(data, data.times - delay, 1.0 - data.suspect, correlation, data.spread)


def visit(
    regression: Regression,
    blocks: tuple[Block, ...],
    families: tuple[Family, ...],
    order: Iterable[int] = (),
) -> Selection:
    """Choose each input's block once, then optimise all the poles together."""
    chosen, proposals = {block.column: block for block in blocks}, {}
    # The poles of the other inputs give way too, or similar inputs would take many sweeps.
    held = dict(
        zip(
            chosen,
            map(regression.linearised, blocks, regression.fit(*blocks).weights, strict=True),
            strict=True,
        )
    )
    given = any(block.given for block in blocks)
    for column in order or (list(chosen) if given else range(len(regression.data.level))):
        held.pop(column, None)
        rest = regression.holding(held.values())
        trials = propose(rest, column, chosen.pop(column, None), families)
        if len(trials) > 1 and _fits_the_drift(regression, chosen, trials):
            trials.pop()
        proposals[column], best = trials, lowest(trials)
        if given or best.score < rest.score():
            chosen[column], held[column] = (
                best.blocks[0],
                rest.linearised(best.blocks[0], best.weights[0]),
            )
            regression = replace(regression, std=math.sqrt(best.variance))
    best = regression.optimise(regression.fit(*map(chosen.__getitem__, sorted(chosen))))
    return Selection(best.score, best.blocks, regression, proposals)


def sweep(
    start: Regression,
    blocks: tuple[Block, ...],
    families: tuple[Family, ...],
    order: Iterable[int] = (),
) -> Selection:
    """Visit each input, and then learn the noise."""
    _, blocks, regression, proposals = visit(start, blocks, families, order)
    regression = _learn_noise(regression, blocks)
    final = regression.fit(*blocks)
    return Selection(final.score, blocks, replace(regression, std=final.variance**0.5), proposals)


def _fits_the_drift(regression: Regression, others: dict[int, Block], trials: list[Trial]) -> bool:
    """Whether the last trial has smooth taps that do not simulate the end of the record better.

    Many taps can imitate a drift, which an AR(1) process describes only roughly.
    """
    if not (regression.correlation and trials[-1].blocks[0].kernel):
        return False
    late = np.arange(len(regression.rows)) >= (1 - tuning.HELD_BACK) * len(regression.rows)
    early, misses = replace(regression, weights=regression.weights * ~late), []
    for trial in (trials[-1], lowest(trials[:-1])):
        errors = early.errors(*others.values(), *trial.blocks)
        errors -= np.average(errors, weights=early.weights**2)
        misses.append(np.linalg.norm(errors * regression.weights * late))
    return bool(misses[0] > tuning.SMOOTH_ERROR * misses[1])


def _learn_noise(regression: Regression, blocks: tuple[Block, ...]) -> Regression:
    """Choose in turn the AR(1) coefficient, the size of the unknown states, and any trend."""

    def best(options: Iterable[Regression]) -> Regression:
        return min(options, key=lambda option: option.fit(*blocks).score)

    one, data = best(replace(regression, correlation=r) for r in tuning.AR_GRID), regression.data
    one = best(replace(one, data=replace(data, state_scale=s)) for s in tuning.STATE_SCALES)
    return best([one, replace(one, data=replace(one.data, trend=False))]) if data.trend else one


def backfit(
    regression: Regression, blocks: tuple[Block, ...], families: tuple[Family, ...]
) -> Selection:
    """Sweep until the score has all but stopped falling."""
    score = math.inf
    for _ in range(tuning.MAX_SWEEPS):
        selection = sweep(regression, blocks, families)
        if selection.score > score - tuning.STRONG_EVIDENCE:
            break
        score, blocks, regression, _ = selection
    return selection


def from_nothing(data: Data) -> Selection:
    """Backfit from white noise, and also from a drift if a slow block may be imitating one."""

    def start(correlation: float) -> Selection:
        regression = ignoring_jitter(replace(data, trend=not data.step_test), correlation)
        alone = [regression.fit(best_lag(regression, k)).score for k in range(len(data.level))]
        first = sweep(regression, (), (LAG,), order=np.argsort(alone).tolist())
        return backfit(replace(regression, std=first.regression.std), first.blocks, PARAMETRIC)

    white = start(0.0)
    slowest = max((block.slowest for block in white.blocks), default=0)
    if white.regression.correlation or tuning.SETTLING * slowest > tuning.DRIFT_SHARE * data.length:
        return min(white, start(tuning.DRIFT_AR), key=by_score)
    return white


def judging_extremes(data: Data, select: Callable[[Data], Selection]) -> Selection:
    """Extreme outputs are outliers, unless the inputs explain them, as they do after a pulse."""
    if data.suspect.any():
        found, y = select(replace(data, extreme=np.zeros_like(data.extreme))), data.outputs.y
        errors = found.regression.errors(*found.blocks)
        errors, away = ((one - np.median(one))[data.suspect] for one in (errors, y))
        # Under wide jitter a fit can only lean their way, which still shows if they are many.
        leans = z_score((away - errors) * away) > tuning.EVIDENCE_Z
        if leans or np.median(errors / away) < tuning.EXTREME_LEFT:
            return found
    return select(data)
