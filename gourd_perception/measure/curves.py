"""Polylines in two or three dimensions."""

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled


@compiled
def arc_lengths(points: Array) -> Array:
    """The distance along the line to each point."""
    arc = np.zeros(len(points))
    for row in range(1, len(points)):
        squared = 0.0
        for axis in range(points.shape[1]):
            squared += (points[row, axis] - points[row - 1, axis]) ** 2
        arc[row] = arc[row - 1] + np.sqrt(squared)
    return arc


@compiled
def resample(points: Array, count: int, trim_start: float, trim_end: float) -> Array:
    """Evenly spaced points, after trimming the ends. A negative trim extends that end in a straight line."""
    arc = arc_lengths(points)
    result = np.empty((count, points.shape[1]))
    row = 0
    for index in range(count):
        wanted = trim_start + (arc[-1] - trim_end - trim_start) * index / (count - 1)
        while row < len(points) - 2 and arc[row + 1] < wanted:
            row += 1
        share = (wanted - arc[row]) / max(arc[row + 1] - arc[row], 1e-12)
        for axis in range(points.shape[1]):
            result[index, axis] = points[row, axis] + share * (points[row + 1, axis] - points[row, axis])
    return result


@compiled
def differences(values: Array) -> Array:
    """Change per step along the first axis, as `np.gradient` has it."""
    count = len(values)
    rows, steps = values.reshape(count, -1), np.empty((count, values.size // count))
    for row in range(count):
        before, after = max(row - 1, 0), min(row + 1, count - 1)
        for axis in range(steps.shape[1]):
            steps[row, axis] = (rows[after, axis] - rows[before, axis]) / (after - before)
    return steps.reshape(values.shape)
