"""Installs and units that are out of the ordinary."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import signal

from delaylib.multirate.per_input import Transfer
from delaylib.plant.sensor import export

COMPILE = """
import sys, tempfile
import numpy as np

def refuse(*_, **__):
    raise PermissionError(13, "Permission denied")

if sys.argv[1] == "read-only":
    tempfile.TemporaryFile = refuse
from delaylib.multirate import chain, recursion
from delaylib.plant.sensor import kalman
from delaylib.recursive import kernels

print(kalman._times(np.eye(2), np.array([3.0, 4.0]), np.zeros(2)))
"""


@pytest.mark.parametrize("disk", ["read-only", "writable"])
def test_91_compiled_code_runs_and_is_cached_where_it_can_be(tmp_path, disk):
    """The seam is `tempfile.TemporaryFile`, with which numba tries each folder for its cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, "-c", COMPILE, disk], env=environment)
    assert float(shown) == 25
    assert any(tmp_path.rglob("*.nbi")) == (disk == "writable")


@pytest.mark.parametrize("unit", [1e-30, 3e-15, 2e-14, 1, 1e20])
@pytest.mark.parametrize("b", [[0.25, 1.0], [0.0, 0.25, 1.0], [1.0]])
def test_92_an_export_has_the_same_response_in_any_units(unit, b):
    """The seam is `export`, which is all that the two methods of a model call."""
    b, f = np.array(b), np.array([1, -0.5])
    system = export.to_scipy([Transfer(None, unit * b, f, slice(0))], 2.0)
    gain = pytest.approx(b.sum() / f.sum())
    assert system.num.sum() / system.den.sum() / unit == gain
    steps = signal.dstep(system, n=20)[1][0].ravel()
    np.testing.assert_allclose(steps / unit, signal.lfilter(b, f, np.ones(20)), atol=1e-12)
    pytest.importorskip("control")
    assert export.to_control(system, ("u",), "y").dcgain() / unit == gain
