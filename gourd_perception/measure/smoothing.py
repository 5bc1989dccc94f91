"""Smooths values along a fruit by penalised least squares, bridging gaps and shedding outliers."""

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled

SETTLED_SHARE = 0.03
_BAND = 3
_SECOND_DIFFERENCE = (1.0, -2.0, 1.0, 0.0)
_THIRD_DIFFERENCE = (1.0, -3.0, 3.0, -1.0)


@compiled
def penalty(count: int, bend_cost: float, wiggle_cost: float) -> Array:
    """bend_cost D2'D2 + wiggle_cost D3'D3, where Dn takes n-th differences. A row starts on the diagonal."""
    band = np.zeros((count + _BAND, _BAND + 1))
    for i in range(_BAND + 1):
        for j in range(i, _BAND + 1):
            bend = bend_cost * _SECOND_DIFFERENCE[i] * _SECOND_DIFFERENCE[j]
            wiggle = wiggle_cost * _THIRD_DIFFERENCE[i] * _THIRD_DIFFERENCE[j]
            for row in range(count - 2):
                band[row + i, j - i] += bend + wiggle * (row < count - 3)
    return band


@compiled
def solve(weights: Array, stiffness: Array, right_side: Array) -> Array:
    """Solve (diag(weights) + stiffness) x = right_side, for each of its columns.

    The matrix is banded, so elimination takes microseconds, which is less than a call into LAPACK.
    """
    count, columns = right_side.shape
    band, x = stiffness.copy(), np.zeros((count + _BAND, columns))
    for row in range(count):
        band[row, 0] = inverse = 1 / (band[row, 0] + weights[row] + 1e-9)
        for i in range(1, _BAND + 1):
            for j in range(i, _BAND + 1):
                band[row + i, j - i] -= band[row, i] * band[row, j] * inverse
    for column in range(columns):
        for row in range(count):
            x[row, column] = value = (x[row, column] + right_side[row, column]) * band[row, 0]
            for i in range(1, _BAND + 1):
                x[row + i, column] -= band[row, i] * value
        for row in range(count - 1, -1, -1):
            known = 0.0
            for i in range(_BAND, 0, -1):
                known += band[row, i] * x[row + i, column]
            x[row, column] -= known * band[row, 0]
    return x[:count]


@compiled
def smooth(values: Array, weights: Array, stiffness: Array, tolerance: float) -> Array:
    """Fit a curve to (n, d) values. NaNs are bridged, and values beyond `tolerance` lose their say."""
    count, dimensions = values.shape
    curve, trust, pull = values, np.zeros(count), np.empty((count, dimensions))
    for round_ in range(4):
        settled = round_ > 0
        for row in range(count):
            miss = 0.0
            for axis in range(dimensions):
                miss += (values[row, axis] - curve[row, axis]) ** 2
            earned = 0.0 if np.isnan(miss) else weights[row] / (1 + (miss / tolerance**2) ** 2)
            settled &= abs(earned - trust[row]) <= SETTLED_SHARE * weights[row]
            trust[row] = earned
            for axis in range(dimensions):
                pull[row, axis] = trust[row] * values[row, axis] if trust[row] else 0.0
        if settled:
            break
        curve = solve(trust, stiffness, pull)
    return curve
