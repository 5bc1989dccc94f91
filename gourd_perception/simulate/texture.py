"""Images that cover surfaces, in the form that the shader reads."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.simulate.shading import LEVELS, SLOPE_STEPS


@dataclass(frozen=True, eq=False)
class Texture:
    """Rows run along u and columns along v. It repeats as its mirror image."""

    texels: Array  # all levels in turn: the square root of RGB, then the slopes along u and v
    shape: tuple[int, int]
    mean: Array
    outline: Array | None = None  # where the surface exists

    @classmethod
    def of(cls, color: Array, height: Array | None = None, outline: Array | None = None) -> "Texture":
        """`color` is linear RGB, and `height` is in texels. The sides are multiples of 2 ** LEVELS."""
        slopes = [
            np.full(color.shape[:2], 128, np.uint8)
            if height is None
            else cv2.convertScaleAbs(
                np.maximum(cv2.Sobel(height, cv2.CV_32F, *axis, ksize=1, scale=SLOPE_STEPS / 2), -128),
                beta=128,
            )
            for axis in ((0, 1), (1, 0))
        ]
        roots = cv2.convertScaleAbs(cv2.sqrt(np.maximum(color, 0, dtype=np.float32)), alpha=255)
        levels = [cv2.merge([*cv2.split(roots), *slopes])]
        while len(levels) < LEVELS:
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return cls(
            np.concatenate([level.reshape(-1, 5) for level in levels]),
            (color.shape[0], color.shape[1]),
            np.maximum(cv2.mean(color, mask=outline)[:3], 1e-3),
            outline,
        )


def blend(first: Any, second: Any, share: Array) -> Array:
    """Two colours or images, mixed by an image of the second one's share."""
    first, second = np.asarray(first, np.float32), np.asarray(second, np.float32)
    share = np.clip(share, 0, 1, dtype=np.float32)
    return cv2.merge([first[..., rgb] + (second[..., rgb] - first[..., rgb]) * share for rgb in range(3)])


PLAIN = Texture.of(np.ones((2**LEVELS, 2**LEVELS, 3), np.float32))
