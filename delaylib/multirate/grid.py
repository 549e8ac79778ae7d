"""Where on the fast grid each output may have been taken."""

from dataclasses import dataclass

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.record import Record

MAX_TABLE = 50_000_000


@dataclass(frozen=True)
class Grid:
    """A record laid out for the loop. Tables are (delays, outputs), for quick sums over delays."""

    u: Array  # the inputs, after a lead of zeros
    rows: Array  # the positions in u that some output may have seen, ascending
    index: Array  # rows[index[j, i]] is the position of output i if it was j samples late
    y: Array  # the outputs whose history is known
    used: Array  # which of the record's outputs those are

    def scatter(self, table: Array) -> Array:
        """Add up a (delays, outputs) table by row of the fast grid."""
        return np.bincount(self.index.ravel(), table.ravel(), len(self.rows))


def lay_out(record: Record, memory: int, max_delay: int) -> Grid:
    """Keep the outputs whose last `memory + max_delay` inputs are known."""
    lead = memory + max_delay
    if max(len(record.y) * (max_delay + 1), lead) > MAX_TABLE:
        raise ValueError(
            f"{len(record.y):,} outputs with max_delay={max_delay:,} and a memory of {memory:,} "
            f"pass the limit of {MAX_TABLE:,} output–delay pairs or lags; lower max_delay or order"
        )
    used = record.at_rest | (record.times >= lead)
    if not used.any():
        raise ValueError(
            f"no output has the {lead} earlier inputs that the model and max_delay reach back to; "
            "shorten them, or pass at_rest=True if the inputs were zero before the record"
        )
    u = np.concatenate([np.zeros((lead, *record.u.shape[1:])), record.u])
    positions = record.times[used] + lead - np.arange(max_delay + 1)[:, None]
    seen = np.zeros(len(u), dtype=bool)
    seen[positions] = True
    return Grid(u, np.flatnonzero(seen), (np.cumsum(seen) - 1)[positions], record.y[used], used)
