"""Lifts a silhouette into 3D: range from the mask's interior, and the axis one radius behind the skin."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled, kernel
from gourd_perception.measure.curves import arc_lengths, differences
from gourd_perception.measure.patch import Patch, ranges_at, rays_at
from gourd_perception.measure.silhouette import STATIONS, Silhouette, across, section_weights
from gourd_perception.measure.smoothing import penalty, smooth, solve
from gourd_perception.measure.spheres import inscribed_spheres, skin_ranges, sphere_ranges

ACROSS = np.array([-0.5, -0.25, 0.0, 0.25, 0.5])  # where depth is read, in half-widths: edges fly
STEEPEST_SLOPE = 3.5  # 74 degrees out of the image plane
LEAST_SUPPORT = 0.25  # the share of the stations that must have depth on the fruit
NOISE_PATCH_PX = 8  # stereo errors are alike over about this distance
NO_RANGE_M = 1e3
_ON_AND_BESIDE = np.tile([0.0, 1.0], (STATIONS, 1))


@compiled
def range_noise_m(range_m: float) -> float:
    """A D435's stereo error, plus the unevenness of the skin."""
    return 0.001 + 0.0025 * range_m**2


class Axis(NamedTuple):
    """The 3D axis behind each station, from one tip of the silhouette to the other."""

    points_m: Array
    ranges_m: Array
    skin_m: Array  # the range of the skin in front of the axis
    radii_m: Array
    slopes: Array  # the tangent of the tilt away from the camera
    pixel_m: float  # the size of a pixel on the fruit
    length_std_m: float  # from depth noise and missing depth alone


@compiled
def fit_axis(patch: Patch, silhouette: Silhouette) -> Axis | None:
    """None if too little of the depth agrees on one surface."""
    half_widths = _body_half_widths(silhouette)
    skin = ranges_at(patch, across(silhouette, half_widths[:, None] * ACROSS), True).reshape(STATIONS, -1)
    rays, angle_per_px = _lines_of_sight(rays_at(patch, across(silhouette, _ON_AND_BESIDE)))
    angles, half_angles = arc_lengths(rays), half_widths * angle_per_px
    half_angle = float(half_angles.max())

    skin_m = _consensus(skin, angles, half_angle)
    distance = float(skin_m[STATIONS // 2])
    if not distance > 0:
        return None
    radius, noise = distance * half_angle, range_noise_m(distance)
    station_noise = noise * max(NOISE_PATCH_PX / silhouette.spacing, 1) ** 0.5
    tolerance = 0.4 * radius + 3 * noise
    stiffness = _stiffness(silhouette, float(angles[-1]), skin_m, station_noise)

    spheres, sideways = inscribed_spheres(angles, half_angles), half_angles[:, None] * ACROSS
    ranges = skin_m + radius
    for _ in range(2):
        centres, weights, found = sphere_ranges(skin, skin_m, ranges, angles, sideways, spheres, tolerance)
        if found < LEAST_SUPPORT * STATIONS:
            return None
        # Under perspective, it is inverse range that runs straight along a straight fruit.
        nearness = smooth(distance**2 / centres, weights, stiffness, tolerance / 2).ravel()
        if not nearness.min() > 0:
            return None
        ranges = distance**2 / nearness
        skin_m = skin_ranges(ranges, angles, spheres)

    slopes, gradient = _tilts(ranges, angles)
    variance = (gradient * solve(weights, stiffness, gradient)).sum()
    if not (ranges.min() > radius and np.isfinite(variance)):
        return None
    return Axis(
        points_m=rays * ranges[:, None],
        ranges_m=ranges,
        skin_m=skin_m,
        radii_m=ranges * half_angles,
        slopes=slopes,
        pixel_m=distance * float(angle_per_px[STATIONS // 2]),
        length_std_m=station_noise * max(variance, 0) ** 0.5,
    )


@compiled
def _body_half_widths(silhouette: Silhouette) -> Array:
    """Half-widths without pixel noise, and carried across whatever hides the body."""
    caps, weights = silhouette.caps, section_weights(silhouette, 0.0)
    scale = max(0.4 * silhouette.half_width / silhouette.spacing, 2.0)
    stiffness, tolerance = penalty(STATIONS, 0.1 * scale**4, 8 * scale**6), 1 + 0.1 * silhouette.half_width
    seen = silhouette.half_widths
    smoothed = smooth(seen.reshape(-1, 1), np.maximum(weights, 1e-4), stiffness, tolerance).ravel()
    for station in range(STATIONS):
        narrower_cap = min(station, STATIONS - 1 - station) < caps and seen[station] < smoothed[station]
        smoothed[station] = max(seen[station] if narrower_cap else smoothed[station], 0.1)
    return smoothed


@compiled
def _lines_of_sight(on_and_beside: Array) -> tuple[Array, Array]:
    """Each station's unit ray, and the angle across the fruit that a pixel spans there."""
    rays, angle_per_px = on_and_beside[::2].copy(), np.empty(STATIONS)
    along = differences(rays)
    for station in range(STATIONS):
        sideways_squared = along_squared = skew = 0.0
        for axis in range(3):
            sideways = on_and_beside[2 * station + 1, axis] - rays[station, axis]
            sideways_squared += sideways**2
            along_squared += along[station, axis] ** 2
            skew += sideways * along[station, axis]
        # Off the optical axis, square in the image is not square in space.
        angle_per_px[station] = sqrt(sideways_squared - skew**2 / along_squared)
    return rays, angle_per_px


@compiled
def _tilts(ranges: Array, angles: Array) -> tuple[Array, Array]:
    """Each station's slope, and as a column, how the length answers to its range."""
    slopes = differences(ranges) / (ranges * differences(angles))
    sines = slopes / np.sqrt(1 + slopes**2)
    gradient = -differences(sines)
    gradient[0] -= sines[0]
    gradient[-1] += sines[-1]
    return slopes, gradient.reshape(-1, 1)


@compiled
def _stiffness(silhouette: Silhouette, angle: float, ranges: Array, noise_m: float) -> Array:
    """A fruit is expected to bend about as much towards the camera as it visibly does across the image."""
    length_m = angle * ranges[STATIONS // 2]
    slope = (ranges[-1] - ranges[0]) / length_m
    visible_bend = arc_lengths(silhouette.normals)[-1]
    slope_change = (0.25 + 0.2 * visible_bend) * (1 + slope**2)
    cost = (noise_m / (slope_change * length_m / STATIONS)) ** 2 * STATIONS
    return penalty(STATIONS, cost, cost * (STATIONS / 16) ** 2)


@compiled
def _consensus(skin: Array, angles: Array, half_angle: float) -> Array:
    """The gentle parabola in range that most stations lie on, tried through triples of them."""
    count = len(skin)
    nearest, known, found = np.full(count, NO_RANGE_M), np.zeros(count, np.int64), 0
    for station in range(count):
        for value in skin[station]:
            if value < nearest[station]:  # wrong depth inside a mask is mostly background
                nearest[station] = value
        if nearest[station] < NO_RANGE_M:
            known[found] = station
            found += 1
    best, curve, best_score = np.full(count, np.nan), np.empty(count), 0.0
    picks = min(found, 12)
    for i in range(picks):
        for j in range(i + 1, picks):
            for k in range(j + 1, picks):
                a = known[(2 * i + 1) * found // (2 * picks)]
                b = known[(2 * j + 1) * found // (2 * picks)]
                c = known[(2 * k + 1) * found // (2 * picks)]
                slope = (nearest[c] - nearest[a]) / (angles[c] - angles[a])
                bow = (slope - (nearest[b] - nearest[a]) / (angles[b] - angles[a])) / (angles[c] - angles[b])
                tilt = (slope + bow * (angles[-1] - angles[a] - angles[c])) / nearest[b]
                turn = bow * angles[-1] / nearest[b]
                if abs(tilt) + abs(turn) > STEEPEST_SLOPE:
                    continue
                tolerance = 0.4 * half_angle * nearest[b] + 3 * range_noise_m(nearest[b])
                for station in range(count):
                    from_a, from_c = angles[station] - angles[a], angles[station] - angles[c]
                    curve[station] = nearest[a] + from_a * (slope + bow * from_c)
                score = _support(curve, nearest, tolerance) - 0.08 * count * (turn / (1 + tilt**2)) ** 2
                if score > best_score:
                    best, curve, best_score = curve, best, score
    return best


@kernel
def _support(curve: Array, ranges: Array, tolerance: float) -> float:
    score = 0.0
    for station in range(len(curve)):
        miss = (ranges[station] - curve[station]) / tolerance
        # Depth in front of a visible fruit is harder to explain than depth behind it.
        score += -0.4 if miss < -2 else max(1 - miss**2, 0.0)
    return score
