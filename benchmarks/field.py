"""Long and messy public records, as cases on which to replay a soft sensor."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import delaylib as dl
from benchmarks.measure import measurements

Z = 1.96  # standard deviations on each side of a 95% band


class Case(NamedTuple):
    name: str
    record: dl.Record  # to fit
    whole: dl.Record  # to replay
    truth: np.ndarray  # (L,): what an estimate should say on each row of `whole`, or NaN
    start: int  # the first row that is scored
    half_lives: tuple = ()  # in samples, of the smoothed inputs that the peers get

    @property
    def lab(self):
        """The outputs on the rows where they are logged, and NaN elsewhere."""
        lab = np.full(len(self.truth), np.nan)
        lab[self.whole.times] = self.whole.y
        return lab

    @property
    def scored(self):
        """Whether each row is a later one, with its truth and all of its inputs known."""
        known = np.isfinite(np.column_stack([self.whole.u, self.truth])).all(axis=1)
        return known & (np.arange(len(known)) >= self.start)

    def error(self, estimate):
        """The root mean square error of an estimate for every row."""
        return rms((estimate - self.truth)[self.scored])

    def over_holding(self, estimate):
        """That error, divided by the error of holding the last lab value."""
        return self.error(estimate) / self.error(held(self.lab))

    def outputs_covered(self, now):
        """The share of the later outputs that lie in the band that a nowcast gave for them."""
        inside = np.abs(now.expected - self.whole.y) < Z * now.spread
        return inside[self.whole.times >= self.start].mean()

    def quantity_covered(self, now):
        """The share of the scored rows whose truth lies in the nowcast's band."""
        return np.mean((np.abs(now.value - self.truth) < Z * now.std)[self.scored])


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def held(values):
    """On each row, the last value of an earlier row that is not NaN."""
    return pd.Series(values).ffill().shift().to_numpy()


def air(table):
    table = table.drop(columns="time")
    table = table.mask(table == -200)
    return table.drop(columns="CO(GT)"), table["CO(GT)"]


def turbine(table):
    return table.drop(columns="NOX"), table["NOX"]


def flotation(table):
    inputs = table.drop(columns=["time", "conc_silica", "running"])
    return inputs, table["conc_silica"].where(table["running"] == 1)


def tower(table):
    return table.drop(columns=["Date", "VapourPressure"]), table["VapourPressure"]


def fulda(table):
    return table[["Prec", "tmean"]], table["Q"]


# Each file's inputs and output; n, where the lab reports on every n-th row; the rows to fit; and
# the peers' half-lives, which suit the plant.
RECORDS = {
    "air": (air, 13, 4678, (3,)),  # half of the rows, as in the next two
    "turbine": (turbine, 11, 3705, (3,)),
    "flotation": (flotation, 4, 2196, (3,)),
    "tower": (tower, 1, 150, ()),
    "fulda": (fulda, 7, 2192, (2, 7, 30)),  # six years of ten
}


def cases():
    for name, (columns, every, split, half_lives) in RECORDS.items():
        if path := measurements(f"field/{name}.csv"):
            inputs, output = columns(pd.read_csv(path))
            u, truth = inputs.to_numpy(float), output.to_numpy(float)
            times = every * np.flatnonzero(np.isfinite(truth[::every]))
            early = times[times < split]
            options = {"gaps": True, "input_names": tuple(inputs), "output_name": output.name}
            record = dl.Record(u[:split], truth[early], early, **options)
            whole = dl.Record(u, truth[times], times, **options)
            yield Case(name, record, whole, truth, split, half_lives)
