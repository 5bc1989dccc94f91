"""COCO's compressed run-length masks, as they are in JSON."""

import warnings
from typing import Any, TypeAlias

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from gourd_perception.arrays import Array
from gourd_perception.fruit import Mask

Rle: TypeAlias = dict[str, Any]
TRACING_ZOOM = 4


def run_lengths(mask: Mask, image_shape: tuple[int, ...]) -> Rle:
    """Encode without ever building the full-size mask."""
    height, width = image_shape[:2]
    columns, rows = np.nonzero(np.diff(mask.pixels.T, axis=1, prepend=False, append=False))
    changes, repeats = np.unique((columns + mask.left) * height + rows + mask.top, return_counts=True)
    # A run that goes on from the foot of one column to the head of the next is one run.
    counts = np.diff(changes[(repeats == 1) & (changes < height * width)], prepend=0, append=height * width)
    return from_counts(counts.tolist(), height, width)


def from_counts(counts: list[int], height: int, width: int) -> Rle:
    return union([coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)])


def from_pixels(pixels: Array) -> Rle:
    return union([coco_mask.encode(np.asfortranarray(pixels))])


def from_polygons(polygons: list[Array], height: int, width: int) -> Rle:
    """Each polygon is (n, 2), in coordinates that run along pixel edges."""
    return union(coco_mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], height, width))


def union(masks: list[Rle]) -> Rle:
    merged = coco_mask.merge(masks)
    return {"size": list(merged["size"]), "counts": merged["counts"].decode()}


def to_pixels(mask: Rle) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # from inside pycocotools, on NumPy 2
        return coco_mask.decode(mask).view(bool)


def to_polygons(mask: Rle) -> tuple[Array, ...]:
    """One for each piece, within half a pixel of its edge."""
    left, top, right, bottom = map(int, box_of(mask))
    pixels = np.pad(to_pixels(mask)[top:bottom, left:right], 1).astype(np.uint8) * 255
    # Contours run through pixel centres, so they are traced on a finer grid.
    fine = cv2.resize(pixels, None, fx=TRACING_ZOOM, fy=TRACING_ZOOM) > 110
    contours = cv2.findContours(fine.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    simple = (cv2.approxPolyDP(contour, TRACING_ZOOM / 2, True)[:, 0] for contour in contours)
    return tuple(
        ((points + 0.5) / TRACING_ZOOM + (left - 1, top - 1)).round(2) for points in simple if len(points) > 2
    )


def overlap(one: Rle, other: Rle) -> float:
    """Their IoU."""
    return float(coco_mask.iou([one], [other], [False])[0, 0])


def box_of(mask: Rle) -> tuple[float, ...]:
    """Left, top, right and bottom."""
    left, top, width, height = coco_mask.toBbox(mask).tolist()
    return left, top, left + width, top + height


def area_of(mask: Rle) -> int:
    return int(coco_mask.area(mask))
