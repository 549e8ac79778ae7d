"""The compiled recursions. Equation numbers are Chen and Guo's.

They share one file because numba's cache misses a change to a function called from another.
Callers import this module on first use, and check the arguments and the results.
"""

import numpy as np

from delaylib.checks import Array
from delaylib.jit import compiled


@compiled(inline="always")
def _push(phi: Array, first: int, lags: int, signal: Array, row: int) -> int:
    """Put `signal[row]` at the head of the block of `phi` at `first`; return the block's end."""
    width = signal.shape[1]
    end = first + lags * width
    for i in range(end - 1, first + width - 1, -1):
        phi[i] = phi[i - width]
    for i in range(width if lags else 0):
        phi[first + i] = signal[row, i]
    return int(end)


@compiled(inline="always")
def _advance(
    phi: Array, orders: tuple[int, int, int], y: Array, u: Array, row: int, w: Array, w_row: int
) -> None:
    """Turn φ_{n−1} into φ_n: eq. 9, or eq. 4 when `w` holds residuals."""
    end = _push(phi, 0, orders[0], y, row)
    end = _push(phi, end, orders[1], u, row)
    _push(phi, end, orders[2], w, w_row)


@compiled()
def regressors(y: Array, u: Array, w: Array, orders: tuple[int, int, int], d: int) -> Array:
    """φ_1 … φ_n as rows."""
    table, phi = np.empty((len(y), d)), np.zeros(d)
    for row in range(len(y)):
        _advance(phi, orders, y, u, row, w, row)
        for i in range(d):
            table[row, i] = phi[i]
    return table


@compiled()
def simulate(theta: Array, orders: tuple[int, int, int], u: Array, w: Array, y: Array) -> int:
    """Fill `y` by eq. 1, as y_n = θᵀφ⁰_{n−1} + w_n; return the rows done before any overflow."""
    phi = np.zeros(len(theta))
    for row in range(len(y)):
        for j in range(y.shape[1]):
            total = w[row, j]
            for i in range(len(phi)):
                total += phi[i] * theta[i, j]
            if not np.isfinite(total):
                return row
            y[row, j] = total
        _advance(phi, orders, y, u, row, w, row)
    return len(y)


@compiled(inline="always")
def _potter(root: Array, phi: Array, f: Array, direction: Array) -> float:
    """With P = root·rootᵀ, set `direction` to Pφ, add φφᵀ to P⁻¹, and return the old 1 + φᵀPφ.

    Potter's update of the square root keeps P positive where rounding would spoil P itself.
    """
    d, divisor = len(phi), 1.0
    for j in range(d):
        f[j] = 0.0
        for i in range(d):
            f[j] += root[i, j] * phi[i]
        divisor += f[j] * f[j]
    shrink = 1 / (divisor + np.sqrt(divisor))
    for i in range(d):
        direction[i] = 0.0
        for j in range(d):
            direction[i] += root[i, j] * f[j]
        for j in range(d):
            root[i, j] -= shrink * direction[i] * f[j]
    return divisor


@compiled()
def estimates(
    y: Array,
    u: Array,
    orders: tuple[int, int, int],
    theta0: Array,
    steps: Array,
    residuals: Array,
    root: Array | None,
) -> tuple[Array, Array]:
    """θ_n and r_n at `steps` (eq. 3–5). Fills `residuals`, or reuses it if it has one row.

    Given `root`, a square root of P₀ that is overwritten, the steps are those of least squares.
    """
    d, outputs = theta0.shape
    thetas, rs = np.empty((len(steps), d, outputs)), np.empty(len(steps))
    theta, phi, r, done = theta0.copy(), np.zeros(d), 1.0, 0
    direction, scratch = phi if root is None else np.empty(d), np.empty(d)
    for checkpoint, step in enumerate(steps):
        for row in range(done, step):
            slot = min(row, len(residuals) - 1)
            divisor = r if root is None else _potter(root, phi, scratch, direction)
            for j in range(outputs):
                residual = y[row, j]
                for i in range(d):
                    residual -= phi[i] * theta[i, j]
                residuals[slot, j] = residual
                gain = residual / divisor
                for i in range(d):
                    theta[i, j] += direction[i] * gain
            _advance(phi, orders, y, u, row, residuals, slot)
            for i in range(d):
                r += phi[i] * phi[i]
        for i, j in np.ndindex(d, outputs):
            thetas[checkpoint, i, j] = theta[i, j]
        rs[checkpoint], done = r, step
    return thetas, rs


@compiled()
def transitions(phi: Array, start: int, steps: Array) -> tuple[Array, Array, Array]:
    """Φ(n+1, start) (eq. 12), S_n = Σ φφᵀ and r_n (eq. 5) at `steps`."""
    count, d = len(steps), phi.shape[1]
    products, grams, rs = np.empty((count, d, d)), np.empty((count, d, d)), np.empty(count)
    product, gram, r, done = np.eye(d), np.zeros((d, d)), 1.0, 0
    for checkpoint, step in enumerate(steps):
        for row in range(done, step):
            for i in range(d):
                r += phi[row, i] * phi[row, i]
                for j in range(d):
                    gram[i, j] += phi[row, i] * phi[row, j]
            if row + 1 < start:
                continue
            for j in range(d):
                along = 0.0
                for i in range(d):
                    along += phi[row, i] * product[i, j]
                along /= r
                for i in range(d):
                    product[i, j] -= phi[row, i] * along
        for i, j in np.ndindex(d, d):
            products[checkpoint, i, j], grams[checkpoint, i, j] = product[i, j], gram[i, j]
        rs[checkpoint], done = r, step
    return products, grams, rs
