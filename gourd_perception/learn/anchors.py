"""Fits anchors to the labels, since long thin fruit defeat the COCO ones."""

from math import log

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.learn.geometry import SCALES
from gourd_perception.learn.network.architecture import ANCHORS_PER_CELL
from gourd_perception.segment.model import STRIDES

ANCHOR_REACH = 4.0  # an anchor serves boxes up to this many times wider, taller, narrower or shorter
SAMPLES, ROUNDS = 4000, 40


def mismatch(sizes: Array, anchors: Array) -> Array:
    """For each size and anchor, the larger of the factors by which their widths and heights differ."""
    return np.exp(np.abs(np.log(sizes[:, None] / anchors.reshape(1, -1, 2))).max(2))


def coverage(sizes: Array, anchors: Array) -> float:
    """The share of the boxes that some anchor serves well."""
    return float((mismatch(sizes, anchors).min(1) < ANCHOR_REACH**0.75).mean())


def fit_anchors(sizes: Array) -> Array:
    """(levels, anchors, 2) in pixels, by k-means on the log sizes, spread as augmentation will."""
    rng = np.random.default_rng(0)
    scaled = np.log(rng.choice(sizes, SAMPLES)) + rng.uniform(log(SCALES[0]), log(SCALES[1]), (SAMPLES, 1))
    points = np.maximum(scaled + rng.normal(0, 0.1, scaled.shape), np.log(3))
    count = len(STRIDES) * ANCHORS_PER_CELL
    centres = np.array([part.mean(0) for part in np.array_split(points[points.sum(1).argsort()], count)])
    for _ in range(ROUNDS):
        nearest = np.square(points[:, None] - centres).sum(2).argmin(1)
        for index in np.unique(nearest):
            centres[index] = points[nearest == index].mean(0)
    return np.exp(centres[centres.sum(1).argsort()]).reshape(len(STRIDES), ANCHORS_PER_CELL, 2)
