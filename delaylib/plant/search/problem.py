"""Terms and a delay range on the data: what one EM run works on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution, Posterior, Uniform
from delaylib.multirate.grid import Grid
from delaylib.multirate.loop import Loop, State
from delaylib.multirate.models import Model, Response
from delaylib.multirate.noise import Noise
from delaylib.multirate.operators import Bordered, Convolution, probe
from delaylib.multirate.per_input import side_by_side, transfers
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Terms, Whole, model_of
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.kernel import KernelConvolution
from delaylib.plant.search.incomplete import Incomplete
from delaylib.plant.search.solvers import Exact, KernelKrylov, Krylov

COEFFICIENT, STATE, REFLECTION = range(3)  # the roles of a parameter


@dataclass(frozen=True, eq=False)
class Problem:
    """Its parameters are the offset, and then those of each term."""

    data: Data
    terms: Terms
    max_delay: int

    def __reduce__(self) -> Any:
        return Problem, (self.data, self.terms, self.max_delay)  # its closures cannot be pickled

    @cached_property
    def grid(self) -> Grid:
        return self.data.joined.grid(self.data.used, self.max_delay)

    @cached_property
    def model(self) -> Model:
        return model_of(self.terms, len(self.data.level))

    @cached_property
    def _bound(self) -> list[tuple[Response, Array]]:
        return [term.bind(self.data, self.grid.rows, self.max_delay) for term in self.terms]

    @cached_property
    def places(self) -> list[slice]:
        """Where each term's parameters lie."""
        ends = np.cumsum([1] + [response.size for response, _ in self._bound]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def roles(self) -> Array:
        """Whether each parameter is a coefficient, an unknown state or a change of reflection."""
        roles = [COEFFICIENT]
        for term, (response, _) in zip(self.terms, self._bound, strict=True):
            states = response.size - term.coefficients - term.poles
            roles += (
                [COEFFICIENT] * term.coefficients + [STATE] * states + [REFLECTION] * term.poles
            )
        return np.array(roles)

    @cached_property
    def own_offset(self) -> bool:
        """Whether a nonlinear model can already add a constant, anywhere near its start."""
        if not self.terms or self.model.blocks(len(self.data.level)):
            return False
        start = self.model.start(1)
        steps = tuning.DIFFERENCE_STEP**0.5 * np.abs(probe(len(start)))
        slopes = np.asarray(self._bound[0][0].jacobian(start + steps * np.where(start, start, 1)))
        slopes = slopes / (np.abs(slopes).max(axis=0) + tuning.TINY)
        return bool(np.allclose(slopes @ np.linalg.lstsq(slopes, np.ones(len(slopes)))[0], 1))

    @cached_property
    def loop(self) -> Loop:
        grid, parts = self.grid, [response for response, _ in self._bound]
        precision = np.concatenate([[np.inf], *(spreads for _, spreads in self._bound)]) ** -2.0
        prior = precision if precision.any() else None
        kind: Callable[..., Loop] = Loop
        if self.data.incomplete:
            bridging = lru_cache(maxsize=2)(self._bridging)  # one iteration asks three times
            kind = partial(Incomplete, bridging=lambda parameters: bridging(parameters.tobytes()))
        large = len(grid.rows) * len(precision) ** 2 > tuning.MAX_FORMED
        if large and len(parts) == 1 and parts[0].linear:
            slopes = parts[0].jacobian(np.zeros(parts[0].size))
            if isinstance(slopes, Convolution):
                step = (
                    KernelKrylov(slopes)
                    if isinstance(slopes, KernelConvolution)
                    else Krylov(slopes)
                )
                return kind(grid, Response.of(Bordered(slopes)), step, prior)
        ones = np.full((len(grid.rows), 1), float(not self.own_offset))
        return kind(grid, side_by_side([Response.of(ones), *parts]), Exact(), prior)

    @cached_property
    def _bridges(self) -> dict[int, Convolution]:
        """For each bridged input that acts, the covariances of its errors as each row sees them."""
        data, blocks = self.data, self.model.blocks(len(self.data.level)) if self.terms else ()
        lags = int(data.joined.starts[0]) - self.max_delay
        acting = (column for column, one in enumerate(blocks) if one and column in data.bridges)
        return {k: Convolution(data.bridges[k], self.grid.rows, lags) for k in acting}

    def _bridging(self, parameters: bytes) -> tuple[Array, float]:
        """The variance that the bridges add to x, and its correlation over a usual gap."""
        total, shared, gap = np.zeros(len(self.grid.rows)), 0.0, int(self.grid.usual.gap)
        if not self._bridges:
            return total, shared
        found = transfers(
            self.model, self.theta(np.frombuffer(parameters))[0], len(self.data.level)
        )
        for column, errors in self._bridges.items():
            h = found[column].through(np.eye(1, errors.order + 1, 1)[0])[1:]
            earlier = scipy.linalg.toeplitz(np.eye(tuning.LONGEST_BRIDGE)[0] * h[0], h)
            earlier[1:] *= 2  # each pair of errors counts twice
            total += (variance := errors.dot((h * earlier).ravel()).clip(0))
            shared += variance.sum() * (h[gap:] @ h[:-gap]) / (h @ h + tuning.TINY)
        return total, min(max(shared / (total.sum() + tuning.TINY), 0), tuning.MAX_CORRELATION)

    def begin(self, weights: Array, jitter: DelayDistribution, noise: Noise) -> State:
        """Fit the parameters and σ to a guess at the posterior, (delays, outputs); then an E-step.

        An output whose weights add up to less than 1 is partly taken for an outlier.
        """
        loop, parameters = self.loop, np.zeros(len(self.roles))
        parameters[0] = self.data.outputs.usual.middle
        if self.terms and isinstance(self.terms[0], Whole):
            parameters[1:] = self.terms[0].start
        guess = white = Posterior(weights, weights, 0)
        if noise.correlation and not loop.response.linear:  # or a drift would bend the poles
            pairs = np.einsum("ki,ji->ikj", np.roll(weights, 1, axis=1), weights)
            guess = guess._replace(pairs=pairs)
        for _ in range(
            1 if loop.response.linear and not self.data.incomplete else tuning.FIRST_STEPS
        ):
            state = State(parameters, jitter, noise, *loop.misfit(parameters), guess)
            parameters = loop.maximise(state)[0]
        state = State(parameters, jitter, Noise(noise.std), *loop.misfit(parameters), white)
        return loop.expect(parameters, jitter, replace(noise, std=loop.learn_noise(state).std))

    def begin_blind(
        self, noise: Noise, kind: type[DelayDistribution] = Uniform, shares: Any = 1
    ) -> State:
        """Begin with every output at each delay in these shares, which are equal unless given."""
        shares = shares * np.ones(self.max_delay + 1)
        inliers = (noise.outliers is None) | ~self.data.suspect
        return self.begin(np.outer(shares / shares.sum(), inliers), kind.near(shares), noise)

    def theta(self, parameters: Array) -> tuple[Array, float]:
        """The model's θ, and the offset for inputs as the user gave them."""
        pairs = zip(self.terms, self.places, strict=True)
        parts = [term.theta(self.data, parameters[own]) for term, own in pairs]
        offset = parameters[0] * (not self.own_offset) + sum(part[-1] for part in parts)
        return np.concatenate([part[:-1] for part in parts]), float(offset)
