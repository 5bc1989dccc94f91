"""The backbone and neck. Layers have the numbers and names of YOLOv5-seg's state dicts, so those load."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from gourd_perception.learn.network.architecture import Architecture
from gourd_perception.learn.network.conv import Conv, CrStem, DiverseBranchBlock, Folded
from gourd_perception.learn.network.head import Head, upsample
from gourd_perception.learn.network.snake import SnakeConv
from gourd_perception.learn.network.stages import StageBranch

HEAD_LAYER = "24"
FIRST_LAYERS = ("0", "1", "2")  # under 1% of the weights, and a quarter of a training step


class Bottleneck(nn.Module):
    def __init__(self, channels: int, shortcut: bool, dbb: bool) -> None:
        super().__init__()
        self.cv1 = Conv(channels, channels)
        self.cv2 = DiverseBranchBlock(channels, channels) if dbb else Conv(channels, channels, 3)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(self.cv1(x))
        return x + y if self.shortcut else y


class C3(nn.Module):
    """Half of the channels pass through the bottlenecks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, shortcut: bool, dbb: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.cv1, self.cv2, self.cv3 = Conv(inputs, half), Conv(inputs, half), Conv(2 * half, outputs)
        self.m = nn.Sequential(*(Bottleneck(half, shortcut, dbb) for _ in range(repeats)))

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cv1, self.cv2 = Conv(channels, channels // 2), Conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.cv1(x)]
        while len(pooled) < 4:
            pooled.append(functional.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        return self.cv2(torch.cat(pooled, 1))


class Yolo(nn.Module):
    """Takes RGB in 0-1, with sides that are multiples of 32."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = plan = architecture
        # The channels at each stride.
        c2, c4, c8, c16, c32 = (plan.channels(full) for full in (64, 128, 256, 512, 1024))

        def backbone_c3(channels: int, repeats: int, dbb: bool = plan.dbb) -> C3:
            return C3(channels, channels, plan.repeats(repeats), shortcut=True, dbb=dbb)

        def neck_c3(inputs: int, outputs: int) -> C3:
            return C3(inputs, outputs, plan.repeats(3), shortcut=False, dbb=plan.dbb)

        def snake(channels: int) -> nn.Module:
            return SnakeConv(channels, plan.snake_kernel) if plan.snake_kernel else nn.Identity()

        self.model = nn.ModuleDict(
            {
                "0": CrStem(c2, 6, 2) if plan.cr_input else Conv(3, c2, 6, 2),
                "1": Conv(c2, c4, 3, 2),
                "2": backbone_c3(c4, 3, dbb=False),
                "3": Conv(c4, c8, 3, 2),
                "4": backbone_c3(c8, 6),
                "5": Conv(c8, c16, 3, 2),
                "6": backbone_c3(c16, 9),
                "7": Conv(c16, c32, 3, 2),
                "8": backbone_c3(c32, 3),
                "9": PoolingPyramid(c32),
                "10": Conv(c32, c16),
                "11": snake(c16),
                "13": neck_c3(2 * c16, c16),
                "14": Conv(c16, c8),
                "15": snake(c8),
                "17": neck_c3(2 * c8, c8),
                "18": Conv(c8, c8, 3, 2),
                "20": neck_c3(2 * c8, c16),
                "21": Conv(c16, c16, 3, 2),
                "23": neck_c3(2 * c16, c32),
                HEAD_LAYER: Head([c8, c16, c32], len(plan.names), plan.prototype_channels),
            }
        )
        self.stages = StageBranch(c4, len(plan.stages)) if plan.stages else None

    @property
    def head(self) -> Head:
        head = self.model[HEAD_LAYER]
        assert isinstance(head, Head)
        return head

    def forward(self, image: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each level's logits, and the prototypes followed by any stage planes."""
        skin = self._through(image, 0, 1, 2)
        fine = self._through(skin, 3, 4)
        middle = self._through(fine, 5, 6)
        coarse = self._through(middle, 7, 8, 9, 10)
        middle = self._through(torch.cat([upsample(self._through(coarse, 11)), middle], 1), 13, 14)
        fine = self._through(torch.cat([upsample(self._through(middle, 15)), fine], 1), 17)
        middle = self._through(torch.cat([self._through(fine, 18), middle], 1), 20)
        coarse = self._through(torch.cat([self._through(middle, 21), coarse], 1), 23)
        levels, prototypes = self.head([fine, middle, coarse])
        return levels, torch.cat([prototypes, self.stages(skin)], 1) if self.stages else prototypes

    def predict(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Decoded rows, and prototypes. Stage planes get zero weights, so any YOLO code can read it."""
        levels, prototypes = self(image)
        return self.head.decode(levels, len(self.architecture.stages)), prototypes

    def folded(self) -> "Yolo":
        """A copy for inference, in which every block is one convolution."""
        copy = deepcopy(self).eval()
        _fold_children(copy)
        return copy

    def freeze(self) -> None:
        """Keep the norms' statistics and the first layers as they are, which halves the cost of training."""
        for block in self.model.modules():
            if isinstance(block, Conv):
                block.norms_frozen = True
        for layer in FIRST_LAYERS:
            self.model[layer].requires_grad_(False)

    def _through(self, x: Tensor, *layers: int) -> Tensor:
        for layer in layers:
            x = self.model[str(layer)](x)
        return x


def _fold_children(module: nn.Module) -> None:
    for name, child in list(module.named_children()):
        if isinstance(child, Conv):
            module.add_module(name, Folded(child))
        else:
            _fold_children(child)
