"""Rewrites a graph's precision. TensorRT 11 has no FP16 flag, so the graph itself must say it."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_SCALE_INPUTS_STAY_FP32 = ("Resize", "Upsample")


def to_fp32(model: onnx.ModelProto) -> None:
    """Widen every FP16 weight, cast, input and output."""
    graph = model.graph
    tensors = list(graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                tensors.append(attribute.t)
            elif node.op_type == "Cast" and attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
    for tensor in tensors:
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name)
            )
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    del graph.value_info[:]


def trunk_to_fp16(model: onnx.ModelProto) -> None:
    """Run everything up to the last convolutions in FP16. Boxes are decoded after them, in FP32."""
    graph = model.graph
    inferred = onnx.shape_inference.infer_shapes(model).graph
    floats = {
        value.name
        for value in (*inferred.input, *inferred.value_info, *inferred.output)
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    floats |= set(weights)
    trunk = _trunk(graph)

    nodes: list[onnx.NodeProto] = []
    as_half: dict[str, str] = {}
    for index, node in enumerate(graph.node):
        if index not in trunk:
            nodes.append(node)
            continue
        for position, name in enumerate(node.input):
            if name not in floats or (position and node.op_type in _SCALE_INPUTS_STAY_FP32):
                continue
            if name not in as_half:
                as_half[name] = f"{name}/fp16"
                if name in weights:
                    narrow = numpy_helper.to_array(weights[name]).astype(np.float16)
                    graph.initializer.append(numpy_helper.from_array(narrow, as_half[name]))
                else:
                    nodes.append(helper.make_node("Cast", [name], [as_half[name]], to=TensorProto.FLOAT16))
            node.input[position] = as_half[name]
        nodes.append(node)
        for position, name in enumerate(node.output):
            if name in floats:
                node.output[position] = as_half[name] = f"{name}/fp16"
                nodes.append(helper.make_node("Cast", [as_half[name]], [name], to=TensorProto.FLOAT))
                if node.op_type == "Cast":
                    next(entry for entry in node.attribute if entry.name == "to").i = TensorProto.FLOAT16
    keep_only_needed(graph, nodes)


def _trunk(graph: onnx.GraphProto) -> set[int]:
    """The convolutions and every node that feeds one."""
    trunk: set[int] = set()
    feeds: set[str] = set()
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type in ("Conv", "ConvTranspose") or feeds.intersection(node.output):
            trunk.add(index)
            feeds.update(node.input)
    return trunk


def keep_only_needed(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Make `nodes` the graph's, less the nodes and weights that no output depends on."""
    needed = {value.name for value in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input)
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    graph.CopyFrom(helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, weights))
