"""Reads the weights that a run can start from."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from gourd_perception.errors import GourdError
from gourd_perception.learn.checkpoint import checkpoint_in, is_checkpoint, load_trained, read_tensors
from gourd_perception.learn.export import exported_weights
from gourd_perception.learn.network import Architecture
from gourd_perception.learn.network.architecture import ANCHORS_PER_CELL, MASK_WEIGHTS, SCALES
from gourd_perception.learn.network.head import FIRST_CLASS
from gourd_perception.segment.model import Metadata, ModelFile, parse_names

STEM, HEAD, PROTOTYPES = "model.0.conv.weight", "model.24.m.", "model.24.proto."


@dataclass(frozen=True)
class Weights:
    state: dict[str, Tensor]
    architecture: Architecture
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def folded(self) -> bool:
        return "model.0.conv.bias" in self.state


def read_weights(path: Path) -> Weights:
    """From a run, one of our exports, or a plain YOLOv5-seg state dict. No code is ever unpickled."""
    if not path.exists():
        raise GourdError(f"the weights {path} do not exist")
    if path.suffix.lower() == ".onnx":
        file = ModelFile.load(path)
        if not file.metadata.format_version:
            raise GourdError(f"{path} was not made by `gourd export`; start from its state dict instead")
        architecture = Architecture(**file.metadata.architecture)
        return Weights(exported_weights(file.proto), architecture, file.metadata)
    if path.is_dir() or path.suffix.lower() == ".safetensors":
        state, properties = read_tensors(checkpoint_in(path))
        if is_checkpoint(properties):
            network, metadata = load_trained(path)
            return Weights(network.state_dict(), network.architecture, metadata)
        return _plain(state, parse_names(properties.get("names", "()")), path)
    try:
        return _plain(torch.load(path, map_location="cpu", weights_only=True), (), path)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise GourdError(
            f"{path} is not a bare state dict; save the model's state_dict() and use that"
        ) from error


def _plain(state: dict[str, Tensor], names: tuple[str, ...], path: Path) -> Weights:
    try:
        size = next(size for size, (_, width) in SCALES.items() if 64 * width == len(state[STEM]))
        classes = len(state[f"{HEAD}0.bias"]) // ANCHORS_PER_CELL - FIRST_CLASS - MASK_WEIGHTS
        architecture = Architecture(
            names=names or tuple(map(str, range(classes))),
            size=size,
            snake_kernel=0,
            dbb=False,
            cr_input=False,
            prototype_width=len(state[f"{PROTOTYPES}cv1.conv.weight"]),
        )
    except (KeyError, StopIteration, TypeError, ValueError) as error:
        raise GourdError(f"{path} is not a YOLOv5-seg state dict") from error
    return Weights(
        {key: value.float() if value.is_floating_point() else value for key, value in state.items()},
        architecture,
    )
