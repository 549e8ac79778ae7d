"""Simulate the historian exports data/inputs/plant*.csv. Run `python scripts/plant.py`."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

LENGTH, WARM_UP, DEAD_TIME = 2880, 200, 2
# operating point, size of the steps, steady-state gain, pole
INPUTS = {"steam": (12.0, 1.0, 1.5, 0.8), "feed": (40.0, 2.5, -0.6, 0.9)}
PURITY, NOISE_STD = 92.0, 0.03
DELAY_PROBABILITIES = (0.35, 0.3, 0.2, 0.1, 0.05)
DEADBAND = 0.195  # t/h: in the long export, a smaller move of the feed is not logged


def operate(rng, total):
    """The inputs by name, and the purity that they cause."""
    table, purity = {}, np.full(total, PURITY)
    for name, (level, size, gain, pole) in INPUTS.items():
        steps = np.repeat(rng.uniform(-size, size, total), rng.integers(4, 30, total))[:total]
        table[name] = np.round(level + steps + 0.15 * size * rng.standard_normal(total), 2)
        purity += lfilter([0] * DEAD_TIME + [gain * (1 - pole)], [1, -pole], table[name] - level)
    return table, purity


def export(seed=0):
    rng = np.random.default_rng(seed)
    total = WARM_UP + LENGTH
    table, purity = operate(rng, total)

    times = WARM_UP + np.cumsum(rng.choice([7, 8, 9], LENGTH, p=[0.2, 0.6, 0.2]))
    times = times[times < total]
    delays = rng.choice(len(DELAY_PROBABILITIES), len(times), p=DELAY_PROBABILITIES)
    table["purity"] = np.full(total, np.nan)
    table["purity"][times] = purity[times - delays] + NOISE_STD * rng.standard_normal(len(times))

    cells = pd.DataFrame(table)[WARM_UP:].map("{:.2f}".format, na_action="ignore")
    cells.index = pd.date_range("2024-05-14 06:00", periods=LENGTH, freq="min", name="timestamp")
    cells.loc[cells.index[700], "steam"] = "Bad"
    cells.loc[cells["purity"].dropna().index[250], "purity"] = "Bad"
    header = "Simulated historian export (not real measurements)\n"
    header += "timestamp,steam,feed,purity\n,t/h,t/h,%\n"
    return header + cells.drop(cells.index[1500:1525]).to_csv(header=False, lineterminator="\n")


def long_export():
    """The first day as rows of tag, time, value and status, with `feed` logged on change."""
    table = pd.read_csv(StringIO(export()), skiprows=[0, 2], dtype=str)[: LENGTH // 2]
    last = np.inf
    for row, feed in table["feed"].astype(float).items():
        if abs(feed - last) < DEADBAND:
            table.loc[row, "feed"] = None
        else:
            last = feed
    rows = table.melt("timestamp", var_name="tag").dropna().sort_values("timestamp", kind="stable")
    bad = rows["value"] == "Bad"
    rows = rows.assign(value=rows["value"].mask(bad, "0"), status=np.where(bad, "Bad", "Good"))
    text = rows[["tag", "timestamp", "value", "status"]].to_csv(index=False, lineterminator="\n")
    return "Simulated historian export (not real measurements)\n" + text


if __name__ == "__main__":
    for name, text in (("plant.csv", export()), ("plant_long.csv", long_export())):
        (Path(__file__).parents[1] / "data/inputs" / name).write_text(text, newline="\n")
