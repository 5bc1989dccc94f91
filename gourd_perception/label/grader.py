"""What the grading page shows and does. An answer about a fruit holds for all of its frames."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.datasets import Label
from gourd_perception.datasets.formats.labelme import Shape, shapes_of, with_origin
from gourd_perception.errors import GourdError
from gourd_perception.evaluate.sizes import typical_shape
from gourd_perception.fruit import Instance, Mask
from gourd_perception.label.canvas import Canvas
from gourd_perception.label.folder import Labelling
from gourd_perception.label.spread import in_picture, mask_through, skin_points, unlabelled_pixels
from gourd_perception.measure import measure
from gourd_perception.report.rle import area_of, from_pixels, to_pixels

SHOWN_VIEWS, SPREAD_FRAMES, KEPT_CANVASES = 4, 6, 8
LEAST_AREA_PX = 12
EDGE_STD_PX = 1.0


class Grader:
    def __init__(self, labelling: Labelling, canvas_of: Callable[[Array], Canvas]) -> None:
        self.labelling = labelling
        self._frame = lru_cache(KEPT_CANVASES)(lambda name: labelling.samples[name].frame())
        self._canvas = lru_cache(KEPT_CANVASES)(lambda name: canvas_of(self._frame(name).color))

    def overview(self) -> dict[str, Any]:
        """The fruit are shuffled, so that whoever stops early has graded some of every stretch."""
        labelling, views = self.labelling, self._views()
        return {
            "title": labelling.root.name,
            "classes": labelling.classes,
            "frames": list(labelling.samples),
            "last_answer": labelling.journal.answers[-1].text if labelling.journal.answers else "",
            "fruit": [
                {
                    "id": fruit,
                    "name": Counter(label.name for label in views[fruit].values()).most_common(1)[0][0],
                    "graded": all(label.origin == "person" for label in views[fruit].values()),
                }
                for fruit in sorted(views, key=lambda fruit: crc32(str(fruit).encode()))
            ],
        }

    def describe_fruit(self, fruit: int) -> dict[str, Any]:
        views = self._views_of(fruit)
        best = sorted(views, key=lambda name: -area_of(views[name].region(self._size(name))))[:SHOWN_VIEWS]
        shapes = []
        for name in best:
            frame, mask = self._frame(name), Mask.around(self._pixels(name, views[name]))
            if mask and frame.depth and frame.intrinsics:
                shapes.append(measure(Instance(mask, 1.0, EDGE_STD_PX), frame.depth, frame.intrinsics))
        shape = typical_shape(shapes)
        return {
            "views": [self.describe_frame(name) for name in best],
            "frames": len(views),
            "size_m": shape and [shape.length_m, shape.diameter_m],
        }

    def describe_frame(self, frame: str) -> dict[str, Any]:
        sample = self.labelling.samples[self._known(frame)]
        labels = [
            {
                "fruit": label.fruit,
                "name": label.name,
                "graded": label.origin == "person",
                "box": label.box,
                "polygons": [points.tolist() for points in label.outline(sample.size)],
            }
            for label in sample.labels
        ]
        return {"frame": frame, "size": sample.size, "labels": labels}

    def grade(self, fruit: int, name: str) -> int:
        if name not in self.labelling.classes:
            raise GourdError(f"'{name}' is not one of the classes")
        self._rewrite(
            f"fruit {fruit} is {name}", fruit, lambda shape: [with_origin(shape | {"label": name}, "person")]
        )
        return fruit

    def reject(self, fruit: int) -> int:
        self._rewrite(f"{fruit} is no fruit", fruit, lambda shape: [])
        return fruit

    def undo(self) -> int:
        return self.labelling.undo().fruit

    def mend(self, fruit: int, frame: str, x: float, y: float, adds: bool) -> int:
        """A mask that is clicked away leaves the fruit's other frames as they are."""
        if (label := self._views_of(fruit).get(frame)) is None:
            raise GourdError(f"fruit {fruit} is not in {frame}")
        pixels = self._canvas(frame).mended(self._pixels(frame, label), (*self._inside(frame, x, y), adds))
        shapes = [shape for shape in self.labelling.shapes(frame) if shape.get("group_id") != fruit]
        self.labelling.answer(
            f"mended fruit {fruit}", fruit, {frame: shapes + self._shapes(frame, label, pixels)}
        )
        return fruit

    def add(self, frame: str, x: float, y: float) -> int:
        labelling = self.labelling
        pixels = self._canvas(self._known(frame)).at(*self._inside(frame, x, y))
        label = Label(labelling.classes[0], (), fruit=labelling.new_fruit(), origin="model")
        if not self._shapes(frame, label, pixels):
            raise GourdError("nothing stands out there; click nearer the fruit's middle")
        masks = {frame: pixels} | self._elsewhere(frame, pixels)
        shapes = {name: labelling.shapes(name) + self._shapes(name, label, masks[name]) for name in masks}
        labelling.answer(f"added fruit {label.fruit}", label.fruit, shapes)
        return label.fruit

    def _elsewhere(self, frame: str, pixels: Array) -> dict[str, Array]:
        """The same fruit in the nearest other frames of its stretch."""
        labelling, mask = self.labelling, Mask.around(pixels)
        if (pose := labelling.pose(frame)) is None or mask is None:
            return {}
        points, showing = skin_points(mask, self._frame(frame), pose), []
        for name, sample in labelling.samples.items():
            other = labelling.pose(name)
            eligible = name != frame and sample.split == labelling.samples[frame].split
            if (
                eligible
                and other is not None
                and sample.depth
                and len(in_picture(points, sample.depth.intrinsics, other)[0])
            ):
                showing.append((float(np.linalg.norm(other - pose)), name, other))
        masks = {}
        for _, name, other in sorted(showing)[:SPREAD_FRAMES]:
            spots = unlabelled_pixels(points, self._frame(name), other, labelling.samples[name].labels)
            if spots is not None and (found := mask_through(spots, self._canvas(name))) is not None:
                masks[name] = found
        return masks

    def _rewrite(self, text: str, fruit: int, change: Callable[[Shape], list[Shape]]) -> None:
        shapes = {
            frame: [
                new
                for shape in self.labelling.shapes(frame)
                for new in (change(shape) if shape.get("group_id") == fruit else [shape])
            ]
            for frame in self._views_of(fruit)
        }
        self.labelling.answer(text, fruit, shapes)

    def _shapes(self, frame: str, label: Label, pixels: Array) -> list[Shape]:
        if np.count_nonzero(pixels) < LEAST_AREA_PX:
            return []
        return shapes_of(replace(label, mask=from_pixels(pixels), polygons=()), self._size(frame))

    def _views(self) -> dict[int, dict[str, Label]]:
        views: dict[int, dict[str, Label]] = defaultdict(dict)
        for frame, sample in self.labelling.samples.items():
            for label in sample.labels:
                views[label.fruit][frame] = label
        return views

    def _views_of(self, fruit: int) -> dict[str, Label]:
        if not (views := self._views()[fruit]):
            raise GourdError(f"there is no fruit {fruit}")
        return views

    def _known(self, frame: str) -> str:
        if frame not in self.labelling.samples:
            raise GourdError(f"there is no frame '{frame}'")
        return frame

    def _size(self, frame: str) -> tuple[int, int]:
        return self.labelling.samples[frame].size

    def _pixels(self, frame: str, label: Label) -> Array:
        return np.ascontiguousarray(to_pixels(label.region(self._size(frame))))

    def _inside(self, frame: str, x: float, y: float) -> tuple[float, float]:
        width, height = self._size(frame)
        if not (0 <= x < width and 0 <= y < height):
            raise GourdError("that click is outside the picture")
        return x, y
