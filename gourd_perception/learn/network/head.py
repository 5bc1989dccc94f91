"""The head: boxes, scores and mask weights for every anchor, and the mask prototypes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gourd_perception.learn.network.architecture import ANCHORS_PER_CELL, MASK_WEIGHTS
from gourd_perception.learn.network.conv import Conv
from gourd_perception.segment.model import STRIDES

OBJECTNESS = 4  # a row is centre (2), size (2), objectness, classes and mask weights
FIRST_CLASS = 5


def upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


def decode_boxes(logits: Tensor, cells: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Centres and sizes, in cells. A centre reaches half a cell beyond its own, and a size four anchors."""
    doubled = 2 * logits.sigmoid()
    return doubled[..., :2] + (cells - 0.5), doubled[..., 2:] ** 2 * anchors


class Prototypes(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cv1, self.cv2, self.cv3 = (
            Conv(inputs, width, 3),
            Conv(width, width, 3),
            Conv(width, MASK_WEIGHTS),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(self.cv2(upsample(self.cv1(x))))


class Head(nn.Module):
    anchors: Tensor  # (levels, anchors, 2): width and height in cells

    def __init__(self, inputs: list[int], classes: int, prototype_width: int) -> None:
        super().__init__()
        self.columns = FIRST_CLASS + classes + MASK_WEIGHTS
        self.register_buffer("anchors", torch.full((len(STRIDES), ANCHORS_PER_CELL, 2), 4.0))
        self.m = nn.ModuleList(nn.Conv2d(channels, ANCHORS_PER_CELL * self.columns, 1) for channels in inputs)
        self.proto = Prototypes(inputs[0], prototype_width)
        for level, (_, bias) in enumerate(self.by_anchor()):
            # Few cells hold an object, and fewer still on the finer grids.
            bias[:, OBJECTNESS] = level - 6.0

    def by_anchor(self) -> list[tuple[Tensor, Tensor]]:
        """Writable views of each level's weights (anchors, columns, inputs) and biases (anchors, columns)."""
        shape = (ANCHORS_PER_CELL, self.columns)
        return [
            (layer.weight.detach().view(*shape, -1), layer.bias.detach().view(shape))
            for layer in self.m
            if isinstance(layer, nn.Conv2d) and layer.bias is not None
        ]

    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each level's logits as (batch, rows, columns, anchors, values), and the prototypes."""
        levels = []
        for layer, x in zip(self.m, features, strict=True):
            shape = (x.shape[0], x.shape[2], x.shape[3], ANCHORS_PER_CELL, self.columns)
            levels.append(layer(x).permute(0, 2, 3, 1).reshape(shape))
        return levels, self.proto(features[0])

    def decode(self, levels: list[Tensor], zero_weights: int = 0) -> Tensor:
        """One row for each anchor, in pixels and probabilities: YOLOv5-seg's export layout."""
        rows = []
        for logits, stride, anchors in zip(levels, STRIDES, self.anchors, strict=True):
            y, x = (
                torch.arange(logits.shape[axis], device=logits.device).to(logits.dtype) for axis in (1, 2)
            )
            cells = torch.stack(torch.meshgrid(y, x, indexing="ij")[::-1], -1)[:, :, None]
            box, scores, weights = logits.split([4, self.columns - 4 - MASK_WEIGHTS, MASK_WEIGHTS], -1)
            centres, sizes = decode_boxes(box, cells, anchors)
            zeros = [torch.zeros_like(weights[..., :zero_weights])] if zero_weights else []
            parts = [centres * stride, sizes * stride, scores.sigmoid(), weights, *zeros]
            rows.append(torch.cat(parts, -1).flatten(1, 3))
        return torch.cat(rows, 1)
