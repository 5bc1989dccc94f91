"""A labelling folder. The Labelme files are the labels, and coco.json mirrors them."""

import json
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.datasets import Sample
from gourd_perception.datasets.folder import Folder
from gourd_perception.datasets.formats import coco, labelme
from gourd_perception.datasets.formats.labelme import OUR_KEY, Shape
from gourd_perception.datasets.sample import IGNORE
from gourd_perception.errors import GourdError
from gourd_perception.label.handback import merged_shapes
from gourd_perception.label.journal import JOURNAL, Answer, Journal
from gourd_perception.saving import replacing, require_empty
from gourd_perception.userfiles import read_mapping, read_names

CLASSES, UNFINISHED = "labels.txt", ".unfinished"


def is_labelling(path: Path) -> bool:
    return (path / JOURNAL).is_file()


def take_in_edits(paths: Iterable[Path]) -> None:
    """Where CVAT has handed back a labelling folder's coco.json, so that the splits and the fruit hold."""
    for root in filter(is_labelling, paths):
        if (root / coco.FILE_NAME).exists() and not coco.is_mirror(root / coco.FILE_NAME):
            Labelling(root).close()


class NewFolder:
    """One that the same `order` left unfinished is continued."""

    def __init__(self, root: Path, order: object) -> None:
        self.root, self._marker = root, root / UNFINISHED
        continued = self._marker.is_file() and self._marker.read_text() == ascii(order)
        barely_begun = self._marker.is_file() and not any(root.glob("images/*.json"))
        if not (continued or barely_begun):
            require_empty(root)
        (root / "images").mkdir(parents=True, exist_ok=True)
        self._marker.write_text(ascii(order))

    def has(self, sample: Sample) -> bool:
        return sample.image.with_suffix(".json").exists()

    def add(self, sample: Sample, pose: Array | None) -> None:
        notes = {} if pose is None else {"pose": pose.round(5).tolist()}
        _write(sample.image.with_suffix(".json"), labelme.document(sample, **notes))

    def finish(self, classes: Iterable[str]) -> None:
        (self.root / CLASSES).write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")
        Journal.start(self.root)
        self._marker.unlink()
        Labelling(self.root).close()


class Labelling:
    """Frames go by the stems of their files. Edits by other programs are taken in at each `refresh`."""

    def __init__(self, root: Path) -> None:
        if not is_labelling(root):
            raise GourdError(f"{root} was not made by `gourd label`, or it did not finish")
        self.root, self.journal = root.absolute(), Journal(root)
        self.samples: dict[str, Sample] = {}
        self._documents: dict[str, dict[str, Any]] = {}
        self._versions: dict[str, int] = {}
        self._mirror_version = 0
        try:
            self._read_changed()
            self._finish_last_answer()
            self.refresh()
        except BaseException:
            self.close()
            raise

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(filter(None, read_names(self.root / CLASSES))))

    def shapes(self, frame: str) -> list[Shape]:
        return list(self._documents[frame]["shapes"])

    def pose(self, frame: str) -> Array | None:
        pose = self._documents[frame][OUR_KEY].get("pose")
        return None if pose is None else np.array(pose)

    def new_fruit(self) -> int:
        """A rejected fruit's number is not used again, since it may be on a list of readings."""
        used = (label.fruit for sample in self.samples.values() for label in sample.labels)
        return max([self.journal.highest_fruit, *used]) + 1

    def refresh(self) -> None:
        changed, mirror = self._read_changed(), self.root / coco.FILE_NAME
        if mirror.exists() and mirror.stat().st_mtime_ns == self._mirror_version and not changed:
            return
        self._number_new_shapes()
        if mirror.exists() and not coco.is_mirror(mirror):
            edited = self._read(coco, [mirror])
            numbers = count(self.new_fruit())
            shapes = {
                stem: merged_shapes(self.shapes(stem), self.samples[stem], sample, numbers)
                for sample in edited
                if (stem := sample.image.stem) in self.samples
            }
            self.answer(f"took in the edits to {coco.FILE_NAME}", 0, shapes)
        self._write_mirror()

    def answer(self, text: str, fruit: int, shapes: dict[str, list[Shape]]) -> None:
        """Give these frames these shapes. It is on disk when this returns."""
        after = {frame: new for frame, new in shapes.items() if new != self.shapes(frame)}
        if after:
            self.journal.add(Answer(text, fruit, {frame: self.shapes(frame) for frame in after}, after))
            self._store(after)
            self._write_mirror()

    def undo(self) -> Answer:
        if not self.journal.answers:
            raise GourdError("there is nothing to undo")
        last = self.journal.answers[-1]
        for frame, shapes in last.after.items():
            if frame not in self.samples or self.shapes(frame) not in (shapes, last.before[frame]):
                raise GourdError(f"{frame}.json has been edited elsewhere since, and undoing would lose that")
        self.journal.take_back()
        self._store(last.before)
        self._write_mirror()
        return last

    def close(self) -> None:
        self.journal.close()

    def _file(self, frame: str) -> Path:
        return self.root / "images" / f"{frame}.json"

    def _store(self, shapes: dict[str, list[Shape]]) -> None:
        for frame, new in shapes.items():
            _write(self._file(frame), self._documents[frame] | {"shapes": new})
            del self._versions[frame]
        self._read_changed()

    def _write_mirror(self) -> None:
        coco.describe(list(self.samples.values()), self.root, mirrors_labelme=True)
        self._mirror_version = (self.root / coco.FILE_NAME).stat().st_mtime_ns

    def _finish_last_answer(self) -> None:
        """A kill can come between two of its files."""
        before, after = self.journal.last_change
        behind = {
            frame: new
            for frame, new in after.items()
            if frame in self.samples and self.shapes(frame) == before[frame]
        }
        if behind:
            self._store(behind)

    def _read_changed(self) -> bool:
        files = sorted((self.root / "images").glob("[!.]*.json"))
        versions = {file.stem: file.stat().st_mtime_ns for file in files}
        if versions == self._versions:
            return False
        stale = [file for file in files if versions[file.stem] != self._versions.get(file.stem)]
        for file, sample in zip(stale, self._read(labelme, stale), strict=True):
            self.samples[file.stem], self._documents[file.stem] = sample, read_mapping(file)
            if OUR_KEY not in self._documents[file.stem]:
                raise GourdError(f"{file} was not made by `gourd label`; keep it in a folder of its own")
        self.samples, self._versions = {frame: self.samples[frame] for frame in versions}, versions
        return True

    def _read(self, reader: Any, files: list[Path]) -> list[Sample]:
        folder = Folder(self.root)
        samples = list(reader.read(folder, files))
        if folder.problems:
            raise GourdError(folder.problems[0])
        return samples

    def _number_new_shapes(self) -> None:
        """Those drawn in Labelme. A group joins a known fruit only if that is in the same frame."""
        numbers, numbered = count(self.new_fruit()), {}
        for frame in self.samples:
            shapes = self.shapes(frame)
            fruit_of = {
                shape["group_id"]: shape["group_id"]
                for shape in shapes
                if OUR_KEY in shape and shape.get("group_id")
            }
            for index, shape in enumerate(shapes):
                if shape["label"] != IGNORE and not (OUR_KEY in shape and shape.get("group_id")):
                    group = shape.get("group_id") if shape.get("group_id") is not None else f"alone {index}"
                    fruit_of[group] = fruit_of.get(group) or next(numbers)
                    shapes[index] = labelme.with_origin(shape | {"group_id": fruit_of[group]}, "person")
            if shapes != self.shapes(frame):
                numbered[frame] = shapes
        self._store(numbered)


def _write(path: Path, document: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(document).encode())
