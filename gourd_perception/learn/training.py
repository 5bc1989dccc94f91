"""A training run: steps until the epochs or the minutes are used up, with validation and checkpoints."""

import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import asdict
from itertools import count
from math import ceil, inf, isfinite
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from torch.utils.data import DataLoader

from gourd_perception.crop import plain_name
from gourd_perception.datasets import Sample, class_names, negative_classes
from gourd_perception.errors import GourdError
from gourd_perception.evaluate import evaluate, main_score
from gourd_perception.learn.batches import Batch, Batches, single_threaded
from gourd_perception.learn.checkpoint import BEST, LAST, read_checkpoint, save_checkpoint
from gourd_perception.learn.export import export
from gourd_perception.learn.history import SCORE_NAMES, History
from gourd_perception.learn.loss import LOSS_NAMES
from gourd_perception.learn.network import Architecture, Yolo
from gourd_perception.learn.recipe import PAPER_EPOCHS, Recipe
from gourd_perception.learn.start import starting_network
from gourd_perception.learn.stepper import Stepper
from gourd_perception.learn.store import Store
from gourd_perception.learn.world import World
from gourd_perception.segment.model import Metadata
from gourd_perception.settings import load_settings

log = logging.getLogger(__name__)
REPORTS, REPORTS_PER_VALIDATION = 50, 5
CHECKPOINT_PERIOD_S = 60.0
VALIDATION_IMAGES = 200
NORM_IMAGES = 96
VALIDATION_TIME_SHARE = 0.15
MOST_LOADERS = 16


class Training:
    """Running it again with the same options and data resumes from the last checkpoint."""

    def __init__(
        self,
        samples: list[Sample],
        shape: dict[str, Any],
        recipe: Recipe,
        folder: Path,
        world: World,
        started_s: float,
    ) -> None:
        self._recipe, self._folder, self._world = recipe, folder, world
        self._validated: Yolo | None = None
        train = [sample for sample in samples if sample.split == "train"]
        held_out = [sample for sample in samples if sample.split == "val"]
        self._validation = held_out[:: ceil(len(held_out) / VALIDATION_IMAGES) or 1]
        names = class_names(samples)
        negative = _negative(train, names, recipe)
        if recipe.batch < 2 * world.size:
            raise GourdError(f"a batch of {recipe.batch} is too small for {world.size} processes")
        self._steps_per_epoch = ceil(len(train) / recipe.batch)
        epochs = recipe.epochs or (inf if recipe.minutes else PAPER_EPOCHS)
        self._steps = epochs * self._steps_per_epoch

        identity = recipe.model_dump(mode="json") | shape | {"data": _fingerprint(train)}
        saved = world.from_leader(
            read_checkpoint(folder / LAST) if world.leads and (folder / LAST).exists() else None
        )
        self.history = History(**saved[1]["progress"]) if saved else History(identity)
        before = (
            Recipe.model_construct().model_dump(mode="json") | self.history.identity
        )  # it may predate an option
        if changed := [key for key in identity | before if identity.get(key) != before.get(key)]:
            raise GourdError(f"{folder} holds a run with another {', '.join(changed)}; choose another --out")
        self._started_s = started_s - self.history.elapsed_s

        folder.mkdir(parents=True, exist_ok=True)
        self._store = Store(
            train,
            names,
            recipe.input_size,
            folder / f"images-{identity['data']}-{recipe.input_size}-{world.machine}.cache",
        )
        if world.local_rank == 0 and self.history.progress < 1:
            self._store.fill()
        world.wait_for_all()
        self._batches = Batches(self._store, recipe, world.rank, world.size)
        self._metadata, self._stepper = self._resume(*saved) if saved else self._start(names, negative, shape)

    def _resume(self, tensors: dict[str, torch.Tensor], notes: dict[str, Any]) -> tuple[Metadata, Stepper]:
        stepper = Stepper(Yolo(Architecture(**notes["architecture"])), self._recipe, self._world)
        stepper.restore(tensors, self.history.scaler)
        log.info("resuming at step %d, %.0f%% done", self.history.step, 100 * self.history.progress)
        return Metadata(**notes["model"]), stepper

    def _start(
        self, names: tuple[str, ...], negative: tuple[str, ...], shape: dict[str, Any]
    ) -> tuple[Metadata, Stepper]:
        recipe = self._recipe
        network, before = starting_network(names, shape, recipe, self._store, self._batches)
        knows_masks = bool(before and before.has_masks)
        has_masks = any(entry.masked.any() for entry in self._store.entries)
        if not has_masks:
            log.warning(
                "the labels are all boxes, so masks are not trained%s", ", and will drift" * knows_masks
            )
        metadata = Metadata(
            input_size=recipe.input_size,
            short_side=before.short_side if before and before.input_size == recipe.input_size else 0,
            negative=negative,
            pseudo_color=recipe.channel_at(1),
            has_masks=has_masks or knows_masks,
        )
        return metadata, Stepper(network, recipe, self._world)

    def run(self, on_step: Callable[[History], None], loaders: int | None = None) -> History:
        history, world = self.history, self._world
        batches = iter(self._loader(loaders)) if history.progress < 1 else iter(())
        total, steps = torch.zeros(len(LOSS_NAMES), device=world.device), 0
        saved_s = validated_s = stepped_s = monotonic()
        while history.progress < 1:
            total += self._stepper.step(next(batches), history.step, history.progress)
            steps += 1
            before = int(history.progress * REPORTS)
            self._advance(monotonic() - stepped_s)
            report = int(history.progress * REPORTS)
            if world.leads and report > before:
                self._add_row((total / steps).tolist())
                total, steps = torch.zeros_like(total), 0
                affordable = history.validating_s <= VALIDATION_TIME_SHARE * (monotonic() - validated_s)
                due = report // REPORTS_PER_VALIDATION > before // REPORTS_PER_VALIDATION
                if history.progress >= 1 or (
                    due
                    and affordable
                    and self._recipe.channel_at(history.progress) == self._metadata.pseudo_color
                ):
                    self._validate()
                    validated_s, saved_s = monotonic(), -inf
            if world.leads and monotonic() - saved_s > CHECKPOINT_PERIOD_S:
                self._save()
                saved_s = monotonic()
            stepped_s = monotonic()
            on_step(history)
        world.wait_for_all()
        self._store.remove()
        return history

    def _loader(self, loaders: int | None) -> DataLoader[Batch]:
        on_gpu = self._world.device.type == "cuda"
        if loaders is None:
            cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            loaders = min(cores - 1, MOST_LOADERS) if on_gpu else 0  # on a CPU, the network needs the cores
        return DataLoader(
            self._batches,
            batch_size=None,
            sampler=count(self.history.step),
            num_workers=max(loaders, 0),
            pin_memory=on_gpu,
            worker_init_fn=single_threaded,
            # Under Python 3.14's fork server, a loader would not notice that the run was killed.
            multiprocessing_context="spawn" if loaders > 0 else None,
        )

    def _advance(self, step_s: float) -> None:
        history = self.history
        history.step += 1
        history.elapsed_s = monotonic() - self._started_s
        progress = history.step / self._steps
        if self._recipe.minutes:
            # The rest of the schedule is spread over the time left, so a slow start skips no warm-up.
            # The last validation has to fit in too.
            left_s = max(60 * self._recipe.minutes - history.validating_s - history.elapsed_s, 0)
            timed = 1 - (1 - history.progress) * left_s / (left_s + step_s)
            progress = self._world.from_leader(max(progress, timed))
        history.progress = min(progress, 1.0)

    def _add_row(self, mean_losses: list[float]) -> None:
        if not all(map(isfinite, mean_losses)):
            raise GourdError("the loss is no longer finite; lower --learning-rate, or use --precision fp32")
        history = self.history
        position = {
            "step": history.step,
            "epoch": history.step / self._steps_per_epoch,
            "minutes": history.elapsed_s / 60,
        }
        history.rows.append(position | dict(zip(LOSS_NAMES, mean_losses, strict=True)))

    def _validate(self) -> None:
        """Scores the exported model through the node's code, so the figure is the one that a robot gets."""
        history, started_s = self.history, monotonic()
        images = min(NORM_IMAGES, 3 * len(self._store.entries))
        steps = range(ceil(images * self._world.size / self._recipe.batch))
        average = self._stepper.deployable((self._batches[step] for step in steps), history.progress)
        fitness = 0.0
        if self._validation:
            file, _ = export(average, self._metadata, self._folder / BEST, check=False)
            scores = evaluate(file, self._validation, load_settings(runtime="cpu"))
            history.rows[-1] |= {name: main_score(scores, name) for name in SCORE_NAMES}
            fitness = main_score(scores, "map50_95")
            log.info(
                "epoch %.1f: validation mAP50 %.3f, mAP50-95 %.3f",
                history.rows[-1]["epoch"],
                main_score(scores),
                fitness,
            )
        fruit = {label.fruit or id(label) for sample in self._validation for label in sample.labels}
        if history.admits(fitness, len(fruit)):
            save_checkpoint(self._folder / BEST, average, self._metadata, {}, history.rows[-1])
        self._validated = average
        history.write_curves(self._folder)
        history.validating_s = monotonic() - started_s

    def _save(self) -> None:
        tensors, self.history.scaler = self._stepper.state()
        self.history.elapsed_s = monotonic() - self._started_s
        save_checkpoint(
            self._folder / LAST,
            self._validated or self._stepper.average.network,
            self._metadata,
            tensors,
            asdict(self.history),
        )


def _negative(train: list[Sample], names: tuple[str, ...], recipe: Recipe) -> tuple[str, ...]:
    for name in recipe.negative:
        if plain_name(name) not in map(plain_name, names):
            raise GourdError(f"--negative {name} is not one of the classes {', '.join(names)}")
    negative = negative_classes(names, recipe.negative)
    if not set(class_names(train)) - set(negative):
        raise GourdError("the training split has no labelled fruit")
    return negative


def _fingerprint(samples: list[Sample]) -> str:
    """Of the content, not the place, so that a run can move to another machine."""
    content = [
        (sample.image.name, sample.image.stat().st_size, sample.labels, sample.ignored) for sample in samples
    ]
    return hashlib.sha256(repr(content).encode(errors="replace")).hexdigest()[:12]
