"""How the default `fit` grows with ten times the outputs or the taps. Draws docs/scaling.png."""

from pathlib import Path

import numpy as np
import scipy.linalg

import delaylib as dl
from benchmarks.measure import peak_megabytes, row, timed
from delaylib import plotting
from delaylib.compendium.examples import EXAMPLE1, EXAMPLE3

OUTPUTS = (200, 2000, 20_000, 200_000)
TAPS = (10, 100, 1000)
TROUBLE = {
    "clean": {},
    "outliers": {"outlier_probability": 0.05},
    "bursts": {"stay_probability": 0.9},
    "drift": {"noise_correlation": 0.8},
}
TROUBLE["all three"] = {name: value for one in TROUBLE.values() for name, value in one.items()}
MODELS = {
    "FIR": (EXAMPLE1.model, EXAMPLE1.theta),
    "OutputError": (dl.OutputError(2, 1), (0.5, 0.3, -0.7)),
    "Nonlinear": (EXAMPLE3.model, EXAMPLE3.theta),
}


def cost(model, theta, outputs, trouble):
    """Seconds and megabytes. A wrong answer, however quick, is an error."""
    record = dl.simulate(model, theta, 4 * outputs, 4, 3, seed=7, **trouble).record
    megabytes = peak_megabytes(lambda: dl.fit(record, model, 3))
    seconds, fit = timed(lambda: dl.fit(record, model, 3), 3 if outputs < 20_000 else 1)
    assert np.linalg.norm(fit.theta - theta) < 0.15 * np.linalg.norm(theta), (
        model,
        outputs,
        trouble,
    )
    return seconds, megabytes


def growth(work, costs):
    costs = np.array(costs)
    time, memory = (costs[1:] / costs[:-1]).max(axis=0)
    text = ", ".join(
        f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}" for seconds in costs[:, 0]
    )
    text += f" s; at most {time:.1f} times the time and {memory:.1f} times the memory"
    return row(work, text, "≤ 13 times", max(time, memory) <= 13)


def taps(count):
    return np.random.default_rng(count).normal(size=count) / np.sqrt(count)


def saturated(count):
    """A nonlinear model with `count` taps."""

    def function(theta, u):
        return 2 * np.tanh(np.convolve(u, theta)[: len(u)] / 2)

    def jacobian(theta, u):
        return (1 - function(theta, u) ** 2 / 4)[:, None] * scipy.linalg.toeplitz(
            u, np.zeros(count)
        )

    return dl.Nonlinear(function, np.zeros(count), count, jacobian)


def other_models():
    for label, trouble in TROUBLE.items():
        costs = [cost(dl.OutputError(n, 1), [*taps(n), -0.7], 4000, trouble) for n in (3, 30)]
        yield growth(f"OutputError, {label}: 3 to 30 taps", costs)
    for label, trouble in TROUBLE.items():
        costs = [cost(saturated(n), taps(n), 4000, trouble) for n in (3, 30)]
        yield growth(f"Nonlinear, {label}: 3 to 30 taps", costs)


def run():
    for model, theta in MODELS.values():
        dl.fit(dl.simulate(model, theta, 800, 4, 3, **TROUBLE["all three"]).record, model, 3)
    with plotting.canvas(columns=2, sharey=True) as (figure, (left, right)):
        for (kind, (model, theta)), dashes in zip(MODELS.items(), ("-", "--", ":"), strict=True):
            for (label, trouble), colour in zip(TROUBLE.items(), plotting.COLOURS, strict=False):
                costs = [cost(model, theta, outputs, trouble) for outputs in OUTPUTS]
                left.loglog(OUTPUTS, [seconds for seconds, _ in costs], dashes, color=colour)
                yield growth(f"{kind}, {label}: 200 to 200,000 outputs", costs)
            left.plot([], [], dashes, color=plotting.GREY, label=kind)
        for label, trouble in TROUBLE.items():
            costs = [cost(dl.FIR(count), taps(count), 20_000, trouble) for count in TAPS]
            right.loglog(TAPS, [seconds for seconds, _ in costs], "o-", label=label)
            yield growth(f"FIR, {label}: 10 to 1,000 taps", costs)
        left.set(xlabel="outputs", ylabel="seconds", title="Few parameters")
        right.set(xlabel="taps", title="FIR, 20,000 outputs")
        left.legend()
        right.legend(loc="lower right")
        figure.savefig(
            Path(__file__).parents[1] / "docs" / "scaling.png", metadata={"Software": None}
        )
    yield from other_models()
