"""The compiled filter 1/F. A search runs it thousands of times, and `lfilter` is slower by four."""

from delaylib.checks import Array
from delaylib.jit import compiled


@compiled(fastmath={"contract"})
def recurse(f: Array, drive: Array, before: float, z: Array) -> None:
    """Fill z with drive / F, as if the drive had always stood at `before`. f[0] is 1."""
    level, last, older = before / f.sum(), 0.0, 0.0
    f1, f2 = f[1] if len(f) > 1 else 0.0, f[2] if len(f) > 2 else 0.0
    for s in range(len(drive)):
        # The tiny term keeps a decaying filter out of the subnormal numbers, which are slow.
        value = drive[s] - before + 1e-100 - f2 * older
        for k in range(3, min(len(f), s + 1)):
            value -= f[k] * z[s - k]
        older, last = last, value - f1 * last
        z[s] = last
    z += level
