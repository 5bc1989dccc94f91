"""Gathers every score of a model on labelled images, as plain values."""

from dataclasses import asdict
from typing import Any

import cv2
import numpy as np

from gourd_perception.datasets import Label, Sample, class_names
from gourd_perception.evaluate.coco_metrics import Detection, Kind, Scored
from gourd_perception.evaluate.findings import Findings, find, is_masked
from gourd_perception.evaluate.sizes import SizeErrors
from gourd_perception.fruit import Mask
from gourd_perception.report.rle import to_pixels
from gourd_perception.segment import ModelFile
from gourd_perception.settings import Settings

BACKGROUND = "(background)"


def evaluate(file: ModelFile, samples: list[Sample], settings: Settings) -> dict[str, Any]:
    return summarise(find(file, samples, settings))


def summarise(findings: Findings) -> dict[str, Any]:
    """Counts and the confusion matrix are of what the node would report."""
    samples, reported = findings.samples, findings.matches()
    found_as = {id(label): entry for entry, label in reported if label}
    labels = [(sample, label) for sample in samples for label in sample.labels]
    sizes = SizeErrors.of(
        (found_as[id(label)].shape if id(label) in found_as else None, *label.size_m)
        for _, label in labels
        if label.size_m
    )
    masked = findings.where(lambda sample: findings.file.metadata.has_masks and is_masked(sample))
    return {
        "model": findings.file.path.name,
        "images": len(samples),
        "min_score": findings.min_score,
        "matched_by": findings.matched_by,
        "box": _summary(findings, "box"),
        "mask": _summary(masked, "mask"),
        "false_detections_per_image": sum(label is None for _, label in reported) / len(samples),
        "confusion": _confusion([label for _, label in labels], reported, found_as),
        "counts": _counts(labels, found_as),
        "sizes": sizes and asdict(sizes),
    }


def main_score(scores: dict[str, Any], metric: str = "map50") -> float:
    """Of masks if there are any, and else of boxes."""
    summary = scores["mask"] or scores["box"]
    return summary[metric] if summary else 0.0


def _summary(findings: Findings, kind: Kind) -> dict[str, Any] | None:
    classes = {name: _class_summary(findings.score(kind, name)) for name in class_names(findings.samples)}
    if not classes:
        return None
    return {
        "map50": float(np.mean([entry["ap50"] for entry in classes.values()])),
        "map50_95": float(np.mean([entry["ap50_95"] for entry in classes.values()])),
        "any_fruit": _class_summary(findings.score(kind)),
        "classes": classes,
    }


def _class_summary(scored: Scored) -> dict[str, Any]:
    """Precision and recall are at the threshold with the best F1."""
    ranked = sorted(((score, label is not None) for score, _, label in scored.matches), reverse=True) or [
        (1.0, False)
    ]
    hits = np.cumsum([hit for _, hit in ranked])
    reported = np.arange(1, len(hits) + 1)
    f1 = 2 * hits / (reported + scored.labelled)
    best = int(f1.argmax())
    return {
        "labels": scored.labelled,
        "ap50": scored.ap50,
        "ap50_95": scored.ap50_95,
        "precision": float(hits[best] / reported[best]),
        "recall": float(hits[best] / scored.labelled),
        "f1": float(f1[best]),
        "best_threshold": ranked[best][0],
        "precision_curve": scored.precisions,
    }


def _confusion(
    labels: list[Label], reported: list[tuple[Detection, Label | None]], found_as: dict[int, Detection]
) -> dict[str, Any]:
    """Rows are what was labelled, and columns what the model said."""
    pairs = [
        (label.name, found_as[id(label)].label.name if id(label) in found_as else BACKGROUND)
        for label in labels
    ]
    pairs += [(BACKGROUND, entry.label.name) for entry, label in reported if label is None]
    names = [*sorted({name for pair in pairs for name in pair} - {BACKGROUND}), BACKGROUND]
    return {"classes": names, "matrix": [[pairs.count((true, said)) for said in names] for true in names]}


def _counts(labels: list[tuple[Sample, Label]], found_as: dict[int, Detection]) -> dict[str, dict[str, int]]:
    counts = {kind: {"labelled": 0, "found": 0} for kind in ("whole", "occluded")}
    for sample, label in labels:
        count = counts["occluded" if _is_occluded(label, sample.size) else "whole"]
        count["labelled"] += 1
        count["found"] += id(label) in found_as
    return counts


def _is_occluded(label: Label, size: tuple[int, int]) -> bool:
    """Marked so, cut by the image's border, or in several pieces."""
    left, top, right, bottom = label.box
    if label.occluded or min(left, top, size[0] - right, size[1] - bottom) < 1:
        return True
    mask = Mask.around(to_pixels(label.mask)) if label.mask else None
    return mask is not None and cv2.connectedComponents(mask.pixels.view(np.uint8))[0] > 2
