"""The network that a run starts with."""

import logging
from typing import Any

import numpy as np
import torch

from gourd_perception.learn.anchors import coverage, fit_anchors
from gourd_perception.learn.batches import Batches
from gourd_perception.learn.narrowing import refit_prototypes
from gourd_perception.learn.network import Architecture, Yolo
from gourd_perception.learn.recipe import Recipe
from gourd_perception.learn.stepper import network_input
from gourd_perception.learn.store import Store
from gourd_perception.learn.transplant import calibrate_norms, load_into
from gourd_perception.learn.weights import read_weights
from gourd_perception.segment.model import STRIDES, Metadata, model_path
from gourd_perception.userfiles import validate

log = logging.getLogger(__name__)
ENOUGH_COVERAGE = 0.97
CALIBRATION_IMAGES = 16


def starting_network(
    names: tuple[str, ...], shape: dict[str, Any], recipe: Recipe, store: Store, batches: Batches
) -> tuple[Yolo, Metadata | None]:
    """The network, and its starting weights' metadata. `shape` is what was asked of the architecture."""
    torch.manual_seed(recipe.seed)
    weights = read_weights(model_path(recipe.init)) if recipe.init else None
    inherited: dict[str, Any] = {"stage_branch": True}
    if weights:
        source = weights.architecture
        twice = (source.size, shape.get("size")) == ("n", "s")
        inherited |= {"size": source.size, "prototype_width": source.prototype_channels * (2 if twice else 1)}
        inherited |= {"snake_kernel": source.snake_kernel}
    network = Yolo(validate(Architecture, inherited | shape | {"names": names}, "option"))
    if weights:
        unfolded = load_into(network, weights)
        steps = range(-(-CALIBRATION_IMAGES // len(batches[0].images)))
        pixels = [batches[step].images for step in steps]
        pixels = [images for images in pixels if images.shape == pixels[0].shape]
        images = network_input(torch.cat(pixels)[:CALIBRATION_IMAGES], recipe.channel_at(0), recipe.augment)
        if not twice and network.architecture.prototype_channels < weights.architecture.prototype_channels:
            refit_prototypes(network, weights, images)
        if unfolded or recipe.freeze:
            calibrate_norms(network, images, weights.architecture.stages == network.architecture.stages)

    sizes = np.maximum(np.concatenate([np.diff(entry.boxes, axis=1)[:, 0] for entry in store.entries]), 2)
    strides = np.reshape(STRIDES, (-1, 1, 1))
    # Trained weights are tied to their anchors, so those stay unless they fail the new labels.
    if not weights or coverage(sizes, network.head.anchors.numpy() * strides) < ENOUGH_COVERAGE:
        anchors = fit_anchors(sizes)
        network.head.anchors.copy_(torch.from_numpy(anchors / strides))
        log.info(
            "anchors fitted to %d labels: %s",
            len(sizes),
            " ".join(f"{w:.0f}x{h:.0f}" for w, h in anchors.reshape(-1, 2)),
        )
    return network, weights.metadata if weights else None
