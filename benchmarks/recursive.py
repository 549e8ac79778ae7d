"""Speed and memory of the compiled recursions."""

import timeit
import tracemalloc

import numpy as np

from delaylib.recursive.estimators import stochastic_gradient
from delaylib.recursive.excitation import excitation

ROWS = 10_000_000


def run() -> list[dict[str, str | bool]]:
    """One row per target. Compilation is left out; a time is the best of three."""
    data = np.random.default_rng(0).standard_normal((ROWS, 2))
    excitation(data[:10])
    rate = ROWS / min(timeit.repeat(lambda: excitation(data), number=1, repeat=3))

    y, u = data.T
    stochastic_gradient(y[:10], u[:10], (3, 3, 2))
    tracemalloc.start()
    stochastic_gradient(y, u, (3, 3, 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    return [
        {
            "work": "excitation, 10⁷ two-dimensional rows",
            "measured": f"{rate / 1e6:.0f} million rows/s",
            "target": "at least 20 million rows/s",
            "met": rate >= 20e6,
        },
        {
            "work": "stochastic_gradient, 8 parameters, 10⁷ samples: memory beyond the data",
            "measured": f"{peak / 1e6:.2f} MB",
            "target": "under 100 MB",
            "met": peak < 100e6,
        },
    ]


if __name__ == "__main__":
    for row in run():
        print("{work}: {measured} (target: {target}; met: {met})".format(**row))
