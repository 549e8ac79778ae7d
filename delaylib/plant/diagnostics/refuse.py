"""Records from which no θ can be learned, and why."""

from dataclasses import replace

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.grid import MAX_TABLE, refuse_size, refuse_table
from delaylib.multirate.models import FIR, Model
from delaylib.multirate.operators import SINGULAR, Curvature, SingularError, Weights
from delaylib.multirate.record import Record
from delaylib.multirate.steps import refuse_singular
from delaylib.plant.diagnostics.patches import by_chance
from delaylib.plant.regression.blocks import shape_of
from delaylib.plant.regression.data import RARELY
from delaylib.plant.regression.search import Search
from delaylib.plant.search import revisit
from delaylib.plant.search.explore import Asked, taken_whole
from delaylib.plant.search.plan import Outcome
from delaylib.plant.search.problem import Candidate

MOST_DELAYS, MOST_REACH, MOST_SMOOTH = 1000, 10**6, 2000  # of what the user gives
TIE = 2.0  # the data cannot choose between log-likelihoods that are this close
APART = 0.2  # rivals whose responses differ by more than this share are refused, not reported
SETTLING = 1 / 3  # of the record: the longest time constant that settles within it
RULED_OUT = 40.0  # in −2 log evidence


class AmbiguousError(ValueError):
    """Clearly different responses fit equally well; `thetas` holds two, where they are known."""

    thetas: tuple[Array, ...] = ()


def past_limits(records: tuple[Record, ...], asked: Asked) -> None:
    """Raise, before any search, if what was given would take too much time or memory."""
    inputs, delays = records[0].inputs, (asked.max_delay or 0) + 1
    outputs, samples = (sum(len(getattr(one, name)) for one in records) for name in "yu")
    refuse_size(
        "the delays up to max_delay", delays - 1, "put a fixed part in dead_time", MOST_DELAYS
    )
    refuse_table(outputs, delays, pairs=bool(asked.noise and asked.noise.correlation))
    if asked.model is None:
        return
    refuse_size("the model's lags", asked.model.reach * inputs, "shorten it", MOST_REACH)
    blocks, size = asked.model.blocks(inputs), len(asked.model.start(inputs))
    smooth = sum(block.numerator for block in blocks if block and block.smooth)
    refuse_size("the smooth taps", smooth, "shorten them, or leave smooth out", MOST_SMOOTH)
    if not (blocks and taken_whole(asked.model, inputs)):
        remedy = "lower the orders, or use part of the record"
        refuse_size(
            "samples × parameters", min(samples, outputs * delays) * size, remedy, 2 * MAX_TABLE
        )


def poor_inputs(records: tuple[Record, ...], model: Model | None) -> None:
    """Raise if the inputs are constant, repeat each other or hold too few frequencies."""
    names = records[0].input_names
    u = np.concatenate([record.u.reshape(len(record.u), -1) for record in records])
    u = u[~np.isnan(u).any(axis=1)] if any(record.gaps for record in records) else u
    if not len(u):
        raise ValueError("no row has a value for every input; leave out the input that is empty")
    # Three taps are the least that tell a response from a gain and a phase.
    blocks = (model or FIR(3)).blocks(len(names))
    if acting := [k for k, block in enumerate(blocks) if block]:
        names, u = tuple(names[k] for k in acting), u[:, acting]
    for name, column in zip(names, u.T, strict=True):
        if np.ptp(column) <= 1e-13 * abs(column[0]):
            raise ValueError(
                f"input {name!r} is constant, so its effect cannot be told from the offset; "
                "leave it out, or use a record in which it moves"
            )
    y = np.concatenate([record.y for record in records])
    if len(y) > 1 and not np.ptp(y):
        raise ValueError(
            f"output {records[0].output_name!r} is constant, so there is nothing to fit"
        )
    if not blocks:
        return
    if len(names) > 1:
        values, vectors = np.linalg.eigh(np.corrcoef(u.T))
        if values[0] < SINGULAR:
            twins = " and ".join(repr(names[k]) for k in np.flatnonzero(abs(vectors[:, 0]) > 1e-4))
            raise ValueError(
                f"inputs {twins} are identical or collinear, so their effects cannot be told "
                "apart; leave one out"
            )
    # A start from rest excites everything, but only for a moment, so it does not count.
    lags = min(3 if block.smooth else len(block.start(1)) for block in blocks if block)
    changes = np.diff(u, axis=0)  # which takes off the constant that the offset needs
    times = np.arange(lags, len(changes), max(1, len(u) // 50_000) | 1)
    if len(times) > 2 * lags * len(names) and changes.any(axis=1).mean() > RARELY:  # steps do
        slopes = FIR(lags, 0).bind(changes, times).jacobian(times)
        try:
            refuse_singular(Curvature(slopes, Weights(np.ones(len(times)))))
        except SingularError:
            raise ValueError(
                f"the input does not excite {lags} parameters: it holds too few frequencies, as a "
                "sinusoid does, or one input is a delayed copy of another; enrich it, or lower "
                "the order"
            ) from None


def _refuse_undetermined(best: Candidate) -> None:
    """Raise if Q is singular in a θ that has no prior."""
    curvature = best.curvature
    if not isinstance(curvature.jacobian, np.ndarray):
        refuse_singular(curvature)
    elif best.fitted + best.problem.own_offset < curvature.size:
        raise AmbiguousError(
            "different responses fit equally well, because the outputs never see some lags "
            "apart. This happens when the input is held between outputs, or the model has more "
            "parameters than the system; lower the order, or leave the model out"
        )


def _refuse_integrator(best: Candidate) -> None:
    """Raise if a response outlasts the record, and one that settled within it is ruled out."""
    data, blocks = best.problem.data, revisit.blocks_of(best)
    for column, block in blocks.items():
        if best.transfers[column].slowest < data.length or len(block.shape) > 2:
            continue
        poles, edge = np.roots(best.transfers[column].f), np.exp(-1 / (SETTLING * data.length))
        settling = replace(block, shape=shape_of(*poles / np.maximum(np.abs(poles) / edge, 1)))
        rest = Search(revisit.corrected(best), dict(blocks)).without(column)
        if rest.judge(settling).cost > rest.judge(block).cost + RULED_OUT:
            raise ValueError(
                f"the response to {data.names[column]!r} never settles within the record, as with "
                "a level or another integrator; fit its rate of change, or a longer record"
            )


def _refuse_chance(best: Candidate) -> None:
    if by_chance(best):
        raise ValueError(
            f"no response was found within {best.problem.data.horizon} samples: the inputs "
            "explain no more of the output than chance would; check the columns, or give the "
            "model with its dead time"
        )


def _close_rival(best: Candidate, *rivals: Candidate) -> Array | None:
    """The θ of another maximum that is about as likely, and further off than noise can explain.

    Raises if the tie is exact, or the two responses differ by more than a fifth.
    """
    state, outputs = best.state, len(best.problem.grid.y)
    memory = state.noise.correlation or 0
    variance = state.noise.std**2 * len(state.theta) / outputs * (1 + memory) / (1 - memory)
    close = None
    for rival in sorted(rivals, key=lambda candidate: candidate.score):
        if rival.score < best.score - TIE:
            continue
        ours, theirs = best.response, rival.response
        # The same response a sample later is no rival: the delays take up the difference.
        gaps = (ours - theirs, ours[1:] - theirs[:-1], ours[:-1] - theirs[1:])
        distance = min(np.mean(gap**2) for gap in gaps if gap.size)
        if distance < 10 * variance:
            continue
        close = rival.theta
        if abs(rival.score - best.score) < 0.01 or distance > APART**2 * ours.var():
            shown = [np.array2string(c.theta, 200, 3, threshold=8) for c in (best, rival)]
            error = AmbiguousError(
                f"different responses fit equally well, such as θ = {shown[0]} and {shown[1]}, "
                "so none is returned. This happens when the input is held for exactly the "
                "output period, or outputs are few; vary the input between outputs, or add data"
            )
            error.thetas = (best.theta, rival.theta)
            raise error
    return close


def _refuse_lockstep(candidate: Candidate) -> None:
    """Raise if the inputs change only in step with the outputs, and the delays are not given.

    Each delay then sees its own phase of the response, and free taps can take them in any order.
    """
    problem = candidate.problem
    x = candidate.response
    moved = (
        np.mean((x - x.mean(axis=0)) ** 2) > APART**2 / 4 * x.var()
    )  # or relabelling is harmless
    if not moved or all(term.coefficients == 1 for term in problem.terms):
        return
    for record in problem.data.joined.records:
        moves = np.abs(np.diff(record.u.reshape(len(record.u), -1), axis=0)) > 0
        gaps = np.append(np.diff(np.flatnonzero(moves.any(axis=1))), np.diff(record.times))
        if np.gcd.reduce(gaps) < 2:
            return
    if problem.model.blocks(len(problem.data.level)):
        raise AmbiguousError(
            "different responses fit equally well, because the input is held in step with the "
            "output period and the delays can be relabelled; vary the input between outputs, "
            "or give both the model and max_delay"
        )


def unsound(outcome: Outcome) -> Array | None:
    """Raise if the estimate must not be returned. Otherwise, the θ of any close rival."""
    best, (model, max_delay, *_) = outcome.best, outcome.asked
    if not (model or outcome.chooser.evident):
        _refuse_chance(best)
    if not model or max_delay is None:
        _refuse_lockstep(best)
    if best.problem.loop.precision is None:
        _refuse_undetermined(best)
    else:
        _refuse_integrator(best)
    return _close_rival(*outcome.rivals) if outcome.rivals and best.stop == "settled" else None
