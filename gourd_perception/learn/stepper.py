"""One step of training, and all the state that it changes."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gourd_perception.color import Channel, pseudo_color
from gourd_perception.learn.batches import Batch
from gourd_perception.learn.checkpoint import with_prefix
from gourd_perception.learn.loss import losses
from gourd_perception.learn.network import Yolo
from gourd_perception.learn.optimizers import MovingAverage, make_optimizers, schedule
from gourd_perception.learn.photometry import vary_photometry
from gourd_perception.learn.recipe import Recipe
from gourd_perception.learn.world import World, has_bf16

LARGEST_GRADIENT = 10.0
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def network_input(images: Tensor, channel: Channel | None, vary: bool) -> Tensor:
    pixels = vary_photometry(images.float()) if vary else images.float()
    if channel:
        pixels = pseudo_color(pixels, channel, torch)
    return pixels.permute(0, 3, 1, 2) / 255


class Stepper:
    def __init__(self, network: Yolo, recipe: Recipe, world: World) -> None:
        self._recipe, self._world = recipe, world
        if recipe.freeze:
            network.freeze()
        self._network = network.to(world.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._forward = DistributedDataParallel(network) if world.size > 1 else network
        self.average = MovingAverage(network)
        plan = network.architecture
        planes = [plan.stages.index(name) if name in plan.stages else -1 for name in plan.names]
        self._stages = torch.tensor(planes, device=world.device) if plan.stages else None
        self._optimizers = make_optimizers(network, recipe)
        self._precision = PRECISIONS[
            _best_precision(world.device) if recipe.precision == "auto" else recipe.precision
        ]
        self._scaler = torch.amp.GradScaler(world.device.type, enabled=self._precision is torch.float16)

    def step(self, batch: Batch, step: int, progress: float) -> Tensor:
        """Returns the losses, still on the device."""
        recipe, device = self._recipe, self._world.device
        torch.manual_seed(
            int(np.random.SeedSequence([recipe.seed, step, self._world.rank]).generate_state(1)[0])
        )
        batch = batch.to(device)
        images = network_input(batch.images, recipe.channel_at(progress), recipe.augment)
        with torch.autocast(device.type, self._precision, enabled=self._precision is not torch.float32):
            levels, prototypes = self._forward(images)
        parts = losses(levels, prototypes, self._network.head.anchors, batch, recipe.box_loss, self._stages)

        self._network.zero_grad()
        # The paper's learning rate is for a loss that is summed over the batch.
        self._scaler.scale(parts.sum() * recipe.batch).backward()
        schedule(self._optimizers, step, progress)
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
            # Each on its own: an FP16 overflow makes only its own optimizer skip the step.
            own = [value for group in optimizer.param_groups for value in group["params"]]
            nn.utils.clip_grad_norm_(own, LARGEST_GRADIENT)
            self._scaler.step(optimizer)
        self._scaler.update()
        self.average.update(step)
        return parts.detach()

    @torch.no_grad()
    def deployable(self, batches: Iterable[Batch], progress: float) -> Yolo:
        """The moving average with its own norm statistics. Averaged ones do not fit averaged weights."""
        network = deepcopy(self.average.network).train()
        for seen, batch in enumerate(batches):
            _set_norm_momentum(network, 1 / (seen + 1))
            images = batch.images.to(self._world.device)
            network(network_input(images, self._recipe.channel_at(progress), self._recipe.augment))
        return network.eval()

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The tensors, and the rest."""
        tensors = {f"network.{key}": value for key, value in self._network.state_dict().items()}
        tensors |= {f"average.{key}": value for key, value in self.average.network.state_dict().items()}
        for number, optimizer in enumerate(self._optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}.{index}.{slot}": value for slot, value in slots.items()}
        return tensors, self._scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        self._network.load_state_dict(with_prefix(tensors, "network."))
        self.average.network.load_state_dict(with_prefix(tensors, "average."))
        for number, optimizer in enumerate(self._optimizers):
            saved = optimizer.state_dict()
            for key, value in with_prefix(tensors, f"optimizer{number}.").items():
                index, slot = key.split(".")
                saved["state"].setdefault(int(index), {})[slot] = value
            optimizer.load_state_dict(saved)
            for parameter, slots in optimizer.state.items():
                # Files are contiguous, and the fast optimizer kernels need the parameter's own layout.
                slots |= {
                    slot: torch.empty_like(parameter).copy_(value)
                    for slot, value in slots.items()
                    if value.shape == parameter.shape
                }
        if scaler:
            self._scaler.load_state_dict(scaler)


def _set_norm_momentum(network: Yolo, momentum: float) -> None:
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = momentum


def _best_precision(device: torch.device) -> str:
    return "bf16" if has_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
