"""A run's files. They are safetensors with JSON beside the tensors, so loading one never runs code."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gourd_perception.errors import GourdError
from gourd_perception.learn.network import Architecture, Yolo
from gourd_perception.saving import replacing
from gourd_perception.segment.model import METADATA_KEY, Metadata
from gourd_perception.userfiles import require_known_version, validate

BEST, LAST = "best.safetensors", "last.safetensors"
FORMAT_VERSION = 1
DEPLOYABLE = "deployable."


def save_checkpoint(
    path: Path, deployable: Yolo, metadata: Metadata, tensors: dict[str, Tensor], progress: dict[str, Any]
) -> None:
    """`tensors` and `progress` are what else a resumed run needs."""
    everything = tensors | {DEPLOYABLE + key: value for key, value in deployable.state_dict().items()}
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": deployable.architecture.model_dump(),
        "model": metadata.model_dump(exclude={"format_version", "architecture"}),
        "progress": progress,
    }
    plain = {key: value.detach().cpu().contiguous().clone() for key, value in everything.items()}
    with replacing(path) as file:
        file.write(save(plain, {METADATA_KEY: json.dumps(description)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise GourdError(f"cannot read {path}: {error}") from error


def is_checkpoint(properties: dict[str, str]) -> bool:
    return METADATA_KEY in properties


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors, properties = read_tensors(path)
    if not is_checkpoint(properties):
        raise GourdError(f"{path} was not made by `gourd train`")
    description = json.loads(properties[METADATA_KEY])
    require_known_version(description["format_version"], FORMAT_VERSION, path)
    return tensors, description


def checkpoint_in(run: Path) -> Path:
    """A run's best checkpoint, or its last if none was validated yet. A file stands for itself."""
    for path in (run / BEST, run / LAST, run):
        if path.is_file():
            return path
    raise GourdError(f"{run} is neither a checkpoint nor a run that has one")


def with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def load_trained(run: Path) -> tuple[Yolo, Metadata]:
    path = checkpoint_in(run)
    tensors, description = read_checkpoint(path)
    network = Yolo(validate(Architecture, description["architecture"], path))
    network.load_state_dict(with_prefix(tensors, DEPLOYABLE))
    return network.eval(), validate(Metadata, description["model"], path)
