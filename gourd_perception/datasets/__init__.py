"""Labelled images: five formats in, one out, split without leaks."""

from gourd_perception.datasets.reading import read_dataset
from gourd_perception.datasets.sample import Label, Sample, class_names, negative_classes
from gourd_perception.datasets.splits import split

__all__ = ["Label", "Sample", "class_names", "negative_classes", "read_dataset", "split"]
