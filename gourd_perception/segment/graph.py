"""A few words for adding nodes to an ONNX graph."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gourd_perception.arrays import Array
from gourd_perception.segment.model import opset_of


class GraphWriter:
    """Collects nodes in `nodes`. Constants go straight into the model."""

    def __init__(self, model: onnx.ModelProto, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._model = model
        self._prefix = prefix

    def __call__(self, op: str, *inputs: str | Array, outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its last output."""
        name = f"{self._prefix}/{len(self.nodes)}/{op}"
        input_names = []
        for index, value in enumerate(inputs):
            if not isinstance(value, str):
                self._model.graph.initializer.append(
                    numpy_helper.from_array(value, f"{name}/constant{index}")
                )
            input_names.append(value if isinstance(value, str) else f"{name}/constant{index}")
        output_names = [f"{name}/{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, input_names, output_names, name, **attributes))
        return output_names[-1]

    def reshape(self, tensor: str, *shape: int) -> str:
        return self("Reshape", tensor, np.array(shape, np.int64))

    def slice(self, tensor: str, start: int, stop: int, axis: int = 1) -> str:
        return self("Slice", tensor, *(np.array([value], np.int64) for value in (start, stop, axis)))

    def largest(self, tensor: str, axis: int, keep_axis: bool = True) -> str:
        if opset_of(self._model) >= 18:
            return self("ReduceMax", tensor, np.array([axis], np.int64), keepdims=keep_axis)
        return self("ReduceMax", tensor, axes=[axis], keepdims=keep_axis)

    def top_indices(self, scores: str, count: int) -> str:
        """The indices of the `count` highest scores."""
        indices = self("TopK", self.reshape(scores, 1, -1), np.array([count], np.int64), outputs=2)
        return self.reshape(indices, -1)
