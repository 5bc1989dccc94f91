"""Average precision and matching, by pycocotools."""

from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from typing import Any, Literal

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gourd_perception.datasets import Label, Sample
from gourd_perception.datasets.formats.coco import annotation
from gourd_perception.fruit import FruitShape

Kind = Literal["box", "mask"]


@dataclass(frozen=True)
class Detection:
    label: Label
    score: float  # that it is a fruit
    classes: dict[str, float]  # that it is of each class
    shape: FruitShape | None = None
    reported: bool = True  # at the threshold in use


@dataclass(frozen=True)
class Scored:
    """One class, at IoU 0.5 unless a name says otherwise."""

    ap50: float
    ap50_95: float
    precisions: list[float]  # at recalls of 0, 0.01, ..., 1
    labelled: int
    # Each detection that counts, and the label that it found or None. Those in ignore regions are left out.
    matches: list[tuple[float, Detection, Label | None]]


def score_class(
    samples: list[Sample], detections: list[list[Detection]], kind: Kind, name: str | None
) -> Scored:
    """`name` None takes all classes as one. Average precision means nothing if no label has the class."""
    truths = [
        (image_id, label)
        for image_id, sample in enumerate(samples)
        for label in (
            *(label for label in sample.labels if name in (None, label.name)),
            *sample.ignore_labels,
        )
    ]
    found = [
        (image_id, entry)
        for image_id, entries in enumerate(detections)
        for entry in entries
        if name in (None, entry.label.name)
    ]
    scores = [min(entry.classes[name], 1) if name else entry.score for _, entry in found]
    truth_entries = [annotation(label, image_id, 1) for image_id, label in truths]
    labelled = sum(not entry["iscrowd"] for entry in truth_entries)
    found_entries = [
        annotation(entry.label, image_id, 1) | {"score": score}
        for (image_id, entry), score in zip(found, scores, strict=True)
    ]
    with redirect_stdout(StringIO()):  # pycocotools narrates
        run = COCOeval(
            _index(samples, truth_entries),
            _index(samples, found_entries),
            "segm" if kind == "mask" else "bbox",
        )
        run.params.areaRng, run.params.areaRngLbl, run.params.maxDets = [[0, np.inf]], ["all"], [100]
        run.evaluate()
        run.accumulate()
    precisions = run.eval["precision"][:, :, 0, 0, 0]
    matches = [
        (scores[number - 1], found[number - 1][1], truths[int(match) - 1][1] if match else None)
        for image in filter(None, run.evalImgs)
        for number, match, ignored in zip(
            image["dtIds"], image["dtMatches"][0], image["dtIgnore"][0], strict=True
        )
        if not ignored
    ]
    return Scored(
        float(precisions[0].mean()), float(precisions.mean()), precisions[0].tolist(), labelled, matches
    )


def _index(samples: list[Sample], entries: list[dict[str, Any]]) -> COCO:
    index = COCO()
    index.dataset = {
        "images": [
            {"id": number, "width": sample.size[0], "height": sample.size[1]}
            for number, sample in enumerate(samples)
        ],
        "categories": [{"id": 1}],
        "annotations": [entry | {"id": number} for number, entry in enumerate(entries, start=1)],
    }
    index.createIndex()
    return index
