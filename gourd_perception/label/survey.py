"""A first pass over a source: which fruit each frame shows, and which frames are worth labelling."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.datasets.sample import SPLITS, Split
from gourd_perception.datasets.splits import thumbnail
from gourd_perception.errors import GourdError
from gourd_perception.frame import NANOSECONDS, RgbdFrame
from gourd_perception.label.spread import skin_points
from gourd_perception.pipeline import Pipeline
from gourd_perception.report.rle import Rle, run_lengths
from gourd_perception.track import Track, Tracker, sightings_in
from gourd_perception.track.sighting import sharpness

log = logging.getLogger(__name__)
SHORTEST_STEP_NS = NANOSECONDS // 7  # closer frames add time, and nothing to learn from
STRETCH_ENDS = (0.58, 0.7)  # of the row: training comes first, then validation, and the rest is for testing
VIEW_WIDTH_RANGES, LEAST_VIEW_WIDTHS = 1.5, 8
SAME_VIEW, OTHER_VIEW = 0.02, 0.5  # one minus the thumbnails' correlation
VIEW_DISCOUNT, UNSEEN_FRUIT_WORTH = 0.4, 0.3


@dataclass(frozen=True, eq=False)
class Glimpse:
    track: Track  # it may get its id in a later frame
    mask: Rle
    points: Array
    range_m: float
    worth: float  # high for a clear view of a fruit that the model doubts


@dataclass(eq=False)
class Shot:
    index: int
    is_still: bool
    pose: Array  # the camera's, on the tracker's map
    thumbnail: Array
    sharpness: float
    glimpses: list[Glimpse]
    split: Split | None = None


def survey(frames: Iterable[RgbdFrame], pipeline: Pipeline, on_frame: Callable[[int], None]) -> list[Shot]:
    tracker, shots, last_ns, problem = Tracker(fixed=False), list[Shot](), 0, "the source has no frames"
    for index, frame in enumerate(frames):
        placement = frame.placement_or_own
        if placement.pose is None:
            problem = placement.problem
            continue
        if shots and not frame.is_still and abs(frame.stamp_ns - last_ns) < SHORTEST_STEP_NS:
            continue
        on_frame(index)
        last_ns, tracker.fixed = frame.stamp_ns, placement.frame_id != frame.frame_id
        seen = tracker.take(frame, sightings_in(frame, pipeline.find(frame)))
        pose = placement.pose.copy()
        pose[:3, 3] += tracker.drift_m
        glimpses = []
        for track, sighting in seen.items():
            instance = sighting.instance
            doubt = (
                2 - instance.score - max(instance.class_scores.values()) / sum(instance.class_scores.values())
            )
            mask, points = (
                run_lengths(instance.mask, frame.color.shape),
                skin_points(instance.mask, frame, pose),
            )
            glimpses.append(
                Glimpse(track, mask, points, sighting.range_m, sighting.detail**0.5 * (0.5 + doubt))
            )
        grey = cv2.cvtColor(frame.color, cv2.COLOR_RGB2GRAY)
        sharp = sharpness(grey, min(640 / max(grey.shape), 1))
        shots.append(Shot(index, frame.is_still, pose, thumbnail(grey), sharp, glimpses))
    if not shots:
        raise GourdError(problem)
    return shots


def split_by_stretch(shots: list[Shot]) -> list[Shot]:
    """Those that lie well inside one stretch of the row. Going by place keeps a return pass in step."""
    eyes = np.array([shot.pose[:3, 3] for shot in shots])
    heading = np.linalg.svd(eyes - eyes.mean(0), full_matrices=False)[2][0]
    places = eyes @ heading * np.sign(heading[np.abs(heading).argmax()])
    ranges = [glimpse.range_m for shot in shots for glimpse in shot.glimpses]
    view_m = VIEW_WIDTH_RANGES * float(np.median(ranges or [1.0]))
    cuts = places.min() + np.ptp(places) * np.array(STRETCH_ENDS)
    if np.ptp(places) < LEAST_VIEW_WIDTHS * view_m:
        log.warning(
            "the drive is under %.0f m long, so no stretch is kept for testing", LEAST_VIEW_WIDTHS * view_m
        )
        cuts += np.inf
    kept, splits_of = [], defaultdict(list)
    for shot, place in zip(shots, places, strict=True):
        shot.split = SPLITS[np.searchsorted(cuts, place)]
        if np.abs(cuts - place).min() > view_m / 2:
            kept.append(shot)
            for fruit in _fruit_in(shot):
                splits_of[fruit].append(shot.split)
    home = {fruit: max(SPLITS, key=splits.count) for fruit, splits in splits_of.items()}
    return [shot for shot in kept if all(home[fruit] == shot.split for fruit in _fruit_in(shot))]


def choose(shots: list[Shot], most: int) -> list[Shot]:
    """One by one, the sharp frame that adds most. A new scene counts even if the model saw nothing in it."""
    thumbnails = np.array([shot.thumbnail for shot in shots])
    sharp = np.array([shot.sharpness for shot in shots])
    sharp = np.minimum(sharp / np.percentile(sharp, 75), 1) ** 2
    glimpses = [(row, glimpse) for row, shot in enumerate(shots) for glimpse in shot.glimpses]
    rows, fruit = np.reshape([(row, glimpse.track.id) for row, glimpse in glimpses], (-1, 2)).astype(int).T
    worths = np.array([glimpse.worth for _, glimpse in glimpses]) * (fruit > 0)
    novelty, chosen = np.full(len(shots), OTHER_VIEW), list[int]()
    while len(chosen) < most and novelty.max() > SAME_VIEW:
        gains = UNSEEN_FRUIT_WORTH + np.bincount(rows, worths, len(shots))
        chosen.append(best := int((gains * sharp * novelty * (novelty > SAME_VIEW)).argmax()))
        novelty = np.minimum(novelty, 1 - thumbnails @ thumbnails[best])
        novelty[best] = 0
        worths[np.isin(fruit, fruit[rows == best])] *= VIEW_DISCOUNT
    return [shots[row] for row in sorted(chosen)]


def _fruit_in(shot: Shot) -> set[int]:
    return {glimpse.track.id for glimpse in shot.glimpses} - {0}
