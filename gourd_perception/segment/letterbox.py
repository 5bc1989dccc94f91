"""The one exact mapping between an image and the network's input."""

from dataclasses import dataclass

import cv2
import numpy as np

from gourd_perception.arrays import Array

PADDING_GREY = 114


@dataclass(frozen=True)
class Letterbox:
    """Sizes are (width, height). Coordinates here run along pixel edges, so they scale without an offset."""

    image_size: tuple[int, int]
    input_size: tuple[int, int]
    resized: tuple[int, int]
    padding: tuple[int, int]

    @classmethod
    def fit(cls, image_size: tuple[int, int], input_size: tuple[int, int]) -> "Letterbox":
        scale = min(input_size[0] / image_size[0], input_size[1] / image_size[1])
        width, height = (max(round(side * scale), 1) for side in image_size)
        padding = ((input_size[0] - width) // 2, (input_size[1] - height) // 2)
        return cls(image_size, input_size, (width, height), padding)

    @property
    def scale(self) -> Array:
        """Input pixels per image pixel, as rounded for each axis."""
        return np.divide(self.resized, self.image_size)

    def resize(self, image: Array) -> Array:
        # Bilinear reads two pixels in each direction, so shrinking by more needs averaging.
        method = cv2.INTER_AREA if self.image_size[0] >= 2 * self.resized[0] else cv2.INTER_LINEAR
        return cv2.resize(image, self.resized, interpolation=method)

    def apply(self, image: Array) -> Array:
        resized = self.resize(image)
        left, top = self.padding
        right, bottom = (self.input_size[axis] - self.resized[axis] - self.padding[axis] for axis in (0, 1))
        return cv2.copyMakeBorder(
            resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(PADDING_GREY,) * 3
        )

    def to_image(self, points: Array) -> Array:
        return (points - self.padding) / self.scale

    def to_input(self, points: Array) -> Array:
        return points * self.scale + self.padding
