"""Generated scenes beside a user's labels, so that a fine-tuned model keeps what it knew."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gourd_perception.crop import spelt_as
from gourd_perception.datasets import Sample, class_names, read_dataset
from gourd_perception.datasets.formats import coco
from gourd_perception.datasets.generated import Order, write_scenes
from gourd_perception.errors import GourdError

MOST_SCENES, SCENES_A_MINUTE = 400, 80
SEED = 7_000_000  # far from any that a user would pick for a test set


def scenes_for(minutes: float) -> int:
    """As many as take a quarter of the time on two cores."""
    return min(round(SCENES_A_MINUTE * minutes), MOST_SCENES) if minutes else MOST_SCENES


def render_once(folder: Path, count: int, long_side: int, on_progress: Callable[[float], None]) -> None:
    """A resumed run finds its scenes there."""
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}.part")
        shutil.rmtree(partial, ignore_errors=True)
        write_scenes(partial, Order(SEED, long_side), count, on_progress=on_progress)
        partial.rename(folder)
    elif not (folder / coco.FILE_NAME).is_file():
        raise GourdError(f"{folder} is in the way; choose another --out")


def mixed(own: list[Sample], folder: Path) -> list[Sample]:
    """Each kind is drawn half of the time, however many there are of it."""
    names, scenes = class_names(own), read_dataset([folder])
    weight = sum(sample.split == "train" for sample in own) / len(scenes)
    if not weight:
        raise GourdError("the training split has no labelled image")

    def renamed(scene: Sample) -> Sample:
        labels = (replace(label, name=spelt_as(label.name, names) or label.name) for label in scene.labels)
        return replace(scene, labels=tuple(labels), split="train", weight=weight)

    return [*own, *map(renamed, scenes)]
