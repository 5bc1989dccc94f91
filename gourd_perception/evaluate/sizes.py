"""Measured sizes against true ones."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gourd_perception.fruit import FruitShape, Unmeasured, is_whole

# What was measured, the true length and the true diameter.
SizePair = tuple[FruitShape | None, float, float]


@dataclass(frozen=True)
class SizeErrors:
    """Means of absolute errors, and of signed ones for the biases."""

    fruit: int
    unmeasured: int
    length_percent: float
    length_bias_percent: float
    diameter_mm: float
    diameter_bias_mm: float
    lengths_within_two_std: float
    diameters_within_two_std: float
    length_std_percent: float

    @classmethod
    def of(cls, pairs: Iterable[SizePair]) -> "SizeErrors | None":
        """None if nothing was measured."""
        listed = list(pairs)
        rows = [
            (
                shape.length_m / length - 1,
                shape.length_std_m / length,
                shape.diameter_m - diameter,
                shape.diameter_std_m,
            )
            for shape, length, diameter in listed
            if shape
        ]
        if not rows:
            return None
        length_error, length_std, diameter_error, diameter_std = np.array(rows).T
        return cls(
            fruit=len(listed),
            unmeasured=len(listed) - len(rows),
            length_percent=100 * float(np.abs(length_error).mean()),
            length_bias_percent=100 * float(length_error.mean()),
            diameter_mm=1000 * float(np.abs(diameter_error).mean()),
            diameter_bias_mm=1000 * float(diameter_error.mean()),
            lengths_within_two_std=float(np.mean(np.abs(length_error) <= 2 * length_std)),
            diameters_within_two_std=float(np.mean(np.abs(diameter_error) <= 2 * diameter_std)),
            length_std_percent=100 * float(np.median(length_std)),
        )


def typical_shape(views: Iterable[FruitShape | Unmeasured | None]) -> FruitShape | None:
    """Of one fruit's views from end to end, the one of median length."""
    whole = [shape for shape in views if is_whole(shape)]
    return sorted(whole, key=lambda shape: shape.length_m)[len(whole) // 2] if whole else None
