"""Turns exact depth into what a RealSense D435 reports."""

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.frame import MILLIMETRE, Depth, Intrinsics
from gourd_perception.simulate.chance import Chance

BASELINE_M = 0.05
DISPARITY_STD_PX = 0.08
STEREO_FOCAL_RATIO = 0.7  # the stereo pair has wider lenses than the colour camera
RANGE_M = (0.2, 10.0)
EDGE_M = 0.02
WINDOW_FOCAL_PX = 900  # windows below are for this focal length


def sense_depth(chance: Chance, exact_m: Array, camera: Intrinsics) -> Depth:
    """Loses what is thin, fattens edges, and adds noise that grows with range, stereo shadows and holes."""
    shape = exact_m.shape

    def window(side_px: int) -> Array:
        return np.ones((int(side_px * camera.fx / WINDOW_FOCAL_PX) | 1,) * 2, np.uint8)

    solid = cv2.morphologyEx(exact_m, cv2.MORPH_CLOSE, window(5))
    ragged = chance.blotches(shape, 12)
    nearest = np.where(ragged > 0.5, cv2.erode(solid, window(9)), cv2.erode(solid, window(5)))
    depth = np.where(solid - nearest > EDGE_M, nearest, solid)
    # Matching fails behind an edge, whose near side fills the window.
    unmatched = (depth - cv2.erode(solid, window(17)) > 3 * EDGE_M) & (ragged < 0.3)
    depth = np.where(chance.happens(0.3, shape), cv2.blur(depth, (3, 3)), depth)  # flying pixels

    noise = 0.5 * chance.rng.standard_normal(shape, np.float32)
    noise += 0.7 * chance.blotches(shape, 6) + 0.5 * chance.blotches(shape, 24)
    depth += noise * depth**2 * np.float32(DISPARITY_STD_PX / (STEREO_FOCAL_RATIO * camera.fx * BASELINE_M))

    # A pixel is in shadow if something to its right covers it in the second camera's image.
    seen_at = np.arange(shape[1], dtype=np.float32) - np.float32(camera.fx * BASELINE_M) / solid
    shadow = seen_at > np.minimum.accumulate(seen_at[:, ::-1], axis=1)[:, ::-1] + 1
    out_of_range = (depth < RANGE_M[0]) | (depth > RANGE_M[1])
    depth[shadow | unmatched | out_of_range | (chance.blotches(shape, 10) > 1.9)] = 0
    return Depth(np.rint(depth / MILLIMETRE).astype(np.uint16), MILLIMETRE)
