"""Real measurements that the project may use but not carry; they lie beside the checkout."""

from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "data"


def load(name, **options):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not part of the project, and is absent here")
    return np.loadtxt(FOLDER / name, skiprows=1, **options)
