"""Assigns labels to anchors, and sums the box, objectness, class and mask losses.

Everything is dense and masked, never selected, so a step does not wait for the GPU to say how many matched.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gourd_perception.frame import IGNORE_LABEL
from gourd_perception.learn.anchors import ANCHOR_REACH
from gourd_perception.learn.batches import Batch
from gourd_perception.learn.box_losses import BOX_LOSSES, Boxes
from gourd_perception.learn.geometry import ID_STRIDE
from gourd_perception.learn.network.architecture import ANCHORS_PER_CELL, MASK_WEIGHTS, PROTOTYPE_STRIDE
from gourd_perception.learn.network.head import FIRST_CLASS, OBJECTNESS, decode_boxes
from gourd_perception.segment.model import STRIDES

LOSS_NAMES = ("box", "objectness", "class", "mask")
GAINS = (0.1, 1.0, 0.03, 0.15)
PIXEL_STAGE_GAIN = 0.5
LEVEL_WEIGHTS = (4.0, 1.0, 0.4)  # a finer grid's mean is over more empty cells
REFERENCE_SIZE = 640  # on a smaller image, objects fill more of the cells
MASKS_PER_IMAGE, LEAST_MASKS = 24, 8  # at the reference size, and on a small image
MASK_MARGIN_CELLS = 1.5  # the node reads masks a little beyond their boxes


class _Offers(NamedTuple):
    """For each label: its own cell and the two nearest, times the anchors. (batch, labels, offers, ...)."""

    logits: Tensor
    fits: Tensor
    box_losses: Tensor


def losses(
    levels: list[Tensor],
    prototypes: Tensor,
    anchors: Tensor,
    batch: Batch,
    box_loss: str,
    stages: Tensor | None = None,
) -> Tensor:
    """The weighted losses, in the order of `LOSS_NAMES`. `stages` has each class's stage plane, or -1."""
    prototypes, planes = prototypes[:, :MASK_WEIGHTS], prototypes[:, MASK_WEIGHTS:]
    offers, objectness = [], torch.zeros((), device=anchors.device)
    for logits, stride, level_anchors, weight in zip(levels, STRIDES, anchors, LEVEL_WEIGHTS, strict=True):
        offer, level_loss = _match_level(logits, stride, level_anchors, batch, box_loss)
        offers.append(offer)
        objectness = objectness + weight * level_loss
    logits, fits, box_losses = (torch.cat(parts, 2) for parts in zip(*offers, strict=True))

    class_logits = logits[..., FIRST_CLASS:-MASK_WEIGHTS]
    wanted = batch.classes[..., None, None] == torch.arange(class_logits.shape[-1], device=logits.device)
    class_losses = _cross_entropy(class_logits, wanted.expand_as(class_logits).float()).sum(-1)
    parts = (
        _mean_where(box_losses, fits),
        objectness * (batch.images.shape[1] / REFERENCE_SIZE) ** 2,
        _mean_where(class_losses, fits)
        + (0 if stages is None else _stage_loss(planes.float(), stages, batch)),
        _mask_loss(logits[..., -MASK_WEIGHTS:], fits & batch.masked[..., None], prototypes, batch),
    )
    return torch.stack([gain * part for gain, part in zip(GAINS, parts, strict=True)])


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")


def _mean_where(values: Tensor, counts: Tensor) -> Tensor:
    return (values * counts).sum() / counts.sum().clamp(min=1)


def _match_level(
    logits: Tensor, stride: int, anchors: Tensor, batch: Batch, box_loss: str
) -> tuple[_Offers, Tensor]:
    images, side = logits.shape[:2]
    corners = batch.boxes[:, :, None, None] / stride
    true = Boxes((corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2])
    towards = torch.where(true.centres % 1 < 0.5, -1, 1)
    neighbours = functional.pad(torch.eye(2, device=logits.device), (0, 0, 1, 0))[:, None]
    cells = true.centres.floor() + neighbours * towards
    ratio = true.sizes / anchors
    fits = ((ratio < ANCHOR_REACH) & (ratio > 1 / ANCHOR_REACH) & (cells >= 0) & (cells < side)).all(-1)

    x, y = cells.clamp(0, side - 1).long().unbind(-1)
    places = ((y * side + x) * ANCHORS_PER_CELL + torch.arange(ANCHORS_PER_CELL, device=x.device)).flatten(1)
    flat = logits.flatten(1, 3)
    offered = flat.gather(1, places[..., None].expand(-1, -1, flat.shape[2])).float().view(*fits.shape, -1)
    box_losses, iou = BOX_LOSSES[box_loss](Boxes(*decode_boxes(offered[..., :4], cells, anchors)), true)

    # A matched anchor should score its IoU. Nothing is asked of the others in an ignore region.
    empty = torch.zeros(flat.shape[:2], device=flat.device)
    wanted = empty.scatter_reduce(1, places, (iou.detach() * fits).flatten(1), "amax")
    ignored = functional.max_pool2d((batch.ids == IGNORE_LABEL).float(), stride // ID_STRIDE)
    counts = (wanted > 0) | (ignored.view(images, -1).repeat_interleave(ANCHORS_PER_CELL, 1) == 0)
    objectness = (_cross_entropy(flat[..., OBJECTNESS].float(), wanted) * counts).mean()
    return _Offers(offered.flatten(2, 3), fits.flatten(2), box_losses.flatten(2)), objectness


def _stage_loss(planes: Tensor, stages: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy of each fruit's mean over its mask, as the node takes it, and of each of its pixels."""
    step, slots = PROTOTYPE_STRIDE // ID_STRIDE, batch.classes.shape[1] + 1
    ids = batch.ids[:, ::step, ::step].flatten(1).long()
    ids = ids * (ids < slots)  # slot 0 takes the background and the ignore regions
    wanted = functional.pad(torch.where(batch.masked, stages[batch.classes], -1), (1, 0), value=-1)
    logits = planes.flatten(2)
    by_pixel = functional.cross_entropy(logits, wanted.gather(1, ids), ignore_index=-1, reduction="none")
    values = torch.cat([logits, by_pixel[:, None], torch.ones_like(by_pixel)[:, None]], 1)
    sums = values.new_zeros(*values.shape[:2], slots).scatter_add(2, ids[:, None].expand_as(values), values)
    means = sums / sums[:, -1:].clamp(min=1)
    by_fruit = functional.cross_entropy(means[:, :-2], wanted, ignore_index=-1, reduction="none")
    return _mean_where(by_fruit + PIXEL_STAGE_GAIN * means[:, -2], (wanted >= 0) & (sums[:, -1] > 0))


def _mask_loss(weights: Tensor, usable: Tensor, prototypes: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy plus Dice inside each box, for a random few of each image's matches."""
    offers = usable.shape[2]
    draws = usable.flatten(1) * (1 + torch.rand_like(usable.flatten(1), dtype=torch.float32))
    most = np.clip(
        round(MASKS_PER_IMAGE * (batch.images.shape[1] / REFERENCE_SIZE) ** 2), LEAST_MASKS, MASKS_PER_IMAGE
    )
    drawn, picks = draws.topk(min(int(most), draws.shape[1]))
    image, label = torch.arange(len(picks), device=picks.device)[:, None], picks // offers
    logits = torch.einsum(
        "bmc,bchw->bmhw", weights.flatten(1, 2)[image, picks].to(prototypes.dtype), prototypes
    ).float()
    own = batch.ids[:, None] == (label + 1).to(torch.uint8)[..., None, None]
    wanted = functional.avg_pool2d(own.float(), PROTOTYPE_STRIDE // ID_STRIDE)

    left, top, right, bottom = (batch.boxes[image, label] / PROTOTYPE_STRIDE)[..., None].unbind(-2)
    centres = torch.arange(logits.shape[-1], device=logits.device) + 0.5
    columns = (centres > left - MASK_MARGIN_CELLS) & (centres < right + MASK_MARGIN_CELLS)
    rows = (centres > top - MASK_MARGIN_CELLS) & (centres < bottom + MASK_MARGIN_CELLS)
    inside = rows[..., None] & columns[..., None, :]

    entropy = (_cross_entropy(logits, wanted) * inside).sum((2, 3)) / inside.sum((2, 3)).clamp(min=1)
    found = logits.sigmoid() * inside
    dice = (2 * (found * wanted).sum((2, 3)) + 1) / ((found.square() + wanted.square()).sum((2, 3)) + 1)
    # A crowded image has as many draws as a sparse one, so each of them stands for more fruit.
    return _mean_where(entropy + (1 - dice) / 2, (drawn > 0) * usable.sum((1, 2))[:, None].sqrt())
