"""Seeded draws, in the terms that the scene recipes use."""

from collections.abc import Sequence
from typing import Any, TypeVar

import cv2
import numpy as np

from gourd_perception.arrays import Array, unit

Option = TypeVar("Option")
Shape = int | tuple[int, ...] | None


class Chance:
    """Each draw is one number, or an array if it is given a shape. Colours are linear RGB."""

    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def between(self, low: Any, high: Any, shape: Shape = None) -> Any:
        return self.rng.uniform(low, high, shape)

    def scale(self, low: float, high: float, shape: Shape = None) -> Any:
        """Each doubling is equally likely."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), shape))

    def about(self, mean: Any, std: Any, shape: Shape = None) -> Any:
        return self.rng.normal(mean, std, shape)

    def count(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))

    def seed(self) -> int:
        return self.count(0, 2**31)

    def happens(self, share: float, shape: Shape = None) -> Any:
        return self.rng.random(shape) < share

    def sign(self, shape: Shape = None) -> Any:
        return 2.0 * self.happens(0.5, shape) - 1

    def one_of(self, options: Sequence[Option], weights: Sequence[float] | None = None) -> Option:
        shares = None if weights is None else np.divide(weights, sum(weights))
        return options[self.rng.choice(len(options), p=shares)]

    def direction(self, near: Any = (0, 0, 0), spread: Any = 1.0, count: int | None = None) -> Array:
        return unit(self.rng.normal(near, spread, None if count is None else (count, 3)))

    def tinted(self, color: Any, hue: float, brightness: float, count: int | None = None) -> Array:
        shape = () if count is None else (count,)
        change = self.rng.normal(0, (hue, hue / 3, hue), (*shape, 3)) + self.about(0, brightness, (*shape, 1))
        return np.minimum(color * np.exp(change), 0.95)

    def green(self, level: Sequence[float], red: Sequence[float], blue: Sequence[float]) -> Array:
        """From the range of green, and those of red and blue as shares of it."""
        return self.scale(*level) * np.array([self.between(*red), 1, self.between(*blue)])  # type: ignore[arg-type]

    def any_color(self) -> Array:
        """Of things that people make: mostly greys and browns."""
        grey, brown = self.tinted(self.scale(0.015, 0.8), 0.08, 0), self.tinted((0.3, 0.18, 0.09), 0.2, 0.6)
        return self.one_of([grey, brown, 0.01 + 0.8 * self.rng.random(3) ** 2.2], (5, 2, 3))

    def blotches(self, shape: tuple[int, ...], size_px: float | tuple[float, float]) -> Array:
        """An image of noise with unit variance that is alike over `size_px`, or over (rows, columns)."""
        rows, columns = (np.divide(shape[:2], size_px) + 2).astype(int)
        coarse = self.rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC) * np.float32(1.15)
