"""How sure θ is, by the observed information; and what choosing the structure adds."""

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.loop import State
from delaylib.multirate.per_input import transfers
from delaylib.plant.regression.blocks import NUDGE, Whole
from delaylib.plant.regression.search import Search
from delaylib.plant.search import revisit
from delaylib.plant.search.climb import flatten, move_to
from delaylib.plant.search.plan import Outcome
from delaylib.plant.search.problem import Candidate, Problem
from delaylib.plant.search.solve import Variational, inverse_root

LEAST = 1e-8  # the share of the information that unknown delays are taken to leave
TEMPER = 10.0  # 2 would weigh structures by their evidence, but the plant need be none of them


def covariance(candidate: Candidate) -> Array:
    """Of the model's θ and, last, of the output's level when the inputs stand at theirs."""
    problem, state = candidate.problem, candidate.state
    loop, outputs = problem.loop, len(problem.grid.y)
    root, fitted = candidate.root, candidate.fitted
    if problem.max_delay or state.noise.outliers:
        root = root @ _stretch(candidate, root)
    elif not problem.terms[0].given:
        root = root @ _sandwich(candidate, root)
    if isinstance(problem.terms[0], Whole):
        root = np.roll(root, -1, axis=0)
    else:
        nudges = np.diag(np.where(problem.shapes, NUDGE, problem.data.spread))
        ups, downs = ([_public(problem, state.theta + h) for h in way * nudges] for way in (1, -1))
        root = (np.transpose(ups) - np.transpose(downs)) / (2 * nudges.diagonal()) @ root
    if isinstance(loop, Variational) and not state.noise.correlation:
        fitted = 0  # its σ allows for them already
    return np.asarray(root @ root.T * outputs / max(outputs - fitted, 1))


def _public(problem: Problem, parameters: Array) -> Array:
    theta, offset = problem.theta(parameters)
    gains = [one.gain for one in transfers(problem.model, theta, len(problem.data.level))]
    return np.append(theta, offset + problem.data.level @ gains)


def _sandwich(candidate: Candidate, basis: Array) -> Array:
    """White's correction where it widens: jitter too slight to find still makes noise uneven."""
    view, state = revisit.corrected(candidate), candidate.state
    slopes = np.asarray(candidate.problem.loop.response.jacobian(state.theta))
    terms = view.whiten((slopes[candidate.problem.grid.index[0]] @ basis).T) * view.whiten(
        state.residuals[0]
    )
    values, vectors = np.linalg.eigh(terms @ terms.T)
    return np.asarray(vectors * np.sqrt(values.clip(1)))


def _stretch(candidate: Candidate, basis: Array) -> Array:
    """A root of the inverse Hessian in that basis, with the delays and laws profiled out.

    By Fisher's identity, g/σ² is the gradient of that likelihood, so differences of g give its
    Hessian under any pair of laws. The laws stand at a fixed point η = M(θ, η) of their update,
    so they follow θ at the rate (I − M_η)⁻¹ M_θ.
    """
    loop, state = candidate.problem.loop, candidate.state
    size, centre = len(state.theta), flatten(state)
    laws = len(centre) - size

    def respond(at: State) -> Array:
        noise = at.noise.update(loop.grid, at.residuals, at.posterior)
        gradient = loop.linearise(at)[0] / at.noise.std**2
        return np.concatenate([gradient, noise.vector, at.jitter.update(at.posterior).vector])

    def slope(direction: Array, step: float) -> Array:
        return (respond(move_to(loop, state, centre + step * direction)) - base) / step

    base = respond(move_to(loop, state, centre))
    by_theta = np.transpose([slope(move, 1e-3) for move in np.pad(basis.T, ((0, 0), (0, laws)))])
    by_laws = np.transpose([slope(move, 1e-5) for move in np.eye(laws, size + laws, size)])
    following = np.linalg.lstsq(np.eye(laws) - by_laws[size:], by_theta[size:], rcond=1e-5)[0]
    hessian = basis.T @ (by_theta[:size] + by_laws[:size] @ following)
    if (root := inverse_root(information := -(hessian + hessian.T) / 2, LEAST)) is not None:
        return root
    # A direction in which the likelihood is flat gets a huge variance, never a negative one.
    values, vectors = np.linalg.eigh(information)
    return np.asarray(vectors / np.sqrt(np.maximum(np.abs(values), LEAST)))


def choice_variance(outcome: Outcome) -> Array:
    """What the choice of structure adds to the variance of each gain.

    It averages over the kinds of block for each input, and over the structures that the loop tried.
    """
    best, chosen = outcome.best, outcome.asked.model is None
    variances = np.zeros(len(best.transfers))
    for column, one in enumerate(best.transfers):
        if chosen or not one.model:
            search = Search(revisit.corrected(best).thinned(), revisit.blocks_of(best))
            costs, gains, errors = search.alternatives(column)
            own = (gains[0], errors[0]) if one.model else (0, 0)
            spread = _average((gains - own[0]) ** 2 + errors**2, costs)
            variances[column] = (
                max(spread - own[1] ** 2, 0) * len(search.base.rows) / len(best.trust)
            )
    if chosen:
        apart = np.array([outcome.chooser.gains[one] for one in outcome.tried])
        apart -= [one.gain for one in best.transfers]
        variances += _average(apart**2, -2 * np.array(list(outcome.tried.values())))
    return variances


def timing(outcome: Outcome) -> float:
    """The standard error of the dead time that all inputs share, in samples.

    Jitter too slight to prove may still be there, so its parameters are charged only as by AIC.
    """
    best, spared = outcome.best, outcome.best.problem.penalty - 1
    scores = np.array([score + spared * one.max_delay for one, score in outcome.tried.items()])
    leads = np.array([outcome.chooser.leads[one] for one in outcome.tried])
    return float(
        np.average((leads - best.mean_delay) ** 2, weights=np.exp(scores - scores.max())) ** 0.5
    )


def scarcity(best: Candidate) -> float:
    """A structure chosen from few independent outputs fits their noise, and so understates it."""
    independent = len(best.problem.grid.y) * (1 - (best.state.noise.correlation or 0))
    searched = sum(min(term.coefficients, 3) + len(term.shape) + 1 for term in best.terms)
    return 1 + (not best.terms[0].given) * min(2 * searched / independent, 1)


def _average(values: Array, costs: Array) -> Array:
    """Capped, since one unlikely block with a pole near 1 can have any gain at all."""
    weights = np.exp((costs.min() - costs) / TEMPER)
    most = np.quantile(values, 0.95, axis=0, weights=weights, method="inverted_cdf")
    return np.asarray(np.average(np.minimum(values, 4 * most), 0, weights))
