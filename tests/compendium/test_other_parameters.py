"""Every notebook runs, without a warning, well away from its defaults."""

import nbformat
import pytest

from delaylib.compendium import paths
from delaylib.runner.outputs import collect, difference
from delaylib.runner.running import notebooks, pool, runner
from delaylib.runner.sweeping import parameters

NOTEBOOKS = {path.stem: notebooks.read(path) for path in paths.notebooks()}
ONE_RUN = {"seed": 7, "monte_carlo_runs": 1}
OTHER = {
    "00_overview": {"seed": 7},
    "01_example1_three_algorithms": ONE_RUN
    | {"noise_std": 0.5, "length": 300, "period": 2, "max_delay": 8, "directions": 1},
    "02_example2_high_order": ONE_RUN
    | {"noise_std": 0.4, "length": 400, "period": 2, "max_delay": 4, "iterations": 20},
    "03_example3_nonlinear": ONE_RUN
    | {"noise_std": 0.4, "length": 120, "period": 2, "max_delay": 4, "directions": 2},
    "04_theorem3_counterexample": ONE_RUN
    | {"length": 5000, "deltas": [0.1, 2.0], "pole": -0.8, "noise_std": 0.2, "pairs": 500},
    "05_emd_properties": ONE_RUN
    | {"noise_std": 0.4, "directions": 2, "iterations": 30, "orders": [4, 20], "pole": 0.3},
    "06_stochastic_gradient": ONE_RUN | {"length": 2000, "noise_std": 0.2, "fade": 0.3},
    "07_excitation_threshold": ONE_RUN
    | {"length": 1000, "taps": 5, "sequences": 5, "exponents": [0.5, 2.0], "pairs": 500},
    "08_your_own_data": {
        "file": str(paths.input_file("series_m.csv")),
        "inputs": ["lead"],
        "output": "sales",
        "time": "time",
        "order": 1,
        "dead_time": 3,
        "denominator": 1,
        "max_delay": 1,
    },
    "09_bursts_and_outliers": ONE_RUN
    | {"length": 400, "noise_std": 0.1, "outlier_probability": 0.15, "stay_probability": 0.5},
    "11_soft_sensor": {"day": 6, "glitch": -10.0, "gap": 60},
    "10_parameter_sweeps": {"seed": 500, "noise_stds": [0.45], "max_delay": 5, "too_far": 0.6},
    "12_your_own_algorithm": ONE_RUN
    | {"directions": 1, "iterations": 8, "tolerance": 1e-3, "pole": -0.5},
    "13_changing_plant": ONE_RUN
    | {"length": 1000, "period": 5, "max_delay": 1, "noise_std": 0.3, "change": -0.4},
    "14_choosing_an_algorithm": {"seed": 7, "noise_std": 0.4, "orders": [4, 20], "pole": 0.3},
    "15_remark2i_conjecture": ONE_RUN | {"length": 2000, "noise_std": 0.2, "fade": 0.3},
}


@pytest.fixture(scope="module")
def workers():
    with pool.local(1) as one:
        yield one


def test_every_notebook_has_other_parameters():
    assert set(OTHER) == set(NOTEBOOKS)


@pytest.mark.parametrize("name", OTHER)
def test_a_notebook_runs_with_other_parameters(name, workers):
    committed, changes = NOTEBOOKS[name], OTHER[name]
    defaults = parameters.defaults(committed)
    assert all(value != defaults[key] for key, value in changes.items())

    run = workers.execute(runner.Job(nbformat.writes(committed), changes, timeout=300))
    assert run.cause is None
    cells = nbformat.reads(run.notebook, 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []

    # Stored tables hold no timings, which would differ even if the parameters were ignored.
    before, after = collect(committed.cells).tables, collect(cells).tables
    assert any(difference(before[table], after[table]) for table in before.keys() & after.keys())


def test_the_stored_sweeps_were_fresh_when_notebook_10_last_ran():
    numbers = collect(NOTEBOOKS["10_parameter_sweeps"].cells).numbers
    assert numbers["rows_checked"] > 0
    assert numbers["rows_stale"] == 0, "run `make sweeps`, then `make`"
