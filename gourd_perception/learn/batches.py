"""Batches as a pure function of the seed and the step, which is what makes resuming exact."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from gourd_perception.arrays import Array
from gourd_perception.learn.geometry import compose, cut_window
from gourd_perception.learn.recipe import Recipe
from gourd_perception.learn.store import Entry, Store

# So often, a step has a quarter as many windows of twice the side, for the fruit that fit no usual one.
WIDE_EVERY = 6


class Batch(NamedTuple):
    images: Tensor  # uint8 (batch, size, size, 3)
    ids: Tensor  # uint8 (batch, size / 2, size / 2)
    boxes: Tensor  # (batch, objects, 4): corners in pixels, and zeros as padding
    classes: Tensor
    masked: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def image_chances(entries: list[Entry]) -> Array:
    """An image is drawn by its rarest class. The square root stops short of overfitting to a few images."""
    counts = np.bincount(np.concatenate([entry.classes for entry in entries]))
    boost = np.sqrt(counts.max() / np.maximum(counts, 1))
    weights = np.array([entry.weight * boost[entry.classes].max(initial=1) for entry in entries])
    return weights / weights.sum()


class Batches(Dataset[Batch]):
    """This process's share of each step's batch."""

    def __init__(self, store: Store, recipe: Recipe, rank: int, processes: int) -> None:
        self._store, self._recipe = store, recipe
        self._rank, self._processes = rank, processes
        chances = image_chances(store.entries)
        self._cumulative = np.cumsum(chances)
        longest = np.array([np.diff(entry.boxes, axis=1).max(initial=0) for entry in store.entries])
        self._cumulative_large = np.cumsum(chances * (longest > recipe.window))

    def __getitem__(self, step: int) -> Batch:
        recipe = self._recipe
        cumulative, window, images = self._cumulative, recipe.window, recipe.batch
        if window and step % WIDE_EVERY == WIDE_EVERY - 1 and self._cumulative_large[-1]:
            cumulative, window, images = self._cumulative_large, 2 * window, max(images // 4, self._processes)
        scenes = []
        for slot in range(self._rank, images, self._processes):
            rng = np.random.default_rng([recipe.seed, step, slot])

            def pick(rng: np.random.Generator = rng) -> int:
                return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))

            scenes.append(
                cut_window(self._store, pick(), rng, window, recipe.augment)
                if window
                else compose(self._store, pick, rng, recipe.input_size, recipe.augment)
            )
        objects = np.zeros((len(scenes), max(1, *(len(scene.objects) for scene in scenes)), 6), np.float32)
        for rows, scene in zip(objects, scenes, strict=True):
            rows[: len(scene.objects)] = np.reshape(scene.objects, (-1, 6))
        arrays = (
            np.stack([scene.color for scene in scenes]),
            np.stack([scene.ids for scene in scenes]),
            objects[..., :4].copy(),
            objects[..., 4].astype(np.int64),
            objects[..., 5] > 0,
        )
        return Batch(*map(torch.from_numpy, arrays))


def single_threaded(worker: int) -> None:
    """Loaders are processes already."""
    cv2.setNumThreads(0)
