"""The paper's SGD, AdamW and Muon, with one schedule and a moving average of the weights."""

from collections import defaultdict
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from gourd_perception.learn.network import Yolo
from gourd_perception.learn.recipe import Recipe
from gourd_perception.learn.world import has_bf16

LEARNING_RATES = {"sgd": 0.01, "adamw": 0.002, "muon": 0.01}
SGD_MOMENTUM, SGD_DECAY = 0.937, 0.0005
DECOUPLED_DECAY = 0.03
WARM_UP_STEPS, WARM_UP_SHARE, FINAL_RATE = 100, 0.05, 0.01
FINE_TUNING_RATE, STAGE_RATE_FACTOR = 0.3, 10


class Muon(Optimizer):
    """Steps along the nearest orthogonal matrix to each kernel's momentum (Jordan et al., 2024)."""

    MOMENTUM = 0.93
    NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)

    def __init__(self, kernels: list[nn.Parameter], lr: float) -> None:
        super().__init__(kernels, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        # Kernels of one shape go together, because a GPU is slower to start each product than to do it.
        by_shape = defaultdict(list)
        for kernel in group["params"]:
            by_shape[kernel.shape].append(kernel)
        for kernels in by_shape.values():
            gradients = torch.stack([kernel.grad.flatten(1) for kernel in kernels])
            momentum = self.state[kernels[0]].setdefault("momentum", torch.zeros_like(gradients))
            updates = self._orthogonalised(
                gradients.lerp(momentum.lerp_(gradients, 1 - self.MOMENTUM), self.MOMENTUM)
            )
            torch._foreach_mul_(kernels, 1 - group["lr"] * DECOUPLED_DECAY)
            torch._foreach_sub_(kernels, list((group["lr"] * updates).view(-1, *kernels[0].shape)))

    def _orthogonalised(self, matrices: Tensor) -> Tensor:
        a, b, c = self.NEWTON_SCHULZ
        x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
        x = x.bfloat16() if has_bf16(x.device) else x
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
        return x.float()


def make_optimizers(network: Yolo, recipe: Recipe) -> list[Optimizer]:
    usual = LEARNING_RATES[recipe.optimizer]
    rate = recipe.learning_rate or usual * (FINE_TUNING_RATE if recipe.init else 1)
    optimizers = _optimizers_of(network.model, [network.model["0"], network.head.m], recipe, rate)
    if network.stages:  # it has nothing to forget but stages, so it is fine-tuned faster
        faster = max(rate, min(STAGE_RATE_FACTOR * rate, usual))
        optimizers += _optimizers_of(network.stages, [network.stages.out], recipe, faster)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak_lr"] = group["lr"]
    return optimizers


def _optimizers_of(part: nn.Module, ends: list[nn.Module], recipe: Recipe, rate: float) -> list[Optimizer]:
    """The `ends` face pixels and outputs, for which an orthogonal step makes no sense."""
    outer = {id(value) for module in ends for value in module.parameters()}
    trained = [value for value in part.parameters() if value.requires_grad]
    kernels = [value for value in trained if value.ndim == 4]
    others = {"params": [value for value in trained if value.ndim != 4], "weight_decay": 0.0}
    if recipe.optimizer == "sgd":
        return [
            SGD([{"params": kernels, "weight_decay": SGD_DECAY}, others], rate, SGD_MOMENTUM, nesterov=True)
        ]
    if recipe.optimizer == "adamw":
        return [AdamW([{"params": kernels, "weight_decay": DECOUPLED_DECAY}, others], rate, (0.9, 0.99))]
    groups = [{"params": [value for value in kernels if id(value) in outer], "weight_decay": 0.0}, others]
    inner = [value for value in kernels if id(value) not in outer]
    return [Muon(inner, rate), AdamW(groups, 0.3 * rate, (0.9, 0.99))]


def schedule(optimizers: list[Optimizer], step: int, progress: float) -> None:
    """A short warm-up, then a straight line down."""
    warmth = min(max((step + 1) / WARM_UP_STEPS, progress / WARM_UP_SHARE), 1)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * warmth * (1 - (1 - FINAL_RATE) * progress)


class MovingAverage:
    """It remembers about the last tenth of the steps so far, so it also suits a short run."""

    def __init__(self, network: Yolo) -> None:
        self.network = deepcopy(network).eval().requires_grad_(False)
        self._live, self._averaged = (
            [value for value in source.state_dict().values() if value.is_floating_point()]
            for source in (network, self.network)
        )

    def update(self, step: int) -> None:
        torch._foreach_lerp_(self._averaged, self._live, max(10 / (step + 10), 1e-4))
