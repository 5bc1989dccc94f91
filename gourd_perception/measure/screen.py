"""A cheap first look, which spares clearly small fruit the centreline fit."""

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.measure.patch import MARGIN_PX, Patch, at_border

FORESHORTENING = 1.15  # of a tilt too slight to show in the depth's spread


def longest_possible_m(patch: Patch, depths_m: Array, focal_px: float, limit_m: float) -> float | None:
    """An upper bound on the length, if there is one below `limit_m`. `depths_m` is sorted.

    A fruit that may go on behind something, or outside the image, has no upper bound.
    """
    near, far = depths_m[len(depths_m) // 20], depths_m[-1 - len(depths_m) // 20]
    pixel_m = far / focal_px
    mask = patch.mask.view(np.uint8)
    if (max(mask.shape) - 2 * MARGIN_PX) * pixel_m > limit_m:
        return None
    left, top, width, height = cv2.boundingRect(mask)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if (
        len(contours) > 1
        or at_border(patch, np.array([[left, top], [left + width - 1, top + height - 1]], float)).any()
    ):
        return None
    bound = FORESHORTENING * float(np.hypot(cv2.arcLength(contours[0], True) / 2 * pixel_m, far - near))
    ring = patch.depth_m[cv2.dilate(mask, np.ones((15, 15), np.uint8)) > mask]
    in_front, known = np.count_nonzero(ring < near - 0.005), np.count_nonzero(~np.isnan(ring))
    unobstructed = in_front < 0.01 * len(ring) and known > 0.8 * len(ring)
    return bound if unobstructed and bound < limit_m else None
