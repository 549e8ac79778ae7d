"""What the user has fixed, and so what is left to the search."""

from typing import NamedTuple

from delaylib.multirate.delays import DelayDistribution, Independent, Markov, Uniform
from delaylib.multirate.grid import SHORTEN
from delaylib.multirate.models import Model
from delaylib.multirate.noise import Noise
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Terms
from delaylib.plant.regression.data import Data

DELAYS: dict[str, type[DelayDistribution]] = {
    kind.name: kind for kind in (Uniform, Independent, Markov)
}
_NOISES = (
    Noise(1.0, outliers, correlation)
    for correlation in (None, tuning.NEW_NOISE["correlation"])
    for outliers in (None, tuning.NEW_NOISE["outliers"])
)
NOISES = {noise.name: noise for noise in _NOISES}


class Asked(NamedTuple):
    """The arguments of `fit`. None and "auto" leave the choice to the data."""

    model: Model | None = None
    max_delay: int | None = None
    delays: str = "auto"
    noise: str = "auto"

    def widest(self, data: Data) -> int:
        """The largest `max_delay` that may be chosen."""
        if self.max_delay is not None:
            return self.max_delay
        narrowest, *_, widest = tuning.DELAY_RANGES
        return min(widest, max(narrowest, int(tuning.DELAY_SHARE * data.length)))

    def usable(self, data: Data, terms: Terms, max_delay: int, slack: int = 0) -> Data:
        """The outputs whose inputs are known as far back as these terms, or those given, reach."""
        if self.model and self.max_delay is not None:
            late = min(term.model.dead_time for term in terms) - self.model.dead_time
            terms, max_delay = tuple(term.delayed(-late) for term in terms), self.max_delay
        windows = [window for term in terms for window in term.windows(data)]
        windows = [(k, max(a - slack, 0), b + max_delay + slack) for k, a, b in windows]
        return data.knowing(windows, *(SHORTEN if self.model else ()))
