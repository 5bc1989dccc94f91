"""Which sighting is which fruit. Fruit are rods, of which a sighting may show only a part."""

from math import isnan, log
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gourd_perception.arrays import Array, norm
from gourd_perception.compiled import compiled
from gourd_perception.fruit import FruitShape
from gourd_perception.track.sighting import Sighting
from gourd_perception.track.track import Track
from gourd_perception.vectors import dot, magnitude, normalised, plus, row_of

GATE_M, WHOLE_GATE_M = 0.045, 0.036  # neighbours hang 5 cm apart, and a part is harder to place
ALONG_WEIGHT, RANGE_WEIGHT = 0.4, 0.6  # those two directions are less sure than the one across the image
GATE_SWAYS = 2.5
MOST_GUESSES = 40
GAP_M = 0.03  # between two parts of one fruit
NO_SHIFT = np.zeros(3)


class Rods(NamedTuple):
    middles: Array
    extents: Array
    whole: Array
    located: Array
    diameters: Array  # NaN where unknown

    @classmethod
    def of(cls, items: list[Sighting] | list[Track], middles: Array) -> "Rods":
        diameters = [
            item.shape.diameter_m if isinstance(item.shape, FruitShape) else np.nan for item in items
        ]
        return cls(
            middles,
            np.array([item.extent_m for item in items], float),
            np.array([item.whole for item in items], bool),
            np.array([item.located for item in items], bool),
            np.array(diameters, float),
        )


class Pairs:
    """Every sighting against every track, as (sightings, tracks) arrays."""

    def __init__(self, seen: Rods, known: Rods, eye: Array) -> None:
        self._seen, self._known = seen, known
        self._both_whole = seen.whole[:, None] & known.whole
        self._slack, self._unlike, self.alike = _likeness(seen, known)
        self._from_eye = (seen.middles - eye, known.middles - eye)

    def offsets(self, shift: Array) -> Array:
        """The least move that lays each track on each sighting, once all sightings are moved by `shift`."""
        return self._misfits(shift[None])[0][0]

    def common_shift(self, reach_m: Array, price: float) -> Array:
        """The move of all sightings that explains most of them. It costs `price` unexplained ones."""
        guesses = _shifts_to_meet(*self._from_eye, self._seen.located)
        guesses = guesses[(norm(guesses) < reach_m) & self.alike]
        guesses = np.vstack([NO_SHIFT, guesses[norm(guesses).argsort()[:MOST_GUESSES]]])
        misfit = np.minimum((self._misfits(guesses)[1] + self._unlike).min(2), GATE_M).sum(1)
        size = norm(guesses)
        return guesses[
            (misfit + GATE_M * (price * (size > 0) + size / max(reach_m.max(), 1e-9) / 2)).argmin()
        ]

    def matches(self, shift: Array, sways_m: Array) -> dict[int, int]:
        """The track of each sighting that has one. A track that swings widely is looked for further off."""
        gates_m = np.maximum(np.where(self._both_whole, WHOLE_GATE_M, GATE_M), GATE_SWAYS * sways_m)
        costs = (self._misfits(shift[None])[1][0] + self._unlike) / gates_m
        rows, columns = linear_sum_assignment(np.minimum(costs, 1))
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return {row: column for row, column in pairs if costs[row, column] < 1}

    def overlapping(self) -> Array:
        """Whether the two would have to share one body."""
        widths = np.fmax(self._seen.diameters[:, None], self._known.diameters)
        radii = np.where(widths > 0, widths, 0.04) / 2
        return self._misfits(NO_SHIFT[None])[1][0] < np.where(self._both_whole, 0.6, 1.1) * radii

    def _misfits(self, shifts: Array) -> tuple[Array, Array]:
        return _misfits(*self._from_eye, self._seen.located, self._known, self._slack, shifts)


@compiled
def _likeness(seen: Rods, known: Rods) -> tuple[Array, Array, Array]:
    """How far each pair may slide along the fruit, the cost of their sizes, and whether those are alike."""
    shape = (len(seen.middles), len(known.middles))
    slack, unlike, alike = np.empty(shape), np.empty(shape), np.empty(shape, np.bool_)
    for row in range(shape[0]):
        for column in range(shape[1]):
            seen_half, known_half = (
                magnitude(row_of(seen.extents, row)),
                magnitude(row_of(known.extents, column)),
            )
            longer, both_whole = abs(known_half - seen_half), seen.whole[row] and known.whole[column]
            thicker = abs(log(seen.diameters[row] / known.diameters[column]))
            thicker = 0.0 if isnan(thicker) else thicker
            one_whole = seen.whole[row] or known.whole[column]
            slack[row, column] = longer if one_whole else seen_half + known_half + GAP_M
            unlike[row, column] = both_whole * min(longer, 0.015) + 0.04 * min(thicker, 0.4)
            alike[row, column] = thicker < 0.2 and (not both_whole or longer < 0.1 * known_half)
    return slack, unlike, alike


@compiled
def _shifts_to_meet(seen_m: Array, known_m: Array, located: Array) -> Array:
    """From each sighting to each track. What has no range takes the other's."""
    shifts = np.empty((len(seen_m), len(known_m), 3))
    for row in range(len(seen_m)):
        for column in range(len(known_m)):
            scale = (
                1.0 if located[row] else magnitude(row_of(known_m, column)) / magnitude(row_of(seen_m, row))
            )
            for axis in range(3):
                shifts[row, column, axis] = known_m[column, axis] - scale * seen_m[row, axis]
    return shifts


@compiled
def _misfits(
    seen_m: Array, known_m: Array, located: Array, known: Rods, slack: Array, shifts: Array
) -> tuple[Array, Array]:
    """For each shift, every pair's offset, and its length with the less sure directions discounted."""
    to_meet = _shifts_to_meet(seen_m, known_m, located)
    offsets, lengths = np.empty((len(shifts), *to_meet.shape)), np.empty((len(shifts), *slack.shape))
    for row in range(len(seen_m)):
        sight = normalised(row_of(seen_m, row))
        for column in range(len(known_m)):
            axis, give = normalised(row_of(known.extents, column)), slack[row, column]
            range_discount = 1 - RANGE_WEIGHT * (located[row] and known.located[column])
            meeting = row_of(to_meet[row], column)
            for index in range(len(shifts)):
                apart = plus(row_of(shifts, index), meeting, -1.0)
                offset = plus(apart, axis, -min(max(dot(apart, axis), -give), give))
                for coordinate in range(3):
                    offsets[index, row, column, coordinate] = offset[coordinate]
                offset = plus(offset, axis, (ALONG_WEIGHT - 1) * dot(offset, axis))
                lengths[index, row, column] = magnitude(
                    plus(offset, sight, -range_discount * dot(offset, sight))
                )
    return offsets, lengths
