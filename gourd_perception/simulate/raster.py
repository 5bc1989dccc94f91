"""Kernels that find the nearest triangle at each pixel, for the camera and for each light.

A kernel takes every `stride`-th item from `first`, so one thread runs it on a CPU and thousands on a GPU.
"""

from math import ceil, floor
from typing import Any

from numba.extending import overload

from gourd_perception.arrays import Array
from gourd_perception.compiled import inlined, kernel

# A pixel's key is its nearness above its triangle's number, so that the largest key wins.
TRIANGLE_BITS, NEARNESS_STEPS = 24, 2**30
NEAREST_M = 0.05


def raise_to(keys: Array, y: int, x: int, key: int) -> None:
    """A plain store on the CPU. The GPU replaces it with an atomic maximum."""
    keys[y, x] = key


overload(raise_to, target="cpu", strict=False)(lambda keys, y, x, key: raise_to)


@kernel
def project(first: int, stride: int, points: Array, matrix: Array, screen: Array) -> None:
    """To x, y and a nearness that is linear across the image. It is 0 for what is behind the camera."""
    for index in range(first, len(points), stride):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        w = matrix[3, 0] * x + matrix[3, 1] * y + matrix[3, 2] * z + matrix[3, 3]
        shrink = 1 / w if w > NEAREST_M else 0.0
        for row in range(3):
            screen[index, row] = shrink * (
                matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z + matrix[row, 3]
            )


@inlined
def _narrowed(left: float, right: float, at_zero: float, slope: float) -> tuple[float, float]:
    """The part of a row in which a corner's share, which is linear in x, is not negative."""
    at_zero += 1e-6  # leaves no crack between neighbours
    if slope > 0:
        return max(left, -at_zero / slope), right
    if slope < 0:
        return left, min(right, -at_zero / slope)
    return left, right if at_zero >= 0 else -1.0


@kernel
def draw(first: int, stride: int, scene: Any, screen: Array, shift: float, keys: Array) -> None:
    """`keys[y, x]` samples the screen at (x - shift, y - shift)."""
    triangles, owners, materials, uv, outlines = (
        scene.triangles,
        scene.owners,
        scene.materials,
        scene.uv,
        scene.outlines,
    )
    height, width = keys.shape
    last_texel = outlines.shape[1] - 1
    for index in range(first, len(triangles), stride):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ay, by, cy = screen[a, 1] + shift, screen[b, 1] + shift, screen[c, 1] + shift
        top, bottom = max(ceil(min(ay, by, cy)), 0), min(floor(max(ay, by, cy)), height - 1)
        if top > bottom:
            continue
        ax, bx, cx = screen[a, 0] + shift, screen[b, 0] + shift, screen[c, 0] + shift
        leftmost, rightmost = max(ceil(min(ax, bx, cx)), 0), min(floor(max(ax, bx, cx)), width - 1)
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        near_a, near_b, near_c = screen[a, 2], screen[b, 2], screen[c, 2]
        if leftmost > rightmost or area == 0 or min(near_a, near_b, near_c) <= 0:
            continue
        outline = materials[owners[index]].outline
        b_by_x, b_by_y = (cy - ay) / area, (ax - cx) / area
        c_by_x, c_by_y = (ay - by) / area, (bx - ax) / area
        u_a, u_b, u_c = uv[a, 0], uv[b, 0] - uv[a, 0], uv[c, 0] - uv[a, 0]
        v_a, v_b, v_c = uv[a, 1], uv[b, 1] - uv[a, 1], uv[c, 1] - uv[a, 1]
        for y in range(int(top), int(bottom) + 1):
            b_start, c_start = b_by_y * (y - ay) - b_by_x * ax, c_by_y * (y - ay) - c_by_x * ax
            left, right = _narrowed(float(leftmost), float(rightmost), b_start, b_by_x)
            left, right = _narrowed(left, right, c_start, c_by_x)
            left, right = _narrowed(left, right, 1 - b_start - c_start, -b_by_x - c_by_x)
            if left > right:
                continue
            for x in range(int(ceil(left)), int(right) + 1):  # noqa: RUF046 (a float on the GPU)
                share_b, share_c = b_start + b_by_x * x, c_start + c_by_x * x
                nearness = near_a + share_b * (near_b - near_a) + share_c * (near_c - near_a)
                key = int(nearness * NEARNESS_STEPS) << TRIANGLE_BITS | index
                if key <= keys[y, x]:
                    continue
                if outline >= 0:
                    row = int((u_a + share_b * u_b + share_c * u_c) * last_texel)
                    column = int((v_a + share_b * v_b + share_c * v_c) * last_texel)
                    if not outlines[outline, row, column]:
                        continue
                raise_to(keys, y, x, key)
