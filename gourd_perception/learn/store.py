"""Training images, decoded once at the training size and shared by all loaders through one file."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.datasets import Sample
from gourd_perception.frame import IGNORE_LABEL
from gourd_perception.report.rle import to_pixels
from gourd_perception.segment.letterbox import Letterbox
from gourd_perception.sources.images import read_photo


@dataclass(frozen=True, eq=False)
class Entry:
    """Label i has the id i + 1 in the id image."""

    offset: int
    size: tuple[int, int]
    boxes: Array
    classes: Array
    masked: Array
    weight: float = 1.0


class Store:
    def __init__(self, samples: list[Sample], names: tuple[str, ...], long_side: int, path: Path) -> None:
        self.entries: list[Entry] = []
        self._samples, self._path, self._long_side = samples, path, long_side
        self._bytes: Array | None = None
        self._total = 0
        for sample in samples:
            letterbox = Letterbox.fit(sample.size, (long_side, long_side))
            labels = sample.labels[: IGNORE_LABEL - 1]
            boxes = np.reshape([label.box for label in labels], (-1, 2, 2)) * letterbox.scale
            classes = np.array([names.index(label.name) for label in labels], int)
            masked = np.array([label.mask is not None for label in labels], bool)
            self.entries.append(Entry(self._total, letterbox.resized, boxes, classes, masked, sample.weight))
            self._total += 4 * letterbox.resized[0] * letterbox.resized[1]

    def __getstate__(self) -> dict[str, object]:
        """A loader process opens the file itself, and needs no labels."""
        return vars(self) | {"_bytes": None, "_samples": []}

    def fill(self) -> None:
        """The file's name must identify its content, because one that is there is used as it is."""
        if self._path.exists():
            return
        partial = self._path.with_suffix(".part")
        with partial.open("wb") as file, ThreadPoolExecutor() as pool:
            for start in range(0, len(self._samples), 64):
                for color, ids in pool.map(self._decode, self._samples[start : start + 64]):
                    file.write(color.tobytes() + ids.tobytes())
        partial.replace(self._path)

    def read(self, index: int) -> tuple[Array, Array]:
        """The RGB image and the id image."""
        if self._bytes is None:
            self._bytes = np.asarray(np.memmap(self._path, np.uint8, "r"))
        entry = self.entries[index]
        width, height = entry.size
        color_end = entry.offset + 3 * width * height
        color, ids = (
            self._bytes[entry.offset : color_end],
            self._bytes[color_end : color_end + width * height],
        )
        return color.reshape(height, width, 3), ids.reshape(height, width)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def _decode(self, sample: Sample) -> tuple[Array, Array]:
        letterbox = Letterbox.fit(sample.size, (self._long_side, self._long_side))
        ids = np.zeros(letterbox.resized[::-1], np.uint8)
        regions = [(IGNORE_LABEL, sample.ignored)] if sample.ignored else []
        # Large ones first, so that a small fruit in front of a large one keeps its pixels.
        order = sorted(
            enumerate(sample.labels, start=1),
            key=lambda item: -np.prod(np.subtract(item[1].box[2:], item[1].box[:2])),
        )
        regions += [(min(number, IGNORE_LABEL), label.mask) for number, label in order if label.mask]
        for number, mask in regions:
            # Transposed, because that is how the pixels lie in memory.
            small = cv2.resize(
                to_pixels(mask).T.view(np.uint8),
                letterbox.resized[::-1],
                interpolation=cv2.INTER_NEAREST_EXACT,
            )
            ids[small.T > 0] = number
        return letterbox.resize(read_photo(sample.image)), ids
