"""Measures one fruit, or says why it cannot be."""

from math import hypot

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.frame import Depth, Intrinsics
from gourd_perception.fruit import FruitShape, Instance, Reason, Unmeasured
from gourd_perception.measure.axis import fit_axis
from gourd_perception.measure.curves import arc_lengths
from gourd_perception.measure.patch import Patch, rays_at, skin_depths
from gourd_perception.measure.screen import longest_possible_m
from gourd_perception.measure.silhouette import outline_of, refine, trace
from gourd_perception.measure.sizes import sized
from gourd_perception.measure.surroundings import covered_sections, depth_is_borrowed, end_states

LEAST_DEPTH_SHARE = 0.12
LEAST_WIDTH_PX = 5
LEAST_SLENDERNESS = 2.3  # a glimpse of one round end has 2
LOOSEST_LENGTH = 0.2  # a length with a larger relative deviation is a guess
MOST_CONTESTED = 0.15


def measure(
    instance: Instance, depth: Depth, camera: Intrinsics, skip_below_m: float = 0.0
) -> FruitShape | Unmeasured:
    """The fruit's shape in the optical frame. One that is surely under `skip_below_m` is only located."""
    if instance.contested > MOST_CONTESTED:
        return Unmeasured(Reason.NO_SHAPE, "its mask runs into another fruit's; look from one side")
    patch, area_px = Patch.cut(instance.mask, depth, camera), int(np.count_nonzero(instance.mask.pixels))
    depths_m, known_px = skin_depths(patch)
    if known_px < max(LEAST_DEPTH_SHARE * area_px, 10):
        return Unmeasured(Reason.NO_DEPTH, f"only {known_px / area_px:.0%} of the fruit has depth")
    depths_m, focal_px = np.sort(depths_m), min(camera.fx, camera.fy)
    if bound := longest_possible_m(patch, depths_m, focal_px, skip_below_m):
        middle = _middle(patch, depths_m, focal_px)
        return Unmeasured(Reason.CLEARLY_SMALL, f"under {bound * 1000:.0f} mm long", middle)

    outline = outline_of(patch.mask)
    silhouette = trace(patch.mask, outline, area_px)
    if silhouette is None or 2 * silhouette.half_width < LEAST_WIDTH_PX:
        return Unmeasured(Reason.NO_SHAPE, "too few pixels to measure; look from closer")
    axis = fit_axis(patch, silhouette)
    if axis and ((covered := covered_sections(patch, silhouette, axis)) & silhouette.whole).any():
        silhouette = refine(patch.mask, outline, silhouette, covered) or silhouette
        axis = fit_axis(patch, silhouette)
    if axis is None or axis.length_std_m > LOOSEST_LENGTH * arc_lengths(axis.points_m)[-1]:
        return Unmeasured(Reason.NO_DEPTH, "too little of the depth lies on one surface")
    if depth_is_borrowed(patch, silhouette, axis):
        return Unmeasured(Reason.NO_DEPTH, "the depth is that of the surface behind the fruit")
    shape = sized(silhouette, axis, end_states(patch, silhouette, axis), instance.edge_std_px)
    if shape.length_m < LEAST_SLENDERNESS * shape.diameter_m:
        return Unmeasured(Reason.NO_SHAPE, "a glimpse or an end-on view shows no axis", shape.position_m)
    return shape


def _middle(patch: Patch, depths_m: Array, focal_px: float) -> Array:
    """The point one radius behind the skin at the middle of a small, whole fruit."""
    rows, columns = np.nonzero(patch.mask)
    pixels = np.column_stack([columns, rows]).astype(float)
    centre = pixels[np.abs(pixels - pixels.mean(0)).sum(1).argmin()]
    half_width_px = len(pixels) / hypot(*np.ptp(pixels, axis=0)) / 2
    skin_m = float(depths_m[len(depths_m) // 2])
    ray = rays_at(patch, centre[None])[0]
    return ray / ray[2] * skin_m * (1 + half_width_px / focal_px)
