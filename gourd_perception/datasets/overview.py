"""What a data set holds: class counts, and a contact sheet to check the labels by eye."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.datasets.sample import SPLITS, Sample, class_names, negative_classes
from gourd_perception.report.files import write_page, write_picture
from gourd_perception.report.overlay import FONT
from gourd_perception.report.rle import to_pixels
from gourd_perception.segment.letterbox import Letterbox
from gourd_perception.sources.images import read_photo

TILE = (320, 240)
COLUMNS, MOST_TILES = 5, 30
PALETTE = ((0, 230, 255), (255, 200, 0), (255, 90, 200), (255, 110, 60), (150, 140, 255), (255, 255, 255))
IGNORE_COLOR = (140, 140, 140)


def count_table(samples: list[Sample]) -> list[list[str]]:
    """A header, then images and sources, then each class's labels."""
    parts = [[sample for sample in samples if sample.split == name] for name in SPLITS]
    counts = [Counter(label.name for sample in part for label in sample.labels) for part in parts]
    boxes = Counter(label.name for sample in samples for label in sample.labels if not label.mask)
    names = class_names(samples)
    rows: list[list[object]] = [
        ["", *SPLITS, "boxes only"],
        ["images", *map(len, parts), ""],
        ["sources", *(len({sample.source or sample.image for sample in part}) for part in parts), ""],
    ]
    for name in names:
        title = f"{name} (negative)" if negative_classes([name]) else name
        rows.append([title, *(count[name] for count in counts), boxes[name]])
    return [list(map(str, row)) for row in rows]


def write_overview(samples: list[Sample], folder: Path) -> None:
    names = class_names(samples)
    shown = [samples[index] for index in np.unique(np.linspace(0, len(samples) - 1, MOST_TILES).astype(int))]
    tiles = [_tile(sample, names) for sample in shown]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % COLUMNS)
    rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
    write_picture(folder / "contact_sheet.jpg", np.vstack(rows))
    colors = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}
    write_page(
        folder / "index.html", "dataset.html", title=folder.name, table=count_table(samples), colors=colors
    )


def _tile(sample: Sample, names: tuple[str, ...]) -> Array:
    letterbox = Letterbox.fit(sample.size, TILE)
    tile = letterbox.apply(read_photo(sample.image))
    for label in (*sample.labels, *sample.ignore_labels):
        color = PALETTE[names.index(label.name) % len(PALETTE)] if label.name in names else IGNORE_COLOR
        region = to_pixels(label.region(sample.size)).astype(np.uint8)
        small = cv2.resize(region, letterbox.resized, interpolation=cv2.INTER_NEAREST_EXACT)
        outline = cv2.findContours(
            small, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=letterbox.padding
        )[0]
        cv2.drawContours(tile, outline, -1, color, 1)
    tile[:16] //= 4
    cv2.putText(
        tile, f"{sample.split}: {sample.image.name}"[:46], (3, 12), FONT, 0.4, (255, 255, 255), 1, cv2.LINE_AA
    )
    return tile
