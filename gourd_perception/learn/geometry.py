"""One training image: a mosaic or a window, with each tile flipped, scaled and turned in a single warp."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects

from gourd_perception.arrays import Array
from gourd_perception.frame import IGNORE_LABEL
from gourd_perception.learn.store import Entry, Store
from gourd_perception.segment.letterbox import PADDING_GREY

ID_STRIDE = 2  # ids are kept at half resolution: four samples for each prototype cell
MOST_OBJECTS = 100
MOSAIC_CHANCE = 0.6
SCALES, SHIFT, ROTATION_DEGREES = (0.6, 1.5), 0.12, 15.0
WINDOW_SCALES, WINDOW_ROTATION_DEGREES, ON_FRUIT_CHANCE = (0.78, 1.2), 10.0, 0.8
LEAST_VISIBLE, LEAST_SIDE_PX = 0.2, 3
# A box-only fruit does not fill its corners, so it is turned as an octagon.
_OCTAGON = np.array([[0.3, 0], [0.7, 0], [1, 0.3], [1, 0.7], [0.7, 1], [0.3, 1], [0, 0.7], [0, 0.3]])


@dataclass(frozen=True, eq=False)
class Scene:
    """Object i has the id i + 1. Each row of `objects` is left, top, right, bottom, class, has a mask."""

    color: Array
    ids: Array
    objects: list[list[float]]

    @classmethod
    def empty(cls, size: int) -> "Scene":
        return cls(np.empty((size, size, 3), np.uint8), np.empty((size // ID_STRIDE,) * 2, np.uint8), [])


def compose(store: Store, pick: Callable[[], int], rng: np.random.Generator, size: int, vary: bool) -> Scene:
    scene = Scene.empty(size)
    tiles = [(0, 0, size, size)]
    if vary and rng.random() < MOSAIC_CHANCE:
        x, y = (rng.uniform(0.3, 0.7, 2) * size // ID_STRIDE * ID_STRIDE).astype(int).tolist()
        tiles = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
    for tile in tiles:
        index = pick()
        entry, sides = store.entries[index], np.subtract(tile[2:], tile[:2])
        warp = _random_warp(rng, entry, sides, in_mosaic=len(tiles) > 1) if vary else _centring(entry, sides)
        _paste(scene, store, index, warp, tile, cv2.INTER_LINEAR)
    return scene


def cut_window(store: Store, index: int, rng: np.random.Generator, size: int, vary: bool) -> Scene:
    """A part of one image at about its own scale, most often round a fruit, and as far inside as it fits."""
    scene, entry = Scene.empty(size), store.entries[index]
    linear = _random_linear(rng, WINDOW_SCALES, WINDOW_ROTATION_DEGREES) if vary else np.eye(2)
    middle, reach = np.divide(entry.size, 2), size / 2 / np.sqrt(abs(np.linalg.det(linear)))
    focus = rng.uniform(0, entry.size)
    if len(entry.boxes) and rng.random() < ON_FRUIT_CHANCE:
        box = entry.boxes[rng.integers(len(entry.boxes))]
        focus = box.mean(0) + rng.uniform(-1, 1, 2) * np.maximum(reach - (box[1] - box[0]) / 2, 0.1 * reach)
    slack = np.abs(middle - reach) + 0.08 * reach  # a little padding shows at times, as it does in the node
    focus = np.clip(focus, middle - slack, middle + slack)
    # Cubic, because bilinear would soften the fine skin that the node sees sharp.
    warp = np.column_stack([linear, size / 2 - linear @ focus])
    _paste(scene, store, index, warp, (0, 0, size, size), cv2.INTER_CUBIC)
    return scene


def _paste(scene: Scene, store: Store, index: int, warp: Array, tile: tuple[int, ...], method: int) -> None:
    left, top, right, bottom = tile
    sides = np.array([right - left, bottom - top])
    color, ids = store.read(index)
    scene.color[top:bottom, left:right] = cv2.warpAffine(
        color, _for_centres(warp), sides.tolist(), flags=method, borderValue=(PADDING_GREY,) * 3
    )
    ids = cv2.warpAffine(
        ids, _for_centres(warp / ID_STRIDE), (sides // ID_STRIDE).tolist(), flags=cv2.INTER_NEAREST
    )
    ids = _add_objects(scene.objects, store.entries[index], warp, ids, (left, top))
    scene.ids[top // ID_STRIDE : bottom // ID_STRIDE, left // ID_STRIDE : right // ID_STRIDE] = ids


def _centring(entry: Entry, tile: Array) -> Array:
    return np.column_stack([np.eye(2), (tile - entry.size) // 2])


def _random_linear(rng: np.random.Generator, scales: tuple[float, float], most_degrees: float) -> Array:
    angle = np.radians(rng.uniform(-most_degrees, most_degrees))
    flips = np.where(rng.random(2) < (0.5, 0.05), -1, 1)  # fruit hang down, so seldom upside down
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.exp(rng.uniform(*np.log(scales))) * turn * flips


def _random_warp(rng: np.random.Generator, entry: Entry, tile: Array, in_mosaic: bool) -> Array:
    """2x3, in coordinates that run along pixel edges."""
    linear = _random_linear(rng, SCALES, ROTATION_DEGREES)
    focus = np.array(entry.size) * (rng.uniform(0.25, 0.75, 2) if in_mosaic else 0.5)
    if in_mosaic and len(entry.boxes) and rng.random() < 0.5:
        focus = entry.boxes[rng.integers(len(entry.boxes))].mean(0)
    return np.column_stack(
        [linear, tile * (0.5 + rng.uniform(-SHIFT, SHIFT, 2) * (2 if in_mosaic else 1)) - linear @ focus]
    )


def _for_centres(warp: Array) -> Array:
    """OpenCV counts from pixel centres."""
    return np.column_stack([warp[:, :2], warp[:, 2] + warp[:, :2].sum(1) / 2 - 0.5])


def _add_objects(
    objects: list[list[float]], entry: Entry, warp: Array, ids: Array, corner: tuple[int, int]
) -> Array:
    """Returns the tile's ids, renumbered for the scene. What is mostly cut off becomes an ignore region."""
    outlines = entry.boxes[:, :1] + _OCTAGON * (entry.boxes[:, 1:] - entry.boxes[:, :1])
    outlines = outlines @ warp[:, :2].T + warp[:, 2]
    whole_boxes = np.stack([outlines.min(1), outlines.max(1)], 1)
    cut_boxes = np.clip(whole_boxes, 0, np.array(ids.shape[::-1]) * ID_STRIDE)
    visible = np.diff(cut_boxes, axis=1).prod((1, 2)) / np.diff(whole_boxes, axis=1).prod((1, 2))
    extents = find_objects(ids, len(outlines)) if entry.masked.any() else []

    renumbered = np.full(256, IGNORE_LABEL, np.uint8)
    renumbered[0] = 0
    for index in np.flatnonzero(visible > 0):
        box = cut_boxes[index]
        if entry.masked[index]:
            if extents[index] is None:
                continue
            rows, columns = extents[index]
            box = np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) * ID_STRIDE
        if (
            visible[index] >= LEAST_VISIBLE
            and np.ptp(box, axis=0).min() >= LEAST_SIDE_PX
            and len(objects) < MOST_OBJECTS
        ):
            objects.append([*(box + corner).ravel(), entry.classes[index], entry.masked[index]])
            renumbered[index + 1] = len(objects)
        elif not entry.masked[index]:
            (left, top), (right, bottom) = (box // ID_STRIDE).astype(int)
            region = ids[top : bottom + 1, left : right + 1]
            region[region == 0] = IGNORE_LABEL
    return cv2.LUT(ids, renumbered)
