"""The part of a frame round one fruit."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled
from gourd_perception.frame import Depth, Intrinsics
from gourd_perception.fruit import Mask

MARGIN_PX = 24  # room to look for things in front of the fruit
BORDER_PX = 2  # a mask this close to the image's edge is cut off by it
RAY_STEP_PX = 8  # between two such pixels, even a fisheye's rays are as good as linear
DEPTH_SAMPLES = 500


class Patch(NamedTuple):
    """Mask and depth on one small grid. Its points are (x, y) from the grid's corner."""

    mask: Array
    depth_m: Array
    left: int
    top: int
    image_size: tuple[int, int]
    ray_grid: Array  # of the whole image

    @classmethod
    def cut(cls, mask: Mask, depth: Depth, camera: Intrinsics) -> "Patch":
        height, width = mask.pixels.shape
        left, top = max(int(mask.left) - MARGIN_PX, 0), max(int(mask.top) - MARGIN_PX, 0)
        window = np.s_[top : mask.top + height + MARGIN_PX, left : mask.left + width + MARGIN_PX]
        depth_m = depth.metres(window)
        pixels = Mask(mask.pixels, mask.left - left, mask.top - top).full(depth_m.shape)
        return cls(pixels, depth_m, left, top, depth.values.shape[::-1], _ray_grid(camera))


@lru_cache(maxsize=8)
def _ray_grid(camera: Intrinsics) -> Array:
    return camera.pixel_rays(RAY_STEP_PX)


@compiled
def skin_depths(patch: Patch) -> tuple[Array, int]:
    """An even sample of the depths under the mask, and how many pixels there have one."""
    mask, depths = patch.mask.reshape(-1), patch.depth_m.reshape(-1)
    known, count = np.empty(len(mask) + 1, np.float32), 0
    for pixel in range(len(mask)):
        known[count] = depths[pixel]
        count += mask[pixel] & (depths[pixel] > 0)
    return known[: count : count // DEPTH_SAMPLES + 1], count


@compiled
def rays_at(patch: Patch, points: Array) -> Array:
    """The unit ray that each of (n, 2) points sees."""
    grid, rays = patch.ray_grid, np.empty((len(points), 3))
    for index in range(len(points)):
        x, y = (points[index, 0] + patch.left) / RAY_STEP_PX, (points[index, 1] + patch.top) / RAY_STEP_PX
        column, row = min(max(int(x), 0), grid.shape[1] - 2), min(max(int(y), 0), grid.shape[0] - 2)
        x, y = x - column, y - row
        for axis in range(2):
            upper = (1 - x) * grid[row, column, axis] + x * grid[row, column + 1, axis]
            lower = (1 - x) * grid[row + 1, column, axis] + x * grid[row + 1, column + 1, axis]
            rays[index, axis] = (1 - y) * upper + y * lower
        z = 1 / sqrt(1 + rays[index, 0] ** 2 + rays[index, 1] ** 2)
        rays[index, 0], rays[index, 1], rays[index, 2] = z * rays[index, 0], z * rays[index, 1], z
    return rays


@compiled
def ranges_at(patch: Patch, points: Array, on_fruit: bool) -> Array:
    """Range along the ray at (n, 2) points. NaN in holes, and on the other side of the outline."""
    mask, depth_m, rays = patch.mask, patch.depth_m, rays_at(patch, points)
    ranges = np.empty(len(points))
    for index in range(len(points)):
        x, y = round(points[index, 0]), round(points[index, 1])
        wanted = 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and mask[y, x] == on_fruit
        ranges[index] = depth_m[y, x] / rays[index, 2] if wanted else np.nan
    return ranges


@compiled
def at_border(patch: Patch, points: Array) -> Array:
    near, (width, height) = np.empty(len(points), np.bool_), patch.image_size
    for index in range(len(points)):
        x, y = points[index, 0] + patch.left, points[index, 1] + patch.top
        near[index] = min(x, width - 1 - x, y, height - 1 - y) < BORDER_PX
    return near
