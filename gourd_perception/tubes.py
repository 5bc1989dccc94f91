"""Meshes round centrelines."""

from functools import cache
from typing import Any

import numpy as np

from gourd_perception.arrays import Array, unit


def tubes(centrelines: Array, radii: Any, sides: int = 6) -> Array:
    """Rings square to (count, points, 3) centrelines. `radii` broadcasts to (count, points, sides + 1)."""
    tangents = unit(np.gradient(centrelines, axis=1))
    # The direction that a curve follows least is never parallel to it.
    reference = np.linalg.eigh(np.einsum("npi,npj->nij", tangents, tangents))[1][:, None, :, 0]
    first = unit(np.cross(tangents, reference))
    second = np.cross(first, tangents)
    angles = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    outwards = np.cos(angles) * first[:, :, None] + np.sin(angles) * second[:, :, None]
    return centrelines[:, :, None] + np.asarray(radii)[..., None] * outwards


@cache
def grid_triangles(rows: int, columns: int) -> Array:
    corner = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corner + np.array([0, columns, 1, 1, columns, columns + 1], np.int32)).reshape(-1, 3)
