"""A first, rough path through a mask of any shape, and across the gaps between its pieces."""

from math import sqrt

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled

SAMPLES, LEAST_SAMPLES = 150, 8
JUMP_COST = 1000  # so that a gap is crossed only where no way leads round it
# A way's cost is an integer whose low bits name its cell, so that the cheapest is a vectorised minimum.
CELL_BITS, COST_STEPS, SETTLED = 20, 1024, 1 << 62


@compiled
def seed_path(mask: Array, area_px: int) -> tuple[Array, float]:
    """The middles of slices at equal walking distance from one end, and the mean half-width."""
    step = max(1, round(sqrt(area_px / SAMPLES)))
    rows, columns = np.nonzero(mask[::step, ::step])
    if len(rows) < LEAST_SAMPLES:
        return np.zeros((0, 2)), 0.0
    distance = _walk(columns, rows, int(_walk(columns, rows, len(rows) // 2).argmax()))
    length = distance.max() + 1
    width = len(rows) / length
    count = max(3, round(1.3 * length / width))
    middles, cells, filled = np.zeros((count, 2)), np.zeros(count), 0
    for cell in range(len(rows)):
        index = int(distance[cell] * count / length)
        middles[index, 0] += columns[cell]
        middles[index, 1] += rows[cell]
        cells[index] += 1
    for index in range(count):
        for axis in range(2 if cells[index] else 0):
            middles[filled, axis] = step * middles[index, axis] / cells[index]
        filled += cells[index] > 0
    return middles[:filled], step * width / 2


@compiled
def _walk(columns: Array, rows: Array, start: int) -> Array:
    """Dijkstra's distances from one cell to all others."""
    count, x, y = len(rows), columns.astype(np.float32), rows.astype(np.float32)
    costs, distance = np.full(count, SETTLED - 1), np.zeros(count, np.float32)
    cheapest = start + 0
    for _ in range(count):
        here = cheapest % (1 << CELL_BITS)
        here_x, here_y, cost, walked = x[here], y[here], cheapest - here, distance[here]
        costs[here], cheapest = SETTLED, SETTLED
        for other in range(count):
            gap = sqrt((x[other] - here_x) ** 2 + (y[other] - here_y) ** 2)
            price = np.int64(gap * np.float32(COST_STEPS if gap < 2.5 else COST_STEPS * JUMP_COST))
            through_here = cost + (price << CELL_BITS) + other
            better = (through_here < costs[other]) & (costs[other] != SETTLED)
            distance[other] = walked + gap if better else distance[other]
            costs[other] = through_here if better else costs[other]
        for other in range(count):
            cheapest = min(cheapest, costs[other])
    return distance
