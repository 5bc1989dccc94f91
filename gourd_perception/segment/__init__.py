"""Image in, one mask per fruit out."""

from gourd_perception.segment.model import ModelFile
from gourd_perception.segment.segmenter import LabelSegmenter, ModelSegmenter, Segmenter, model_for

__all__ = ["LabelSegmenter", "ModelFile", "ModelSegmenter", "Segmenter", "model_for"]
