"""Moves depth from its own camera onto the colour image's pixels."""

from functools import lru_cache

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled
from gourd_perception.frame import Depth, Intrinsics


def register(
    depth: Depth, depth_camera: Intrinsics, color_camera: Intrinsics, depth_in_color: Array
) -> Depth:
    """`depth_in_color` is the 4x4 pose of the depth camera in the colour camera's frame."""
    depth_camera.require_size_of(depth.values, "depth image")
    pinhole, to_distorted = _pinhole_for(color_camera)
    registered = np.zeros((pinhole.height, pinhole.width), np.float32)
    # Slightly more than one depth pixel, so that slanted surfaces show no cracks.
    footprint = 0.55 * max(pinhole.fx / depth_camera.fx, pinhole.fy / depth_camera.fy)
    projection = np.ascontiguousarray(pinhole.matrix @ depth_in_color[:3])
    _splat(depth.metres(), _rays(depth_camera), projection, footprint, registered)
    if to_distorted is not None:
        registered = cv2.remap(registered, to_distorted, None, cv2.INTER_NEAREST)
    return Depth(registered, 1.0)


@lru_cache(maxsize=4)
def _rays(camera: Intrinsics) -> Array:
    return camera.pixel_rays()[..., :2].astype(np.float32)


@lru_cache(maxsize=4)
def _pinhole_for(camera: Intrinsics) -> tuple[Intrinsics, Array | None]:
    """An undistorted camera that sees all that `camera` does, and where each pixel is in it."""
    if not camera.distorted:
        return camera, None
    size = np.array([camera.width, camera.height])
    pixels = np.clip(_rays(camera) * (camera.fx, camera.fy), -size, size)
    low = np.floor(pixels.min((0, 1)))
    width, height = (np.ceil(pixels.max((0, 1))) - low + 1).astype(int).tolist()
    return Intrinsics(width, height, camera.fx, camera.fy, *-low), (pixels - low).astype(np.float32)


@compiled
def _splat(depth: Array, rays: Array, projection: Array, footprint: float, registered: Array) -> None:
    height, width = registered.shape
    p = projection
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            x, y = rays[row, column, 0] * z, rays[row, column, 1] * z
            new_z = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
            if not new_z > 0:
                continue
            u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / new_z
            v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / new_z
            if not (-footprint < u < width and -footprint < v < height):
                continue
            for to_y in range(int(v - footprint + 1), min(int(v + footprint) + 1, height)):
                for to_x in range(int(u - footprint + 1), min(int(u + footprint) + 1, width)):
                    if min(to_x, to_y) >= 0 and not 0 < registered[to_y, to_x] < new_z:
                        registered[to_y, to_x] = new_z
