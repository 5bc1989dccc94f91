"""A shortcut through our own exports. They decode all 21,000 anchors; this decodes only the best."""

import numpy as np
import onnx
from onnx import numpy_helper

from gourd_perception.arrays import Array
from gourd_perception.segment.graph import GraphWriter
from gourd_perception.segment.layouts import MOST_CANDIDATES
from gourd_perception.segment.model import STRIDES, ModelFile

LEVELS = tuple(f"/network/model.24/m.{level}/Conv" for level in range(len(STRIDES)))
ANCHORS = "network.model.24.anchors"


def best_rows(
    graph: GraphWriter, static: onnx.ModelProto, file: ModelFile, input_size: tuple[int, int], columns: int
) -> tuple[str, int] | None:
    """The tensor of rows in YOLOv5-seg's layout, and their number. None for any other model."""
    outputs = {node.name: node.output[0] for node in static.graph.node}
    weights = {tensor.name: tensor for tensor in file.proto.graph.initializer}
    if not (file.metadata.format_version and ANCHORS in weights and set(LEVELS) <= set(outputs)):
        return None
    unweighted = len(file.metadata.stage_planes)
    levels, priors = [], []
    for name, stride, anchors in zip(LEVELS, STRIDES, numpy_helper.to_array(weights[ANCHORS]), strict=True):
        levels.append(
            graph.reshape(graph("Transpose", outputs[name], perm=[0, 2, 3, 1]), -1, columns - unweighted)
        )
        y, x, anchor = np.indices((input_size[1] // stride, input_size[0] // stride, len(anchors))).reshape(
            3, -1
        )
        priors.append(stride * np.column_stack([x - 0.5, y - 0.5, np.full(len(x), 2), 4 * anchors[anchor]]))
    count = min(sum(map(len, priors)), MOST_CANDIDATES)
    everything = graph("Concat", *levels, axis=0)
    best = graph.top_indices(graph.slice(everything, 4, 5), count)
    logits = graph("Gather", everything, best, axis=0)
    prior = graph("Gather", np.concatenate(priors, dtype=np.float32), best, axis=0)

    first_weight = 5 + len(file.names)
    chances = graph("Sigmoid", graph.slice(logits, 0, first_weight))
    offsets, roots = graph.slice(chances, 0, 2), graph.slice(chances, 2, 4)
    parts: list[str | Array] = [
        graph("Add", graph.slice(prior, 0, 2), graph("Mul", offsets, graph.slice(prior, 2, 3))),
        graph("Mul", graph("Mul", roots, roots), graph.slice(prior, 3, 5)),
        graph.slice(chances, 4, first_weight),
        graph.slice(logits, first_weight, columns),
        *([np.zeros((count, unweighted), np.float32)] if unweighted else []),
    ]
    return graph("Concat", *parts, axis=1), count
