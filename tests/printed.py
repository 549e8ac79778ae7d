"""The first paper's sums as plain loops, sharing no code with the library."""

import math

import numpy as np


def regressor(u, s, order, dead_time=1):
    columns = np.reshape(u, (len(u), -1)).T
    lags = range(dead_time, dead_time + order)
    return np.array([column[s - k] if s >= k else 0.0 for column in columns for k in lags])


def e_step(record, predict, max_delay, std):
    """Eq. 4 and 5: the weights, and the log-likelihood. `predict(s)` is x(s)."""
    weights, total = [], 0.0
    for y, time in zip(record.y, record.times, strict=True):
        row = [
            math.exp(-((y - predict(time - j)) ** 2) / (2 * std**2)) / (math.sqrt(math.tau) * std)
            for j in range(max_delay + 1)
        ]
        weights.append([density / sum(row) for density in row])
        total += math.log(sum(row) / len(row))
    return np.array(weights), total


def sums(record, weights, predict, slope):
    """The gradient of eq. 10, and Q. `slope(s)` is ∂x(s)/∂θ."""
    gradient, curvature = 0, 0
    for y, time, row in zip(record.y, record.times, weights, strict=True):
        for j, weight in enumerate(row):
            phi = slope(time - j)
            gradient = gradient + weight * phi * (y - predict(time - j))
            curvature = curvature + weight * np.outer(phi, phi)
    return gradient, curvature


def emd_move(gradient, curvature, directions):
    """The minimiser of ‖g − Q d‖ over the powers of Q, with no Arnoldi."""
    unit = curvature / np.linalg.norm(curvature, 2)
    powers = [np.linalg.matrix_power(unit, k) @ gradient for k in range(directions)]
    basis = np.linalg.qr(np.transpose(powers))[0]
    return basis @ np.linalg.lstsq(curvature @ basis, gradient)[0]
