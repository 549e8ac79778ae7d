"""The diagnostic figure of a fit."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from delaylib import plotting
from delaylib.checks import Array
from delaylib.multirate.models import respond
from delaylib.multirate.record import time_scale
from delaylib.plant.diagnostics.findings import Z
from delaylib.plant.display import plots
from delaylib.plant.replay import rms

if TYPE_CHECKING:
    from delaylib.plant.result import Fit


def _step_response(fit: Fit, column: int) -> tuple[Array, Array]:
    """The response per unit of one input, and its standard error."""
    u = np.concatenate([one.u for one in fit.records])
    level, size = np.nanmean(u, axis=0), np.nanstd(u.reshape(len(u), -1)[:, column])
    slowest = max((one.slowest for one in fit.transfers), default=0)
    length = fit.model.reach + 4 + min(5 * slowest, len(u))
    step = np.tile(np.atleast_1d(level), (int(length), 1))
    step[:, column] += size

    def response(theta: Array) -> Array:
        x = respond(fit.model, theta, step.reshape(-1, *u.shape[1:]), level, earlier=1)
        return np.asarray((x[1:] - x[0]) / size)

    x = response(fit.theta)
    if not fit._small:
        return x, 0 * x
    own = np.arange(len(fit.theta))[fit.transfers[column].place if fit.transfers else slice(None)]
    # Towards 0, since away from it a pole at the edge of stability would cross.
    nudges = -1e-9 * np.copysign(np.maximum(np.abs(fit.theta), fit.stderr), fit.theta)
    slopes = np.array([(response(fit.theta + h) - x) / h.sum() for h in np.diag(nudges)[own]])
    variance = np.einsum("kt,kt->t", slopes, fit.covariance[np.ix_(own, own)] @ slopes)
    return x, np.sqrt(variance.clip(0))


def draw(fit: Fit, axes: Any) -> None:
    """Fill six axes."""
    response, shares, delays, residuals, series, scatter = np.ravel(axes)
    record = fit.records[0]
    (tick, unit), output = time_scale(record), plots.literal(record.output_name)
    for column, name in enumerate(record.input_names):
        if fit.transfers and not fit.transfers[column].model:
            continue
        x, error = _step_response(fit, column)
        lags, marker = tick * np.arange(len(x)), "o" if len(x) < 30 else ""
        (line,) = response.plot(lags, x, marker=marker, label=plots.literal(name))
        plotting.band(response, lags, x - Z * error, x + Z * error, line.get_color())
    title = "Response to a unit step" + (", with its 95% band" if fit._small else "")
    response.set(title=title, xlabel=f"time ({unit})", ylabel=f"change in {output}")
    response.legend()

    p = fit.delay_probabilities
    shares.bar(tick * np.arange(len(p)), p, 0.8 * tick)
    shares.set(title="Delay probabilities", xlabel=f"delay ({unit})", ylabel="probability")
    shares.set_xticks(tick * np.arange(0, len(p), 1 + len(p) // 9))

    starts = np.cumsum([0] + [len(one.u) for one in fit.records])
    times = tick * np.concatenate(
        [one.times + at for one, at in zip(fit.records, starts, strict=False)]
    )
    used, clock = times[fit.used], f"time from the start ({unit})"
    shown = np.arange(0, len(used), 1 + len(used) // plots.MOST_POINTS)
    posterior = fit.posterior[fit.used][shown].T
    sureness = posterior.max(axis=0).clip(0, 1) ** 2
    delays.scatter(used[shown], tick * posterior.argmax(axis=0), 9, alpha=sureness, lw=0)
    delays.set(
        title="Most probable delays (paler: less sure)", xlabel=clock, ylabel=f"delay ({unit})"
    )
    delays.set_yticks(shares.get_xticks())

    numbers = np.flatnonzero(fit.used)[shown]
    errors, suspect = fit.residuals[numbers], np.isin(numbers, fit.outliers)
    residuals.plot(used[shown][~suspect], errors[~suspect], ".", markersize=3)
    edge = 1.1 * max(np.abs(errors[~suspect]).max(initial=0), 4 * fit.noise_std)
    if suspect.any():
        clipped = errors[suspect].clip(-edge, edge)
        residuals.plot(used[shown][suspect], clipped, "x", label="outliers (clipped)")
        residuals.margins(y=0.3)
        residuals.legend(loc="upper right", frameon=True)
    residuals.set(title="Residuals at the most probable delays", xlabel=clock, ylabel="residual")

    if isinstance(fit._check, str):
        series.text(0, 1, textwrap.fill(plots.literal(fit._check), 45), va="top")
        series.set_axis_off()
        scatter.set_axis_off()
        return
    numbers, y, predictions = fit._check
    missed = {name: f"{name} {rms(y - one):.3g}" for name, one in predictions.items()}
    beside = ", ".join(missed[name] for name in ("nowcast", "last value") if name in missed)
    title = f"Root mean square error: {missed['simulation']}\n{beside}".strip()
    plots.held_back(
        [series, scatter], numbers, y, predictions["simulation"], record.output_name, title
    )
