"""Finds a fruit of one frame in another, by depth and the camera's poses."""

from collections.abc import Iterable

import numpy as np

from gourd_perception.arrays import Array, transform_points
from gourd_perception.datasets import Label
from gourd_perception.frame import Intrinsics, RgbdFrame
from gourd_perception.fruit import Mask
from gourd_perception.label.canvas import Canvas
from gourd_perception.report.rle import to_pixels

POINTS = 96
SAME_SURFACE_M, THICKEST_M = 0.025, 0.06
LEAST_SHOWING = 0.4


def skin_points(mask: Mask, frame: RgbdFrame, pose: Array) -> Array:
    """Some points of the skin, in the map's frame. None without depth."""
    if not (frame.depth and frame.intrinsics):
        return np.zeros((0, 3))
    depths = frame.depth.metres(mask.window)
    rows, columns = np.nonzero(mask.pixels & ~np.isnan(depths))
    if len(rows) < POINTS:
        return np.zeros((0, 3))
    picks = np.linspace(0, len(rows) - 1, POINTS).astype(int)
    rows, columns = rows[picks], columns[picks]
    z = depths[rows, columns]
    points = frame.intrinsics.rays(np.column_stack([columns + mask.left, rows + mask.top])) * z[:, None]
    return transform_points(pose, points[np.abs(z - np.median(z)) < THICKEST_M]).astype(np.float32)


def in_picture(points: Array, camera: Intrinsics, pose: Array) -> tuple[Array, Array]:
    """The pixels and depths of those that fall inside. None, if they are too few to label."""
    optical = transform_points(np.linalg.inv(pose), points)
    optical = optical[optical[:, 2] > 0.05]
    pixels = np.rint(camera.project(optical)).astype(int) if len(optical) else np.zeros((0, 2), int)
    inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(1)
    inside &= inside.sum() > LEAST_SHOWING * len(points)
    return pixels[inside], optical[inside, 2]


def unlabelled_pixels(points: Array, frame: RgbdFrame, pose: Array, labels: Iterable[Label]) -> Array | None:
    """Where the points show in this frame, unless they are hidden or already have a label."""
    if not (frame.depth and frame.intrinsics):
        return None
    pixels, z = in_picture(points, frame.intrinsics, pose)
    pixels = pixels[np.abs(frame.depth.metres((pixels[:, 1], pixels[:, 0])) - z) < SAME_SURFACE_M]
    if len(pixels) <= LEAST_SHOWING * len(points):
        return None
    taken = (to_pixels(label.mask)[pixels[:, 1], pixels[:, 0]].mean() > 0.4 for label in labels if label.mask)
    return None if any(taken) else pixels


def mask_through(pixels: Array, canvas: Canvas) -> Array | None:
    """None if no one thing covers them."""
    margin = 0.03 * np.ptp(pixels, axis=0).max() + 2
    mask = canvas.in_box([*(pixels.min(0) - margin), *(pixels.max(0) + margin)])
    return mask if mask[pixels[:, 1], pixels[:, 0]].mean() > 0.6 else None
