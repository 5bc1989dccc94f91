"""The two box losses, from the bitter gourd paper's equations 11-18."""

from math import pi
from typing import NamedTuple

import torch
from torch import Tensor

FOCAL_GAMMA = 0.5
TINY = 1e-7


class Boxes(NamedTuple):
    centres: Tensor
    sizes: Tensor


def _overlap(found: Boxes, true: Boxes) -> tuple[Tensor, Tensor, Tensor]:
    """IoU, the centres' squared distance over the hull's squared diagonal, and the hull's size."""
    lows = found.centres - found.sizes / 2, true.centres - true.sizes / 2
    highs = found.centres + found.sizes / 2, true.centres + true.sizes / 2
    shared = _area((torch.minimum(*highs) - torch.maximum(*lows)).clamp(min=0))
    hull = torch.maximum(*highs) - torch.minimum(*lows)
    iou = shared / (_area(found.sizes) + _area(true.sizes) - shared + TINY)
    return iou, (found.centres - true.centres).square().sum(-1) / (hull.square().sum(-1) + TINY), hull


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]


def ciou(found: Boxes, true: Boxes) -> tuple[Tensor, Tensor]:
    """The loss, and the IoU."""
    iou, distance, _ = _overlap(found, true)
    slants = [torch.atan(boxes.sizes[..., 0] / (boxes.sizes[..., 1] + TINY)) for boxes in (found, true)]
    aspect = 4 / pi**2 * (slants[0] - slants[1]).square()
    weight = (aspect / (1 - iou + aspect + TINY)).detach()
    return 1 - iou + distance + weight * aspect, iou


def focal_eiou(found: Boxes, true: Boxes) -> tuple[Tensor, Tensor]:
    """The loss, and the IoU. The focal factor only weighs: its gradient would reward a lower IoU."""
    iou, distance, hull = _overlap(found, true)
    sides = ((found.sizes - true.sizes).square() / (hull.square() + TINY)).sum(-1)
    return iou.detach() ** FOCAL_GAMMA * (1 - iou + distance + sides), iou


BOX_LOSSES = {"focal_eiou": focal_eiou, "ciou": ciou}
