"""A fit in plain words."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from delaylib.multirate.delays import STEPS, Markov
from delaylib.multirate.record import time_scale
from delaylib.plant.diagnostics.findings import REMEDIES
from delaylib.plant.replay import ENOUGH, rms

if TYPE_CHECKING:
    from delaylib.plant.result import Comparison, Fit
    from delaylib.plant.sensor.sensor import SoftSensor

MOST_LISTED = 40  # parameters
MISFIT = "tried, but that only absorbed misfit, or predicted the outputs no better"
UNWIDENED = {"feedback", "unconverged", "outliers"}  # findings that leave the intervals as they are
PROMPT = (
    "It acts within one sample. If a controller moves it (feedback), this gain may be the "
    "controller's."
)


def span(plant: SoftSensor, samples: float, digits: int = 6) -> str:
    size, unit = time_scale(plant.signals)
    length = float(f"{samples * size:.{digits}g}")
    return f"{length:g} {unit.removesuffix('s') if length == 1 and len(unit) > 1 else unit}"


def summarise_sensor(plant: SoftSensor) -> str:
    late = len(plant.jitter.probabilities) - 1
    delays = f"Outputs are late by a further 0 to {span(plant, late)}." if late else "No jitter."
    noise = f"The noise is {plant.noise_law}, with a standard deviation of {plant.noise_std:.3g}."
    return "\n".join(
        _laid_out(Warning=warnings_of(plant), Model=_model(plant), Delays=[delays], Noise=[noise])
    )


def summarise_fit(fit: Fit, command: bool = False) -> str:
    """With `command`, its remedies name the options of `delaylib fit`."""
    return "\n".join(paragraphs_of(fit, command))


def paragraphs_of(fit: Fit, command: bool) -> Iterator[str]:
    return _laid_out(
        Warning=warnings_of(fit, command),
        Data=_data(fit),
        Model=_model(fit, chosen=not fit.asked.model),
        Delays=_delays(fit),
        Noise=_noise(fit),
        Check=_check(fit),
        Compared=_compared(fit),
    )


def _laid_out(**sections: Iterable[str]) -> Iterator[str]:
    for title, paragraphs in sections.items():
        for k, text in enumerate(paragraphs):
            lines = textwrap.wrap(text, 88)
            yield f"{'' if k else title:10}" + f"\n{'':10}".join(lines)


def may_be_feedback(plant: SoftSensor, k: int) -> bool:
    """Whether input k acts at lag 0 with no set points given. A saved model has forgotten them."""
    return bool(plant.dead_times[k] == 0 and not getattr(plant, "_setpoints", None))


def warnings_of(plant: SoftSensor, command: bool = False) -> Iterator[str]:
    for name, text in plant.findings.items():
        python, option = REMEDIES.get(name, ("", ""))
        yield text.replace(python, option) if command else text
    if set(plant.findings) - UNWIDENED:
        yield "The intervals are widened to allow for this."
    if plant._advice:
        yield plant._advice.text(command)


def _data(fit: Fit) -> Iterator[str]:
    record, left_out = fit.records[0], int(np.sum(~fit.used))
    every = "" if record.time_unit == "samples" else f", sampled every {span(fit, 1)}"
    yield (
        f"{record.output_name} from {', '.join(record.input_names)}{every}. "
        f"{fit.used.sum():,} of {len(fit.used):,} outputs were used."
    )
    if left_out:
        yield f"{left_out:,} left out: their input history reaches before the start or into a gap."
    yield from dict.fromkeys(note for one in fit.records for note in one.notes)


def _model(fit: SoftSensor, chosen: bool = False) -> Iterator[str]:
    labels = [] if fit.transfers else [f"theta[{k}]" for k in range(len(fit.theta))]
    for k, (name, one) in enumerate(zip(fit.signals.input_names, fit.transfers, strict=False)):
        error = f" ± {fit.gain_stderr[k]:.2g}" if fit._small else ""
        if one.model is None:
            yield f"{name}: no effect that can be seen (gain 0{error})."
            continue
        kind = "time constant" if len(one.f) > 1 else "mean lag"
        pace = f"{kind} {span(fit, one.time_constant, 3)}"
        gain = f"{one.gain:.4g}{error}{fit.signals.per(name)}"
        yield f"{name}: gain {gain}, dead time {span(fit, one.dead_time)}, {pace}."
        if may_be_feedback(fit, k):
            yield PROMPT
        labels += [f"{name}, b at {span(fit, one.dead_time + j)}" for j in range(len(one.b))]
        labels += [f"{name}, f{j}" for j in range(1, len(one.f))]
    if fit.transfers:
        yield "Dead time is the first lag that acts: the zero-order-hold one, plus a sample."
    yield f"{fit.model}{', chosen from the data' * chosen}."
    yield f"The offset is {fit.offset:.5g}."
    if len(labels) <= MOST_LISTED:
        width = max(map(len, labels))
        for label, value, stderr in zip(labels, fit.theta, fit.stderr, strict=True):
            yield f"  {label:{width}}  {value:10.4g} ± {stderr:.2g}"
    if fit._small:
        yield "± is one standard error, and allows for the unknown delays."
    else:
        yield "With so many parameters, `stderr` waits until asked, and the order is not checked."


def _evidence(fit: Fit, has: Callable[[Comparison], bool], chosen: bool, fixed: bool) -> str:
    """How much worse the best candidate is that decides this question the other way."""
    if fixed:
        return "as asked"
    # A distribution that was tried only with another model says nothing about this one.
    tried = [one for one in fit.comparisons if chosen or one.model == fit.model]
    others = [one.bic for one in tried if has(one) != chosen]
    if not others:
        return "a score test found no sign"
    lead = min(others)
    way = "lower" if lead < 0 else "higher"
    return f"−2 log evidence is {abs(lead):.0f} {way} {'without' if chosen else 'with'}"


def _delays(fit: Fit) -> Iterator[str]:
    fixed, jitter = fit.asked.delays != "auto", fit.jitter
    why = _evidence(fit, lambda one: one.max_delay > 0, fit.delay_law != "none", fixed)
    if fit.delay_law == "none":
        why = MISFIT if "jitter" in fit.patches else why
        yield f"No jitter ({'as asked' if fit.asked.max_delay == 0 else why})."
        return
    p = np.trim_zeros(fit.delay_probabilities, "b")
    if fit.delay_law == "uniform" and not fixed:
        yield (
            "The data can neither show nor rule out jitter, so every delay up to "
            f"{span(fit, len(p) - 1)} is taken as equally likely."
        )
    else:
        yield f"Jitter: outputs are late by a further 0 to {span(fit, len(p) - 1)} ({why})."
        shares = (f"{span(fit, int(j))}: {p[j]:.0%}" for j in np.flatnonzero(p >= 0.005))
        yield ", ".join(shares) + "."
        why = _evidence(fit, lambda one: one.delays == "markov", isinstance(jitter, Markov), fixed)
        if isinstance(jitter, Markov):
            stay, drain = jitter.weights[STEPS.index(0)], jitter.weights[: STEPS.index(0)].sum()
            yield (
                f"They come in bursts, as a Markov chain ({why}): a delay is kept with "
                f"probability {stay:.2f}, and drains with probability {drain:.2f}."
            )
        else:
            yield f"They are taken as independent, with no bursts ({why})."
    sure = fit.posterior[fit.used].max(axis=1).mean()
    yield f"Expect about {sure:.0%} of the single delays to be right."


def _noise(fit: Fit) -> Iterator[str]:
    def why(feature: str) -> str:
        chosen, fixed = feature in fit.noise_law, fit.asked.noise != "auto"
        if feature in fit.patches:
            return MISFIT
        return _evidence(fit, lambda one: feature in one.noise, chosen, fixed)

    yield f"Standard deviation {fit.noise_std:.3g}."
    text = f"Autocorrelated, {fit.noise_correlation:.2f} from one output to the next"
    text = text if fit.noise_correlation else "No autocorrelation"
    if fit.noise_correlation or "correlated" not in fit.findings:
        yield f"{text} ({why('autocorrelated')})."
    if "outliers" in fit.noise_law:
        listed = ", ".join(map(str, fit.outliers[:20])) + (", …" if len(fit.outliers) > 20 else "")
        yield (
            f"Outliers ({why('outliers')}): {len(fit.outliers)} suspect outputs count as missing. "
            f"Numbered from 0, they are: {listed or 'none'}."
        )
    else:
        yield f"No outliers ({why('outliers')})."


def _check(fit: Fit) -> Iterator[str]:
    if isinstance(fit._check, str):
        yield fit._check
    else:
        _, y, predictions = fit._check
        errors = {name: rms(y - one) for name, one in predictions.items()}
        missed, spread = errors["simulation"], y.std()
        share = "is no better than their mean"
        if missed < spread:
            share = f"explains {1 - (missed / spread) ** 2:.0%} of their variance"
        yield (
            f"A model was {'chosen and ' * (not fit.asked.model)}fitted on the first three "
            f"quarters alone. Its simulation misses {len(y):,} later outputs by {missed:.3g} (root "
            f"mean square), and {share}.{' With so few, this is rough.' * (len(y) < ENOUGH)}"
        )
        if "nowcast" in errors:
            now, last = errors["nowcast"], errors["last value"]
            yield f"Its nowcast misses them by {now:.3g}, and the last value by {last:.3g}."
    if not fit.findings:
        yield "The residuals show no misfit, no change of gain and no feedback."
    if fit.converged:
        yield f"Converged: {fit.reason}, at a log-likelihood of {fit.log_likelihood:.2f}."


def _compared(fit: Fit) -> Iterator[str]:
    if len(fit.comparisons) > 1:
        yield f"{len(fit.comparisons)} candidates, by −2 log evidence above the choice. The best:"
        for one in fit.comparisons[:5]:
            delays = f"{one.delays} 0–{one.max_delay}" if one.max_delay else "no jitter"
            yield f"{one.bic:z7.1f}  {one.model}, {delays}, {one.noise}"
        if fit.comparisons[0].bic < -0.5:
            yield "Where the lead is too small to be sure of, what you asked for is kept."
