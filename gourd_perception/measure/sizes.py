"""From an axis to the fruit's sizes, and how far each can be trusted."""

from math import acos, hypot, pi, sqrt

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled
from gourd_perception.fruit import End, FruitShape
from gourd_perception.measure.axis import Axis
from gourd_perception.measure.curves import arc_lengths, resample
from gourd_perception.measure.silhouette import STATIONS, Silhouette

CENTRELINE_POINTS = 33
ALONG = np.linspace(0, 1, CENTRELINE_POINTS)
LOST_TIP_EDGES, BLUNT = 7.0, 0.8
DEPTH_SCALE_STD = 0.01  # a factory-calibrated RealSense is within 2%
ROUNDNESS_STD = 0.02  # warts and ridges make each side view a little wider or narrower


def sized(silhouette: Silhouette, axis: Axis, ends: tuple[End, End], edge_std_px: float) -> FruitShape:
    arc, edge_m = arc_lengths(axis.points_m), edge_std_px * axis.pixel_m
    overshoots, lost = [], []
    for inwards, end in zip((np.s_[:], np.s_[::-1]), ends, strict=True):
        overshoots.append(min(_overshoot_m(silhouette, axis, inwards), float(arc[-1]) / 4))
        lost.append(_lost_tip_m(axis.radii_m[inwards], arc, edge_m) if end is End.VISIBLE else 0.0)
    length = float(arc[-1]) - sum(overshoots) + sum(lost)
    centreline = resample(axis.points_m, CENTRELINE_POINTS, overshoots[0] - lost[0], overshoots[1] - lost[1])
    radii = np.interp(ALONG * arc[-1], arc, axis.radii_m)

    body = np.s_[silhouette.caps : -silhouette.caps]
    widest = silhouette.caps + int(axis.radii_m[body].argmax())
    diameter = 2 * float(axis.radii_m[widest])
    visibility = int(np.count_nonzero(silhouette.whole[body])) / (STATIONS - 2 * silhouette.caps)

    # Tips are less sharp than flanks, and a tilt stretches their error.
    tips_m = 1.5 * edge_m * hypot(1, 1, axis.slopes[0], axis.slopes[-1])
    corrections_m = hypot(0.15 * sum(overshoots), 0.5 * sum(lost))
    bridged_m = 0.015 * length * (1 - visibility) + 0.12 * length * (1 - visibility) ** 2
    unseen_width_m = 0.0 if silhouette.whole[widest] else 0.08 * diameter * (1 - visibility)
    return FruitShape(
        centreline_m=centreline,
        radii_m=radii,
        position_m=centreline[CENTRELINE_POINTS // 2],
        length_m=length,
        length_std_m=hypot(DEPTH_SCALE_STD * length, axis.length_std_m, tips_m, corrections_m, bridged_m),
        diameter_m=diameter,
        diameter_std_m=hypot(
            DEPTH_SCALE_STD * diameter, ROUNDNESS_STD * diameter, 2**0.5 * edge_m, unseen_width_m
        ),
        curvature_per_m=_turn_rad(centreline) / (0.75 * length),
        volume_m3=pi * float(radii @ radii) * length / (CENTRELINE_POINTS - 1),
        ends=ends,
        visibility=visibility,
        occluded=visibility < 0.95,
    )


def _lost_tip_m(radii_m: Array, arc_m: Array, edge_m: float) -> float:
    """A mask ends where the fruit gets too thin for it, which for a pointed end is well short of the tip."""
    widest = radii_m.max()
    bluntness = np.interp(widest, arc_m, radii_m) / widest  # 1 for a hemisphere
    return float(LOST_TIP_EDGES * edge_m * max(BLUNT - bluntness, 0))


def _overshoot_m(silhouette: Silhouette, axis: Axis, inwards: slice) -> float:
    """How far the axis runs past the true tip before it reaches the silhouette's.

    A tilted fruit's outline is drawn by the shoulder of its cap, not by the apex.
    The cap is taken as a conic of revolution, whose outline is w^2 = 2 rho x - k x^2.
    """
    caps = silhouette.caps
    constant, linear, quadratic = _parabola(np.fmax(silhouette.half_widths[inwards][1 : caps + 1], 0) ** 2)
    k = min(max(-quadratic / silhouette.spacing**2, 0.0), 1.0)
    # The slope of w^2 where it is zero, which need not be exactly at the first station.
    rho_px = max(linear**2 - 4 * constant * quadratic, 0) ** 0.5 / silhouette.spacing / 2
    rho_px = min(rho_px, silhouette.half_width)
    slope = float(axis.slopes[inwards][caps // 2])
    sine_squared = slope**2 / (1 + slope**2)
    rho_m = rho_px * axis.pixel_m * axis.ranges_m[inwards][caps] / axis.ranges_m[STATIONS // 2]
    return float(rho_m * sine_squared * hypot(1, slope) / (1 + (1 - k * sine_squared) ** 0.5))


@compiled
def _parabola(values: Array) -> tuple[float, float, float]:
    """The best fit's coefficients, with x = 0 in the middle of the values."""
    count, spread = len(values), (len(values) ** 2 - 1) / 12
    mean = linear = quadratic = 0.0
    for index in range(count):
        x = index - (count - 1) / 2
        mean += values[index] / count
        linear += values[index] * x / (count * spread)
        quadratic += values[index] * (x**2 - spread) / (count * spread * (count**2 - 4) / 15)
    return mean - quadratic * spread, linear, quadratic


@compiled
def _turn_rad(line: Array) -> float:
    """Between the first and last quarters. Over their distance, it is 1/R for an arc of a circle."""
    quarter, turn = len(line) // 4, 0.0
    for a, b, c in ((0, quarter, -1 - quarter), (quarter, -1 - quarter, -1)):
        before, after = line[b] - line[a], line[c] - line[b]
        cosine = (before * after).sum() / sqrt((before * before).sum() * (after * after).sum() + 1e-30)
        turn += acos(min(max(cosine, -1.0), 1.0))
    return turn
