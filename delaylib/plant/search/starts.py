"""The table of starts: the terms and delay ranges from which the search sets out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from delaylib.checks import InputError
from delaylib.multirate.models import Model
from delaylib.multirate.noise import Noise
from delaylib.plant import tuning
from delaylib.plant.regression.backfit import (
    Selection,
    backfit,
    from_nothing,
    ignoring_jitter,
    judging_extremes,
)
from delaylib.plant.regression.blocks import Block, Terms, Whole
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.kernel import Kernel
from delaylib.plant.regression.least_squares import lowest
from delaylib.plant.regression.proposals import ALL, PARAMETRIC
from delaylib.plant.search.asked import Asked


class Proposal(NamedTuple):
    """What the regression found with the jitter ignored, or what the user gave."""

    data: Data
    terms: Terms
    noise: Noise
    selection: Selection | None = None  # None if the model was given


def _given(found: Proposal, max_delay: int) -> Terms:
    return found.terms


def _simplest(found: Proposal, families: int, max_delay: int) -> tuple[Block, ...]:
    """Each acting input's best block from so many families, with the delays centred on it."""
    assert found.selection
    trials = (
        found.selection.proposals[one.column] for one in found.terms if isinstance(one, Block)
    )
    plain = ([trial for trial in own[:families] if not trial.blocks[0].kernel] for own in trials)
    return tuple(lowest(own).blocks[0].delayed(-(max_delay // 2)) for own in plain)


def _parametric(found: Proposal, max_delay: int) -> tuple[Block, ...]:
    return _simplest(found, len(PARAMETRIC), max_delay)


def _lags(found: Proposal, max_delay: int) -> tuple[Block, ...]:
    """Further poles and taps may only imitate the jitter."""
    return _simplest(found, 1, max_delay)


def _decaying(column: int, dead_time: int, duration: float, max_delay: int) -> Block:
    decay = max(duration - max_delay / 4, tuning.LOOSE_DECAY)
    block = Block(column, dead_time, math.ceil(tuning.SETTLING * decay), kernel=Kernel(decay))
    return block.delayed(-int(math.log2(max_delay + 1)))


def _loose(found: Proposal, max_delay: int) -> tuple[Block, ...]:
    """Jitter blurs a quick response beyond recognition, so give it free, decaying taps."""
    return tuple(
        _decaying(block.column, block.dead_time, block.duration, max_delay)
        if block.duration < tuning.QUICK + max_delay / 2
        else block.delayed(-(max_delay // 2))
        for block in _parametric(found, 0)
    )


def _prompt(found: Proposal, max_delay: int) -> tuple[Block, ...]:
    """Such taps from lag 0, also on the idle inputs if together they explain more than chance."""
    assert found.selection
    acting, data = _parametric(found, 0), found.data.using(found.selection.regression.data.used)
    idle = sorted(set(range(len(data.level))) - {block.column for block in acting})
    # Inputs that jitter hides one by one may show together, and in more of the outputs.
    data = data.knowing((k, 0, tuning.QUICK) for k in idle).sample(4 * tuning.SEARCH_OUTPUTS)
    rest = replace(ignoring_jitter(data), std=found.noise.std).beside(acting, -1)
    if 0 < (taps := tuning.QUICK * len(idle)) < rest.count:
        gram, overlap = rest.normal(
            np.vstack([rest.columns(Block(k, 0, tuning.QUICK)) for k in idle])
        )
        chi_square = overlap @ rest.solve(gram, overlap)[1]
        idle *= bool(chi_square > taps + tuning.TRY_Z * math.sqrt(2 * taps))
    durations = dict.fromkeys(idle[: rest.count * (taps < rest.count)], 0)
    durations |= {block.column: tuning.QUICK // 2 for block in acting}
    return tuple(_decaying(k, 0, durations[k], max_delay) for k in sorted(durations))


class Start(NamedTuple):
    """It is tried only while the best fit so far leaves more than `unexplained` of the output."""

    terms: Callable[[Proposal, int], Terms]
    max_delay: int
    unexplained: float


NARROW, MEDIUM, WIDE = tuning.DELAY_RANGES
WITH_A_MODEL = (
    Start(_given, NARROW, 0),
    Start(_given, MEDIUM, tuning.CLOSE_FIT),
    Start(_given, WIDE, tuning.CLOSE_FIT),
)
WITHOUT_A_MODEL = (
    Start(_given, 0, 0),
    Start(_lags, NARROW, 0),
    Start(_parametric, NARROW, 0),
    Start(_loose, NARROW, tuning.CLOSE_FIT),
    Start(_prompt, NARROW, tuning.POOR_FIT),
    Start(_lags, MEDIUM, tuning.POOR_FIT),
    Start(_loose, MEDIUM, tuning.POOR_FIT),
    Start(_lags, WIDE, tuning.POOR_FIT),
    Start(_loose, WIDE, tuning.POOR_FIT),
)


def starts(asked: Asked, data: Data) -> Iterator[Start]:
    """The table, with the delay ranges that the user allows."""
    widest = asked.widest(data)
    for start in WITH_A_MODEL if asked.model else WITHOUT_A_MODEL[: None if widest else 1]:
        if start.max_delay:
            yield start._replace(max_delay=asked.max_delay or min(start.max_delay, widest))
        elif asked.delays == "auto" or not widest:
            yield start


def taken_whole(model: Model, inputs: int) -> bool:
    """Whether it is nonlinear or one plain FIR, and so needs no blocks."""
    blocks = model.blocks(inputs)
    return all(one and one == model and not (one.denominator or one.smooth) for one in blocks)


def given_model(data: Data, asked: Asked) -> Proposal:
    """The user's model as terms, with a first estimate of any poles."""
    assert asked.model
    inputs, theta = len(data.level), asked.model.start(len(data.level))
    blocks = tuple(Block.of(k, one) for k, one in enumerate(asked.model.blocks(inputs)) if one)
    terms: Terms = (Whole(asked.model, theta),) if taken_whole(asked.model, inputs) else blocks
    data = asked.usable(data, terms, asked.widest(data))
    free = 1 + sum(term.coefficients + term.poles for term in terms if not term.kernel)
    if (count := len(data.outputs.y)) < free + 2:
        raise InputError(
            f"there are too few outputs: {count} with a known input history, for {free} "
            "parameters and σ",
            "lower the order or max_delay, or use a longer record",
            command="lower --order or --max-delay, or use a longer record",
        )
    data = data.sample(max(2 * tuning.SEARCH_OUTPUTS, tuning.OUTPUTS_PER_PARAMETER * len(theta)))
    if any(block.poles for block in blocks):
        delay = (NARROW if asked.max_delay is None else asked.max_delay) // 2
        placed = judging_extremes(
            data, lambda one: backfit(ignoring_jitter(one, 0, delay), blocks, PARAMETRIC)
        )
        data, terms = placed.regression.data, placed.blocks
    return Proposal(data, terms, Noise(1.0))


def proposed_model(data: Data, asked: Asked) -> Proposal:
    """The regression's blocks, on the outputs that they and the first delay range can use."""
    data = data.knowing((column, 0, 0) for column in range(len(data.level)))
    if len(data.times) < tuning.FEWEST_OUTPUTS:
        raise ValueError(f"there are too few outputs to choose a model from: {len(data.times)}")
    found = judging_extremes(data.sample(), from_nothing)
    # Jitter can hide a response from the regression, so the likeliest block gets its chance.
    blocks = found.blocks or lowest(map(lowest, found.proposals.values())).blocks
    data = asked.usable(found.regression.data, blocks, 0).sample()
    regression = ignoring_jitter(data, found.regression.correlation)
    found = backfit(replace(regression, std=found.regression.std), blocks, ALL)
    regression, blocks = found.regression, found.blocks or blocks
    # An EM run has no trend, and lets AR(1) noise stand in for one.
    correlation = max(regression.correlation, tuning.DRIFT_AR * regression.data.trend)
    noise = Noise(regression.std / math.sqrt(1 - correlation**2), None, correlation or None)
    proposal = Proposal(regression.data, blocks, noise, found)
    data = asked.usable(regression.data, (*blocks, *_parametric(proposal, 0)), NARROW, NARROW)
    return proposal._replace(data=data.sample())
