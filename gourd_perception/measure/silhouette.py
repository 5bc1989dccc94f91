"""The fruit as the image shows it: a midline from tip to tip, and the width at each station on it."""

from math import floor, hypot
from typing import NamedTuple

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled, inlined
from gourd_perception.measure.curves import arc_lengths, differences, resample
from gourd_perception.measure.seed import seed_path
from gourd_perception.measure.smoothing import penalty, smooth

STATIONS = 80
DOUBTFUL_WEIGHT = 0.003  # cut sections count only where there is nothing better


class Silhouette(NamedTuple):
    """Cross-sections at evenly spaced stations, in pixels. A station in a gap has NaN for its section."""

    points: Array
    normals: Array
    spacing: float
    offsets: Array  # of each section's middle from its station, along the normal
    half_widths: Array
    whole: Array  # nothing has cut the section short
    half_width: float  # of the body
    caps: int  # how many stations each rounded end takes up


@compiled
def across(silhouette: Silhouette, distances: Array) -> Array:
    """The points at (stations, k) signed distances from the midline, one station after the other."""
    count, each = distances.shape
    middles, normals, points = silhouette.points, silhouette.normals, np.empty((count * each, 2))
    for station in range(count):
        for index in range(each):
            for axis in range(2):
                aside = distances[station, index] * normals[station, axis]
                points[station * each + index, axis] = middles[station, axis] + aside
    return points


@compiled
def section_weights(silhouette: Silhouette, cap_weight: float) -> Array:
    weights = np.empty(STATIONS)
    for station in range(STATIONS):
        in_cap = min(station, STATIONS - 1 - station) < silhouette.caps
        weights[station] = (1 if silhouette.whole[station] else DOUBTFUL_WEIGHT) * (
            cap_weight if in_cap else 1
        )
    return weights


def outline_of(mask: Array) -> Array:
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.concatenate(contours)[:, 0].astype(float)


def trace(mask: Array, outline: Array, area_px: int) -> Silhouette | None:
    """Moves a path to the middles of its own cross-sections, until it is the mask's midline."""
    rough, half_width = seed_path(mask, area_px)
    if len(rough) < 2:
        return None
    spacing = arc_lengths(rough)[-1] / (STATIONS - 1)
    path = _smoothed(resample(rough, STATIONS, 0.0, 0.0), np.ones(STATIONS), 0.8 * half_width, spacing)
    uncovered = np.zeros(STATIONS, bool)
    silhouette = _along(mask, outline, path, half_width, uncovered)
    for _ in range(2):
        silhouette = silhouette and refine(mask, outline, silhouette, uncovered)
    return silhouette


@compiled
def refine(mask: Array, outline: Array, silhouette: Silhouette, covered: Array) -> Silhouette | None:
    """One more round, leaving out any sections that depth has shown to be `covered`."""
    # Every line through a round cap's centre halves it, so the caps say little about direction.
    weights = section_weights(silhouette, 0.2)
    for station in range(STATIONS):
        weights[station] = DOUBTFUL_WEIGHT if covered[station] else weights[station]
    middles = across(silhouette, silhouette.offsets.reshape(-1, 1))
    path = _smoothed(middles, weights, silhouette.half_width, silhouette.spacing)
    return _along(mask, outline, path, silhouette.half_width, covered)


@compiled
def _along(mask: Array, outline: Array, path: Array, half_width: float, covered: Array) -> Silhouette | None:
    points, normals, spacing = _stations(outline, path, half_width)
    if not spacing > 0.05:
        return None
    offsets, half_widths = _sections(mask, points, normals, half_width)
    count, body = _upper_quartile(half_widths)
    if count < STATIONS // 5:
        return None
    caps = min(max(round(body / spacing), 3), STATIONS // 3)
    whole = _uncut(half_widths) & ~covered
    return Silhouette(points, normals, spacing, offsets, half_widths, whole, body, caps)


@compiled
def _upper_quartile(values: Array) -> tuple[int, float]:
    """How many of the values are positive, and their quartile. numba's own sort takes seconds to compile."""
    ascending, count = np.zeros(len(values) + 1), 0
    for value in values:
        if value > 0:
            place, count = count, count + 1
            while place and ascending[place - 1] > value:
                ascending[place], place = ascending[place - 1], place - 1
            ascending[place] = value
    return count, ascending[count * 3 // 4]


@compiled
def _smoothed(points: Array, weights: Array, half_width: float, spacing: float) -> Array:
    # A fruit bends over no less than about its own radius.
    scale = max(0.6 * half_width / max(spacing, 1e-3), 2.5)
    stiffness = penalty(STATIONS, 0.02 * scale**4, min(scale, 40.0) ** 6)
    return smooth(points, weights, stiffness, 1 + 0.12 * half_width)


@compiled
def _stations(outline: Array, path: Array, half_width: float) -> tuple[Array, Array, float]:
    """Their points, from tip to tip along the path, their normals, and their spacing."""
    start, end = (
        _reach(outline, path[0], path[1], half_width),
        _reach(outline, path[-1], path[-2], half_width),
    )
    points = resample(path, STATIONS, -start, -end)
    steps, normals = differences(points), np.empty((STATIONS, 2))
    for station in range(STATIONS):
        size = max(np.sqrt(steps[station, 0] ** 2 + steps[station, 1] ** 2), 1e-12)
        normals[station, 0], normals[station, 1] = steps[station, 1] / size, -steps[station, 0] / size
    return points, normals, hypot(steps[STATIONS // 2, 0], steps[STATIONS // 2, 1])


@compiled
def _reach(outline: Array, end: Array, before: Array, half_width: float) -> float:
    """How far the outline reaches beyond a path's end."""
    size = hypot(end[0] - before[0], end[1] - before[1])
    dx, dy, furthest = (end[0] - before[0]) / size, (end[1] - before[1]) / size, -np.inf
    for index in range(len(outline)):
        x, y = outline[index, 0] - end[0], outline[index, 1] - end[1]
        ahead, aside = x * dx + y * dy, x * dy - y * dx
        if abs(aside) < 1.2 * half_width + 1 and abs(ahead) < 3 * half_width + 2:
            furthest = max(furthest, ahead)
    # The outline runs through the centres of the last pixels, a little inside the true edge.
    return furthest + 0.35 if furthest > -np.inf else 0.0


@inlined
def _coverage(mask: Array, x: float, y: float) -> float:
    """The mask, interpolated, so that its edge is where this is one half."""
    left, top = floor(x), floor(y)
    x, y = x - left, y - top
    upper = (1 - x) * _is_set(mask, left, top) + x * _is_set(mask, left + 1, top)
    return (1 - y) * upper + y * (
        (1 - x) * _is_set(mask, left, top + 1) + x * _is_set(mask, left + 1, top + 1)
    )


@inlined
def _is_set(mask: Array, x: int, y: int) -> bool:
    return 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and mask[y, x]


@inlined
def _to_edge(mask: Array, x: float, y: float, dx: float, dy: float) -> float:
    """How far the mask goes on from a point inside it."""
    steps = 0  # whole pixels are quicker to read, and will do until the edge is near
    while _is_set(mask, floor(x + (steps + 1) * dx + 0.5), floor(y + (steps + 1) * dy + 0.5)):
        steps += 1
    steps = max(steps - 1, 0)
    while _coverage(mask, x + (steps + 1) * dx, y + (steps + 1) * dy) >= 0.5:
        steps += 1
    distance, step = float(steps), 1.0
    for _ in range(4):
        step /= 2
        distance += step * (_coverage(mask, x + (distance + step) * dx, y + (distance + step) * dy) >= 0.5)
    return distance + step / 2


@compiled
def _sections(mask: Array, points: Array, normals: Array, half_width: float) -> tuple[Array, Array]:
    """The middle and half-length of the run of mask that lies nearest each point along its normal."""
    offsets, half_widths = np.full(len(points), np.nan), np.full(len(points), np.nan)
    for index in range(len(points)):
        x, y, dx, dy = points[index, 0], points[index, 1], normals[index, 0], normals[index, 1]
        for attempt in range(1, int(2.4 * half_width) + 4):
            start = attempt // 2 * (1 if attempt % 2 else -1)
            if _coverage(mask, x + start * dx, y + start * dy) < 0.5:
                continue
            ahead = start + _to_edge(mask, x + start * dx, y + start * dy, dx, dy)
            behind = start - _to_edge(mask, x + start * dx, y + start * dy, -dx, -dy)
            offsets[index], half_widths[index] = (ahead + behind) / 2, (ahead - behind) / 2
            break
    return offsets, half_widths


@compiled
def _uncut(half_widths: Array) -> Array:
    """A fruit swells and then tapers, so a section that is narrow between wider ones has been cut."""
    count = len(half_widths)
    widest_before = np.zeros(count + 1)
    for index in range(count):
        wider = half_widths[index] > widest_before[index]
        widest_before[index + 1] = half_widths[index] if wider else widest_before[index]
    whole = np.ones(count, np.bool_)
    widest_after = 0.0
    for index in range(count - 2, 0, -1):
        expected = min(widest_before[index], widest_after)
        if expected > 0 and not half_widths[index] > 0.85 * expected - 0.5:
            whole[index - 1] = whole[index] = whole[index + 1] = False
        if half_widths[index] > widest_after:
            widest_after = half_widths[index]
    return whole
