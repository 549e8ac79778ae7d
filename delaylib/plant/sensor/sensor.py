"""A fitted plant at work: saved, loaded, run on new data and corrected by new outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from delaylib.checks import Array
from delaylib.plant.diagnostics.held_back import Validation
from delaylib.plant.display.summary import summarise
from delaylib.plant.display.table import answer
from delaylib.plant.sensor import store
from delaylib.plant.sensor.nowcast import Filter, Nowcast
from delaylib.plant.sensor.plant import Plant


@dataclass(frozen=True, eq=False, repr=False)
class SoftSensor(Plant):
    """All of a `Fit` that needs no data. A `Record` or a DataFrame is matched to it by name."""

    def nowcast(self, record: Any) -> Nowcast:
        """The quantity at every sample, from the inputs and the outputs logged before it."""
        return Filter(self, self.signals.matched(record)).nowcast()

    def validate(self, record: Any) -> Validation:
        """Simulate another record from its inputs alone, and compare with its outputs."""
        return Filter(self, self.signals.matched(record)).validation()

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON, for `load`. A failed save leaves an earlier file whole."""
        store.save(self, Path(path).expanduser())

    def summary(self) -> str:
        """The result in plain words, in the record's time units."""
        return summarise(self)

    def _repr_html_(self) -> str:
        return answer(self)

    def __repr__(self) -> str:
        theta = np.array2string(self.theta, precision=4, threshold=20)
        return (
            f"{type(self).__name__}({self.model}, theta={theta}, offset={self.offset:.4g}, "
            f"noise_std={self.noise_std:.4g}, delays={self.delay_law!r}, noise={self.noise_law!r})"
        )


def load(
    path: str | PathLike[str],
    function: Callable[[Array, Array], Array] | None = None,
    jacobian: Callable[[Array, Array], Array] | None = None,
) -> SoftSensor:
    """Read what `save` wrote. Nothing is executed, so a nonlinear model needs `function` again."""
    return SoftSensor(**store.read(Path(path).expanduser(), function=function, jacobian=jacobian))
