"""One adapter for each YOLO output layout. All end in the same rows: corners, class scores, mask weights."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from gourd_perception.errors import GourdError
from gourd_perception.segment.graph import GraphWriter

MOST_CANDIDATES = 300


@dataclass(frozen=True)
class Head:
    """A network's detection output, reshaped to (rows, columns)."""

    tensor: str
    rows: int
    columns: int
    mask_weights: int


def best_candidates(graph: GraphWriter, head: Head, finest_cells: int, named: int) -> tuple[str, int, int]:
    """The candidates' tensor, how many rows it has, and how many classes. `named` counts the class names."""
    # Only a dense head has as many entries as the finest grid has cells.
    if head.rows >= 3 * finest_cells:
        classes, rows = head.columns - 5 - head.mask_weights, min(head.rows, MOST_CANDIDATES)
        adapter = _yolov5
    elif head.columns >= finest_cells:
        classes, rows = head.rows - 4 - head.mask_weights, min(head.columns, MOST_CANDIDATES)
        adapter = _yolov8
    else:
        classes, rows = named if head.columns == 6 + head.mask_weights else 0, head.rows
        adapter = _end_to_end
    if classes < 1 or named not in (0, classes):
        raise GourdError(
            f"an output of {head.rows}x{head.columns} with {named} class names and {head.mask_weights} "
            "mask prototypes is not a YOLOv5, YOLOv8, YOLO11 or YOLO26 segmentation head"
        )
    return graph("Concat", *adapter(graph, head, classes, rows), axis=1), rows, classes


def _corners(graph: GraphWriter, candidates: str) -> str:
    centre = graph.slice(candidates, 0, 2)
    half = graph("Mul", graph.slice(candidates, 2, 4), np.array(0.5, np.float32))
    return graph("Concat", graph("Sub", centre, half), graph("Add", centre, half), axis=1)


def _yolov5(graph: GraphWriter, head: Head, classes: int, rows: int) -> list[str]:
    """A row per anchor: centre, size, objectness, class probabilities, mask weights."""
    best = graph("Gather", head.tensor, graph.top_indices(graph.slice(head.tensor, 4, 5), rows), axis=0)
    scores = graph("Mul", graph.slice(best, 4, 5), graph.slice(best, 5, 5 + classes))
    return [_corners(graph, best), scores, graph.slice(best, 5 + classes, head.columns)]


def _yolov8(graph: GraphWriter, head: Head, classes: int, rows: int) -> list[str]:
    """A column per cell: centre, size, class scores, mask weights. YOLO11 is the same."""
    order = graph.top_indices(graph.largest(graph.slice(head.tensor, 4, 4 + classes, axis=0), axis=0), rows)
    best = graph("Transpose", graph("Gather", head.tensor, order, axis=1), perm=[1, 0])
    return [_corners(graph, best), graph.slice(best, 4, head.rows)]


def _end_to_end(graph: GraphWriter, head: Head, classes: int, rows: int) -> list[str]:
    """YOLO26 has a row per box and class: corners, score, class index, mask weights."""

    def is_zero(difference: str) -> str:
        small = graph("Less", difference, np.array(1e-3, np.float32))
        return graph("Cast", small, to=TensorProto.FLOAT)

    corners = graph.slice(head.tensor, 0, 4)
    from_class = graph("Sub", graph.slice(head.tensor, 5, 6), np.arange(classes, dtype=np.float32))
    own_score = graph("Mul", is_zero(graph("Abs", from_class)), graph.slice(head.tensor, 4, 5))
    # Rows that share a box are one fruit, so each gets the scores of all.
    apart = graph("Sub", graph.reshape(corners, rows, 1, 4), graph.reshape(corners, 1, rows, 4))
    same_box = is_zero(graph.largest(graph("Abs", apart), axis=2, keep_axis=False))
    return [corners, graph("MatMul", same_box, own_score), graph.slice(head.tensor, 6, head.columns)]
