"""Speed and memory of the compiled recursions. Needs the `bench` extra, for padasip."""

import numpy as np
from padasip.filters import FilterNLMS

import delaylib as dl
from benchmarks.measure import peak_megabytes, row, timed

ROWS = 10_000_000
PEER_ROWS = 100_000  # padasip's cost per sample is constant, and it keeps every estimate
ORDERS = (3, 3, 2)


def run():
    """A time is the best of three, which leaves compilation out."""
    data = np.random.default_rng(0).standard_normal((ROWS, 2))
    rate = ROWS / timed(lambda: dl.excitation(data), 3)[0]
    yield row(
        "excitation, 10⁷ two-dimensional rows",
        f"{rate / 1e6:.0f} million rows/s",
        "at least 20 million rows/s",
        rate >= 20e6,
    )

    u, w = data.T.copy()
    system = dl.ARMAX(A=[-0.5, 0.2, -0.1], B=[1, 0.5, 0.25], C=[0.3, 0.1])
    seconds, y = timed(lambda: system.simulate(u, w), 3)
    yield row("ARMAX.simulate, 8 parameters", f"{seconds / ROWS * 1e9:.0f} ns/sample")

    # The peer is handed its regressors; ours are built inside the timed call.
    phi = dl.regressors(y[:PEER_ROWS], u[:PEER_ROWS], w[:PEER_ROWS], ORDERS)
    wanted = y[1 : PEER_ROWS + 1, 0]
    peer = timed(lambda: FilterNLMS(8, w="zeros").run(wanted, phi), 3)[0] / PEER_ROWS
    ours = timed(lambda: dl.stochastic_gradient(y, u, ORDERS), 3)[0] / ROWS
    yield row(
        "stochastic_gradient against padasip's NLMS, 8 parameters",
        f"{ours * 1e9:.0f} against {peer * 1e9:,.0f} ns/sample: {peer / ours:.0f} times as fast",
        "at least 100 times",
        peer >= 100 * ours,
    )
    seconds = timed(lambda: dl.least_squares(y, u, ORDERS), 3)[0]
    yield row("least_squares, 8 parameters", f"{seconds / ROWS * 1e9:.0f} ns/sample")

    for estimator in dl.stochastic_gradient, dl.least_squares:
        peak = peak_megabytes(lambda estimator=estimator: estimator(y, u, ORDERS))
        work = f"{estimator.__name__}, 8 parameters, 10⁷ samples: memory beyond the data"
        yield row(work, f"{peak:.2f} MB", "under 100 MB", peak < 100)
