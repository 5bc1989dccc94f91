"""Takes in a frame's labels as CVAT hands them back: without our fruit numbers, or who made them."""

from collections.abc import Iterator
from dataclasses import replace

from gourd_perception.datasets import Label, Sample
from gourd_perception.datasets.formats.labelme import Shape, shapes_of
from gourd_perception.datasets.sample import IGNORE
from gourd_perception.report.rle import overlap

SAME_FRUIT, SAME_MASK = 0.5, 0.98


def merged_shapes(shapes: list[Shape], ours: Sample, theirs: Sample, numbers: Iterator[int]) -> list[Shape]:
    """What is unchanged keeps its shapes and its origin. The rest is a person's."""
    unmatched, kept, edited = [*ours.labels, *ours.ignore_labels], set(), list[Label]()
    for label in (*theirs.labels, *theirs.ignore_labels):
        alike = [old for old in unmatched if (old.name == IGNORE) == (label.name == IGNORE)]
        fits = [overlap(old.region(ours.size), label.region(ours.size)) for old in alike]
        if max(fits, default=0) < SAME_FRUIT:
            edited.append(replace(label, fruit=0 if label.name == IGNORE else next(numbers)))
            continue
        unmatched.remove(old := alike[fits.index(max(fits))])
        if max(fits) > SAME_MASK and (old.name, old.occluded) == (label.name, label.occluded):
            kept.add(old.fruit)
        else:
            edited.append(replace(label, fruit=old.fruit))
    new = [shape for label in edited for shape in shapes_of(replace(label, origin="person"), ours.size)]
    return [shape for shape in shapes if (shape.get("group_id") or 0) in kept] + new
