"""Reads the depth just outside the outline, to learn what hides the fruit."""

from math import hypot

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled
from gourd_perception.fruit import End
from gourd_perception.measure.axis import Axis, range_noise_m
from gourd_perception.measure.patch import Patch, at_border, ranges_at
from gourd_perception.measure.silhouette import STATIONS, Silhouette, across

SIDES = np.array([-1.0, 1.0])
EDGE_PROBE_PX, FLANK_PROBE_PX = 3, 20
# Pixels beyond a tip, and half-widths to its side.
TIP_PROBES = np.array([(ahead, aside) for ahead in (2.5, 5.0, 9.0) for aside in (-0.7, -0.35, 0, 0.35, 0.7)])
FAR_TIP_PROBES = np.array(
    [(ahead, aside) for ahead in (9.0, 13.0, 17.0) for aside in (-0.8, -0.4, 0, 0.4, 0.8)]
)
TOUCHING_SHARE = 0.7
ON_THE_TIP = np.array([(0, -0.7), (0, 0), (0, 0.7)])


def covered_sections(patch: Patch, silhouette: Silhouette, axis: Axis) -> Array:
    """Sections that end at something in front of the fruit, or at the image's border."""
    edges = np.fmax(silhouette.half_widths, 0)[:, None] * SIDES
    edges += np.where(silhouette.half_widths > 0, silhouette.offsets, 0)[:, None]
    outside = ranges_at(patch, across(silhouette, edges + EDGE_PROBE_PX * SIDES), False)
    covered = (outside < _nearest_own_skin(axis).repeat(2)) | at_border(patch, across(silhouette, edges))
    return covered[::2] | covered[1::2]


def end_states(patch: Patch, silhouette: Silhouette, axis: Axis) -> tuple[End, End]:
    """Whether each of the silhouette's tips is the fruit's."""
    own_skin_m, radius_m = _nearest_own_skin(axis), float(axis.radii_m.max())
    states, caps = [], silhouette.caps
    for tip, inwards in ((0, np.s_[:]), (STATIONS - 1, np.s_[::-1])):
        half_widths = silhouette.half_widths[inwards][:caps]
        end_width = float(np.fmax.reduce(half_widths, initial=1.0))
        if at_border(patch, _past_tip(silhouette, tip, ON_THE_TIP, end_width)).any():
            states.append(End.OUT_OF_FRAME)
            continue
        beyond = ranges_at(patch, _past_tip(silhouette, tip, TIP_PROBES, end_width), False)
        in_front = np.count_nonzero(beyond < own_skin_m[inwards][: caps + 1].min())
        covered = in_front >= max(0.3 * np.count_nonzero(beyond > 0), 2)
        # A stalk is narrow. What runs on at full width is more of the fruit, or something that it enters.
        further = ranges_at(patch, _past_tip(silhouette, tip, FAR_TIP_PROBES, end_width), False)
        covered |= np.count_nonzero(further < axis.ranges_m[tip]) > TOUCHING_SHARE * len(further)

        # Where depth cannot tell, a square or slanted cut gives the occluder away.
        clear = np.count_nonzero(beyond > axis.ranges_m[tip] + radius_m) > len(beyond) / 3
        near_tip = max(caps // 6, 1)
        square = half_widths[near_tip] > 0.9 * end_width > 0.6 * silhouette.half_width
        slanted = abs(silhouette.offsets[inwards][near_tip]) > 0.5 * silhouette.half_width + 1
        states.append(End.HIDDEN if covered or ((square or slanted) and not clear) else End.VISIBLE)
    return states[0], states[1]


def depth_is_borrowed(patch: Patch, silhouette: Silhouette, axis: Axis) -> bool:
    """Stereo can miss a thin fruit and report the leaf behind it, which runs on flat to both sides."""
    reach = np.full((STATIONS, 1), silhouette.half_width + FLANK_PROBE_PX)
    flanks = ranges_at(patch, across(silhouette, reach * SIDES), False)
    flat = np.abs((flanks[::2] + flanks[1::2]) / 2 - axis.skin_m) < 0.5 * axis.radii_m.max()
    return bool(np.count_nonzero(flat) > 0.6 * STATIONS)


def _nearest_own_skin(axis: Axis) -> Array:
    """Anything nearer than this, beside a station, is not the fruit's own fattened edge."""
    noise = range_noise_m(float(axis.ranges_m[STATIONS // 2]))
    return axis.skin_m - 3 * noise - 5 * axis.pixel_m * np.abs(axis.slopes)


@compiled
def _past_tip(silhouette: Silhouette, tip: int, probes: Array, half_width: float) -> Array:
    end, before = silhouette.points[tip], silhouette.points[abs(tip - 1)]
    step, points = max(hypot(end[0] - before[0], end[1] - before[1]), 1e-12), np.empty(probes.shape)
    for index in range(len(probes)):
        for axis in range(2):
            ahead, aside = (end[axis] - before[axis]) / step, half_width * silhouette.normals[tip, axis]
            points[index, axis] = end[axis] + probes[index, 0] * ahead + probes[index, 1] * aside
    return points
