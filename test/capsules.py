"""Ray-traced fruit of known size, and their measurement."""

import numpy as np

from gourd_perception.frame import Depth, Intrinsics
from gourd_perception.fruit import Instance, Mask
from gourd_perception.measure import measure

CAMERA = Intrinsics(640, 480, 600, 600, 319.5, 239.5)


def measured(mask, metres, camera=CAMERA, **options):
    return measure(Instance(Mask.around(mask), 1.0, 0.5), Depth(metres, 1.0), camera, **options)


def spheres(centres, radius, camera=CAMERA):
    """A ray-traced chain of spheres: a second generator, which shares nothing with simulate/."""
    rays = camera.pixel_rays()
    depth = np.full(rays.shape[:2], 1.5)
    for centre in centres:
        x, y = np.rint(camera.project(centre[None])[0]).astype(int)
        near = np.s_[max(y - 70, 0) : max(y + 70, 0), max(x - 70, 0) : max(x + 70, 0)]
        along, squared = rays[near] @ centre, (rays[near] ** 2).sum(2)
        inside = along**2 - squared * (centre @ centre - radius**2)
        depth[near] = np.where(
            inside > 0, np.minimum(depth[near], (along - np.abs(inside) ** 0.5) / squared), depth[near]
        )
    return depth < 1.5, depth


def capsule(start=(0, -0.1, 0.5), end=(0, 0.1, 0.5), radius=0.02, camera=CAMERA):
    return spheres(np.linspace(start, end, 120), radius, camera)
