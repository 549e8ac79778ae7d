"""What is refused before any search: work past a limit, and inputs that cannot tell θ."""

import numpy as np

from delaylib.checks import InputError
from delaylib.multirate.grid import MAX_TABLE, Joined, refuse_size, refuse_table
from delaylib.multirate.models import FIR, Model
from delaylib.multirate.operators import SINGULAR, Curvature, SingularError, Weights
from delaylib.multirate.record import Record
from delaylib.multirate.steps import refuse_singular
from delaylib.plant import tuning
from delaylib.plant.search.asked import Asked
from delaylib.plant.search.starts import taken_whole

# Limits on what the user gives, far above real needs: samples, lags × inputs, and taps.
MOST_DELAYS, MOST_LAGS, MOST_SMOOTH = 1000, 10**6, 2000


def past_limits(records: tuple[Record, ...], asked: Asked) -> None:
    """Raise if what was given would take too much time or memory."""
    inputs, delays = records[0].inputs, (asked.max_delay or 0) + 1
    outputs, samples = (sum(len(getattr(one, name)) for one in records) for name in "yu")
    if delays - 1 > MOST_DELAYS:
        remedies = "put a fixed part in dead_time", "put a fixed part in --dead-time"
        raise InputError(f"is past the limit of {MOST_DELAYS:,}", *remedies, "max_delay")
    refuse_table(outputs, delays, pairs="autocorrelated" in asked.noise)
    if asked.model is None:
        return
    refuse_size("the model's lags", asked.model.reach * inputs, "shorten it", MOST_LAGS)
    blocks, size = asked.model.blocks(inputs), len(asked.model.start(inputs))
    smooth = sum(block.numerator for block in blocks if block and block.smooth)
    refuse_size("the smooth taps", smooth, "shorten them, or leave smooth out", MOST_SMOOTH)
    if not (blocks and taken_whole(asked.model, inputs)):
        cells = min(samples, outputs * delays) * size
        remedy = "lower the orders, or use part of the record"
        command = "lower --order or --denominator, or use part of the record"
        refuse_size("samples × parameters", cells, remedy, 2 * MAX_TABLE, command)


def poor_inputs(records: tuple[Record, ...], model: Model | None) -> None:
    """Raise if the inputs are constant, repeat each other or hold too few frequencies."""
    names = records[0].input_names
    u = np.concatenate([record.u.reshape(len(record.u), -1) for record in records])
    if np.isnan(u).any(axis=1).all():  # analysers may take turns
        u = Joined.of(records, 0).u.reshape(-1, len(names))
    u = u[~np.isnan(u).any(axis=1)] if any(record.gaps for record in records) else u
    if not len(u):
        raise ValueError("no row has a value for every input; leave out the input that is empty")
    # Three taps are the least that tell a response from a gain and a phase.
    blocks = (model or FIR(3)).blocks(len(names))
    if acting := [k for k, block in enumerate(blocks) if block]:
        names, u = tuple(names[k] for k in acting), u[:, acting]
    for name, column in zip(names, u.T, strict=True):
        if np.ptp(column) <= tuning.ROUNDING * abs(column[0]):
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
    values, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(u.T)))
    if values[0] < SINGULAR:
        twins = " and ".join(
            map(repr, np.compress(vectors[:, 0] ** 2 > tuning.LEAST_INFORMATION, names).tolist())
        )
        raise ValueError(
            f"inputs {twins} are identical or collinear, so their effects cannot be told apart; "
            "leave one out"
        )
    # A start from rest excites everything, but only for a moment, so it does not count.
    lags = min(3 if block.smooth else len(block.start(1)) for block in blocks if block)
    changes = np.diff(u, axis=0)  # which takes off the constant that the offset needs
    times = np.arange(lags, len(changes), max(1, len(u) // (2 * tuning.INPUT_ROWS)) | 1)
    steps = changes.any(axis=1).mean() <= tuning.MOVE_SHARE  # which hold every frequency
    if len(times) > 2 * lags * len(names) and not steps:
        slopes = FIR(lags, 0).bind(changes, times).jacobian(times)
        try:
            refuse_singular(Curvature(slopes, Weights(np.ones(len(times)))))
        except SingularError:
            raise InputError(
                f"the input does not excite {lags} parameters: it holds too few frequencies, as a "
                "sinusoid does, or one input is a delayed copy of another",
                "enrich it, or lower the order",
                command="enrich it, or lower --order",
            ) from None
