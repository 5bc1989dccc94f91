"""Fuses sizes and stages over views. Frames from one viewpoint share their errors, so they count as one."""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate
from math import log, sqrt
from typing import NamedTuple

from gourd_perception.arrays import unit
from gourd_perception.fruit import FruitShape
from gourd_perception.track.sighting import Sighting

VIEWPOINT_RAD, VIEWPOINT_RANGE_SHARE = 0.07, 0.1
MOST_VIEWPOINTS, READINGS_PER_VIEWPOINT = 20, 5
SHARED_VARIANCE = 0.5  # of a view's: the depth scale and the model's bias are the same in every view
OUTLIER_STD = 2.5
OUTVOTING = 2


class Size(NamedTuple):
    value_m: float
    std_m: float
    is_lower_bound: bool


@dataclass
class Viewpoint:
    """The newest few readings from about one direction and range."""

    lengths: list[Size] = field(default_factory=list)
    diameters: list[Size] = field(default_factory=list)
    classes: dict[str, float] = field(default_factory=dict)  # shares that sum to 1
    detail: float = 0.0


@dataclass
class Evidence:
    viewpoints: dict[str, Viewpoint] = field(default_factory=dict)  # the least recent first

    def add(self, sighting: Sighting) -> None:
        direction = map(round, (unit(sighting.eye_m - sighting.position_m) / VIEWPOINT_RAD).tolist())
        key = ",".join(map(str, [*direction, round(log(sighting.range_m) / VIEWPOINT_RANGE_SHARE)]))
        self.viewpoints[key] = viewpoint = self.viewpoints.pop(key, None) or Viewpoint()
        if isinstance(shape := sighting.shape, FruitShape):
            _keep(viewpoint.lengths, Size(shape.length_m, shape.length_std_m, not sighting.whole))
            # With an end hidden, the widest part may be hidden too.
            _keep(viewpoint.diameters, Size(shape.diameter_m, shape.diameter_std_m, not sighting.whole))
        scores = sighting.instance.class_scores
        share = sighting.detail / (sighting.detail + 2 * viewpoint.detail)
        viewpoint.classes = {
            name: (1 - share) * viewpoint.classes.get(name, 0) + share * score / (sum(scores.values()) or 1)
            for name, score in scores.items()
        }
        viewpoint.detail += share * (sighting.detail - viewpoint.detail)
        if len(self.viewpoints) > MOST_VIEWPOINTS:
            older = list(self.viewpoints)[: MOST_VIEWPOINTS // 2]
            del self.viewpoints[min(older, key=lambda key: _worth(self.viewpoints[key]))]

    def length(self) -> Size | None:
        return _fuse([viewpoint.lengths for viewpoint in self.viewpoints.values()])

    def diameter(self) -> Size | None:
        return _fuse([viewpoint.diameters for viewpoint in self.viewpoints.values()])

    def classes(self) -> dict[str, float]:
        """Each class's share, with the views weighted by their detail."""
        total, shares = sum(viewpoint.detail for viewpoint in self.viewpoints.values()), dict[str, float]()
        for viewpoint in self.viewpoints.values():
            for name, share in viewpoint.classes.items():
                shares[name] = shares.get(name, 0) + share * viewpoint.detail / total
        return shares

    def detail(self) -> float:
        """Of the best view."""
        return max((viewpoint.detail for viewpoint in self.viewpoints.values()), default=0.0)


def _keep(readings: list[Size], newest: Size) -> None:
    """A bound never pushes out a measurement."""
    if newest.is_lower_bound and len(readings) == READINGS_PER_VIEWPOINT:
        bounds = [reading for reading in readings if reading.is_lower_bound]
        if not bounds:
            return
        readings.remove(bounds[0])
    readings.append(newest)
    del readings[:-READINGS_PER_VIEWPOINT]


def _worth(viewpoint: Viewpoint) -> tuple[bool, float]:
    return any(not reading.is_lower_bound for reading in viewpoint.lengths), viewpoint.detail


def _typical(readings: list[Size]) -> Size:
    if len(readings) == 1:
        return readings[0]
    whole = [reading for reading in readings if not reading.is_lower_bound] or readings
    return sorted(whole)[len(whole) // 2]


def _fuse(by_viewpoint: list[list[Size]]) -> Size | None:
    samples = [_typical(readings) for readings in by_viewpoint if readings]
    if len(samples) < 2:
        return next(iter(samples), None)
    # An end that is hidden unnoticed reads short, and two views that saw more give it away.
    floor = sorted(samples)[-2]
    whole = [
        sample
        for sample in samples
        if not sample.is_lower_bound and sample.value_m + 2 * OUTLIER_STD * sample.std_m > floor.value_m
    ]
    # It also reads like the views that did notice it, and those are then the most.
    longest_m = max(whole, default=floor).value_m
    reaching = sum(size.is_lower_bound and size.value_m + 2 * size.std_m > longest_m for size in samples)
    if not whole or reaching > OUTVOTING * len(whole):
        return floor._replace(is_lower_bound=True)
    median = _weighted_median(sorted(whole))
    agreeing = [size for size in whole if abs(size.value_m - median) < OUTLIER_STD * size.std_m]
    count, weight = len(agreeing), sum(size.std_m**-2 for size in agreeing)
    mean = sum(size.value_m / size.std_m**2 for size in agreeing) / weight
    scatter, variance = (
        sum(((size.value_m - mean) / size.std_m) ** 2 for size in agreeing) / weight,
        count / weight,
    )
    independent = max((1 - SHARED_VARIANCE) * variance, scatter)
    doubt = len(whole) / count  # views that disagree make the rest less sure
    return Size(mean, sqrt(doubt * (SHARED_VARIANCE * variance + independent / count)), False)


def _weighted_median(ascending: list[Size]) -> float:
    totals = list(accumulate(size.std_m**-2 for size in ascending))
    return ascending[bisect_left(totals, totals[-1] / 2)].value_m
