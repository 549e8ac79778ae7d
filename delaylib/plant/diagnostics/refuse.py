"""Estimates that must not be returned, and why."""

from dataclasses import replace

import numpy as np

from delaylib.checks import Array, InputError
from delaylib.multirate.steps import refuse_singular
from delaylib.plant import tuning
from delaylib.plant.diagnostics.findings import briefly
from delaylib.plant.regression.blocks import reflections_of
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.misfit import by_chance
from delaylib.plant.search.search import Outcome


class AmbiguousError(InputError):
    """The `ValueError` for a record that clearly different responses fit equally well.

    Attributes
    ----------
    thetas : tuple of ndarray
        The θ of two such responses, where they are known; otherwise empty.

    Examples
    --------
    An input that is held for exactly the output period lets the delays be relabelled.

    >>> import numpy as np
    >>> import delaylib as dl
    >>> u = np.random.default_rng(0).normal(size=200).repeat(4)
    >>> try:
    ...     dl.fit(dl.EXAMPLE1.simulate(0, u=u).record, dl.FIR(6), 3)
    ... except dl.AmbiguousError as error:
    ...     print(len(error.thetas))
    2
    """

    thetas: tuple[Array, ...] = ()


def unsound(outcome: Outcome) -> Array | None:
    """Raise if the estimate must not be returned. Otherwise, the θ of any close rival."""
    best, (model, max_delay, *_) = outcome.best, outcome.asked
    if not outcome.evident and by_chance(best):
        raise InputError(
            f"no response was found within {best.problem.data.horizon} samples: the inputs "
            "explain no more of the output than chance would",
            "check the columns, or give the model with its dead time",
            command="check the columns, or give --order and --dead-time",
        )
    if not model or max_delay is None:
        _refuse_lockstep(best)
    if best.problem.loop.precision is None:
        _refuse_undetermined(best)
    else:
        _refuse_integrator(best)
    return _close_rival(outcome.restarted) if best.stop == "converged" else None


def _refuse_undetermined(best: Candidate) -> None:
    """Raise if Q is singular in a θ that has no prior."""
    curvature = best.problem.loop.linearise(best.state)[1]
    if not isinstance(curvature.jacobian, np.ndarray):
        refuse_singular(curvature)
    elif best.degrees_of_freedom + best.problem.own_offset < curvature.size:
        raise AmbiguousError(
            "different responses fit equally well, because the outputs never see some lags "
            "apart. This happens when the input is held between outputs, or the model has more "
            "parameters than the system",
            "lower the order, or leave the model out",
            command="lower --order, or leave it out",
        )


def _refuse_integrator(best: Candidate) -> None:
    """Raise if a response outlasts the record, and one that settles within it is ruled out."""
    data = best.problem.data
    for block in best.blocks:
        if best.transfers[block.column].slowest < data.length or block.poles > 2:
            continue
        poles = np.roots(best.transfers[block.column].f)
        poles /= np.maximum(np.abs(poles) * np.exp(1 / (tuning.VISIBLE_SHARE * data.length)), 1)
        rest = best.at_likeliest_delays().beside(best.blocks, block.column)
        settling = rest.fit(replace(block, reflections=reflections_of(*poles)))
        if settling.score > rest.fit(block).score + tuning.INTEGRATOR_MARGIN:
            raise ValueError(
                f"the response to {data.names[block.column]!r} never settles within the record, as "
                "with a level or another integrator; fit its rate of change, or a longer record"
            )


def _close_rival(best: Candidate) -> Array | None:
    """The θ of another maximum that is about as likely, and further off than noise can explain.

    Raises if the tie is exact, or the two responses differ by too much.
    """
    state, r, close = best.state, best.state.noise.correlation or 0, None
    variance = state.noise.std**2 * len(state.theta) / best.outputs * (1 + r) / (1 - r)
    for rival in sorted(best.rivals or (), key=lambda one: -one.score):
        if rival.score > best.score + tuning.TIE:
            continue
        ours, theirs = best.response, rival.response
        # The same response a sample later is no rival: the delays take up the difference.
        gaps = (ours - theirs, ours[1:] - theirs[:-1], ours[:-1] - theirs[1:])
        if (distance := min(np.mean(gap**2) for gap in gaps)) < tuning.DISTINCT * variance:
            continue
        close = rival.theta
        exact = abs(rival.score - best.score) < tuning.EXACT_TIE
        if exact or distance > tuning.AMBIGUOUS**2 * ours.var():
            error = AmbiguousError(
                f"different responses fit equally well, such as θ = {briefly(best.theta)} and "
                f"{briefly(close)}, so none is returned. This happens when the input is held for "
                "exactly the output period, or outputs are few",
                "vary the input between outputs, or add data",
            )
            error.thetas = (best.theta, close)
            raise error
    return close


def _refuse_lockstep(best: Candidate) -> None:
    """Raise if the inputs change only in step with the outputs, and the delays are not given.

    Each delay then sees its own phase of the response, and free taps can take them in any order.
    """
    x = best.response
    harmless = np.mean((x - x.mean(axis=0)) ** 2) <= (tuning.AMBIGUOUS / 2) ** 2 * x.var()
    if harmless or not best.transfers or all(term.coefficients == 1 for term in best.terms):
        return
    for record in best.problem.data.joined.records:
        moves = np.abs(np.diff(record.u.reshape(len(record.u), -1), axis=0)) > 0
        gaps = np.append(np.diff(np.flatnonzero(moves.any(axis=1))), np.diff(record.times))
        if np.gcd.reduce(gaps) < 2:
            return
    raise AmbiguousError(
        "different responses fit equally well, because the input is held in step with the "
        "output period and the delays can be relabelled",
        "vary the input between outputs, or give both the model and max_delay",
        command="vary the input between outputs, or give both --order and --max-delay",
    )
