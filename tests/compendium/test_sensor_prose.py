"""What notebooks 11 and 13 say in plain prose is true of their published tables."""

import pandas as pd

from delaylib.compendium import paths

FORGETTING = ["Kalman filter", "RLS with forgetting", "gradient with forgetting"]


def published(name, index=0):
    return pd.read_csv(paths.HOME / f"data/results/{name}.csv", index_col=index)


def test_the_methods_that_forget_tie_and_the_stochastic_gradient_trails():
    for _, race in published("changing_race", 1).groupby("change"):
        tied = race.loc[FORGETTING]
        assert tied["median error"].max() <= tied["upper quartile"].min()
        assert race["lower quartile"]["stochastic gradient"] > 2 * tied["upper quartile"].max()


def test_after_the_spell_least_squares_is_worst_and_the_forgetting_gradient_best():
    errors = published("changing_waking")["median error"]
    assert (errors.idxmax(), errors.idxmin()) == ("RLS with forgetting", "gradient with forgetting")


def test_the_nowcast_recovers_from_either_change_and_says_when_it_is_surprised():
    for _, run in published("changing_nowcast").groupby("case"):
        last = run.tail(len(run) // 3)
        assert last.nowcast.abs().mean() < last.model.abs().mean() / 2
        assert set(run.status) == {"ok", "lab disagrees"}


def test_the_nowcast_wins_on_the_two_weeks_and_flags_both_faults():
    assert published("sensor_backtest").rmse.idxmin() == "nowcast"
    assert published("sensor_errors").error.idxmin() == "nowcast"
    assert set(published("sensor_status").status) == {"ok", "lab disagrees", "input missing"}
