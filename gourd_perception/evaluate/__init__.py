"""Scores a model on labelled images, through the node's own segmenting and measuring."""

from gourd_perception.evaluate.scores import evaluate, main_score

__all__ = ["evaluate", "main_score"]
