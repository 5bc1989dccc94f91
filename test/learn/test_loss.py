"""The losses, and the batches that they are taken on."""

from dataclasses import replace
from math import atan, pi

import numpy as np
import pytest
import torch
from labelling import COLORS, make_scenes, write_labelme

from gourd_perception.datasets import class_names, read_dataset
from gourd_perception.learn import photometry
from gourd_perception.learn.anchors import coverage, fit_anchors
from gourd_perception.learn.batches import Batches, image_chances
from gourd_perception.learn.box_losses import Boxes, ciou, focal_eiou
from gourd_perception.learn.loss import LOSS_NAMES, losses
from gourd_perception.learn.network import Architecture, Yolo
from gourd_perception.learn.recipe import Recipe
from gourd_perception.learn.store import Store


def boxes(*values):
    return Boxes(*torch.tensor(values, dtype=torch.float64, requires_grad=True).split(2))


def test_box_losses_match_values_worked_out_from_the_equations():
    # They share an area of 2 out of 14, their hull is 5 x 3, and their centres are (2, 0.5) apart.
    found, true = boxes(1, 1, 2, 2), boxes(3, 1.5, 4, 3)
    iou, distance = 2 / 14, 4.25 / 34
    aspect = 4 / pi**2 * (atan(4 / 3) - atan(1)) ** 2
    assert focal_eiou(found, true)[0].item() == pytest.approx(
        iou**0.5 * (1 - iou + distance + 4 / 25 + 1 / 9)
    )
    assert ciou(found, true)[0].item() == pytest.approx(1 - iou + distance + aspect**2 / (1 - iou + aspect))


@pytest.mark.parametrize("loss", [ciou, focal_eiou])
def test_box_losses_vanish_on_target_pull_towards_it_and_stay_finite(loss):
    true = boxes(3, 1.5, 4, 3)
    assert loss(true, true)[0].item() == pytest.approx(0, abs=1e-6)
    near, far = boxes(0.2, 1.5, 2, 2), boxes(-9, 1.5, 2, 2)
    assert torch.autograd.grad(loss(near, true)[0], near.centres)[0][0] < 0
    assert torch.autograd.grad(loss(far, true)[0], far.centres)[0].isfinite().all()


def test_fitted_anchors_serve_long_thin_fruit():
    lengths = np.random.default_rng(0).uniform(60, 400, 300)
    sizes = np.column_stack([lengths / 25, lengths])
    anchors = fit_anchors(sizes)
    assert coverage(sizes, anchors) == 1
    assert (
        coverage(sizes, np.array([[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90]]))
        < 0.6
    )
    assert (np.diff(anchors.prod(2).ravel()) > 0).all()


def stored(folder, scenes, boxes=False):
    samples = read_dataset([write_labelme(folder, scenes, boxes)])
    store = Store(samples, class_names(samples), 128, folder / "cache")
    store.fill()
    return store


def batches(store, rank=0, processes=1, **options):
    return Batches(store, Recipe(**{"batch": 16, "input_size": 128} | options), rank, processes)


def test_labels_follow_their_pixels_through_every_warp(tmp_path):
    batch = batches(stored(tmp_path, make_scenes(5, size=(256, 192))), batch=48)[0]
    shifts, colors = [], np.array([COLORS[name] for name in sorted(COLORS)])
    for image, ids, boxes, classes, masked in zip(*(tensor.numpy() for tensor in batch), strict=True):
        full = ids.repeat(2, 0).repeat(2, 1)
        for index in np.flatnonzero(masked):
            own, color = full == index + 1, colors[classes[index]]
            assert np.median(image[own], axis=0) == pytest.approx(color, abs=25)
            rows, columns = np.nonzero(own)
            assert boxes[index].tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            if (
                masked.sum() == 3
                and classes[index] == 1
                and (full != 255).all()
                and (classes[masked] == 1).sum() == 1
            ):
                shifts.append(np.argwhere(own).mean(0) - np.argwhere(image[..., 0] > 145).mean(0))
    assert len(shifts) > 8
    assert np.abs(np.mean(shifts, axis=0)).max() < 0.2
    assert batch.masked.sum(1).max() > 3  # a mosaic


def test_windows_keep_the_images_scale_and_mostly_hold_a_fruit(tmp_path):
    store = stored(tmp_path, make_scenes(5))
    batch = batches(store, window=64, batch=48, augment=False)[0]
    assert batch.images.shape == (48, 64, 64, 3)
    assert batch.masked.any(1).float().mean() > 0.75
    sides = (batch.boxes[..., 2:] - batch.boxes[..., :2])[batch.masked].amin(1)
    whole = np.concatenate([np.diff(entry.boxes, axis=1).min(2) for entry in store.entries])
    assert sides.max() == pytest.approx(whole.max(), abs=3)


def test_processes_share_out_the_batch_that_one_would_get(tmp_path):
    store = stored(tmp_path, make_scenes(5))
    assert torch.equal(batches(store, 1, 2)[7].images, batches(store)[7].images[1::2])
    assert not torch.equal(batches(store)[7].images, batches(store, seed=1)[7].images)


def test_images_of_a_rare_class_are_drawn_more(tmp_path):
    scenes = [
        replace(scene, polygons=[("rare" if index == 0 else "common", scene.polygons[0][1])])
        for index, scene in enumerate(make_scenes(10))
    ]
    chances = image_chances(stored(tmp_path, scenes).entries)
    assert chances[0] / chances[1:] == pytest.approx(3)


def test_photometry_brings_colour_blur_and_three_kinds_of_noise():
    torch.manual_seed(0)
    images = torch.full((300, 24, 48, 3), 100.0)
    images[:, :, 40:] = torch.tensor([40.0, 160, 40])
    varied = photometry.vary_photometry(images)
    flat = (varied[:, :, :32] - varied[:, :, :32].flatten(1).median(1).values.view(-1, 1, 1, 1)).flatten(1)
    noisy = flat.std(1) > 0.01
    kurtosis = (flat[noisy] ** 4).mean(1) / flat[noisy].var(1) ** 2
    assert min((kurtosis < 2.2).sum(), ((kurtosis > 2.5) & (kurtosis < 4)).sum(), (kurtosis > 20).sum()) > 10
    clean = varied[~noisy]
    assert 20 < ((clean[:, 5, 39] - clean[:, 5, 0]).abs().amax(1) > 0.1).sum() < 80
    assert clean[:, 5, 0, 0].std() > 15
    assert (clean[:, 5, 47, 0] - clean[:, 5, 47, 2]).std() > 3


def loss_and_gradients(batch):
    torch.manual_seed(0)
    network = Yolo(Architecture(names=tuple(sorted(COLORS))))
    levels, prototypes = network(batch.images.permute(0, 3, 1, 2) / 255)
    parts = losses(levels, prototypes, network.head.anchors, batch, "focal_eiou")
    return dict(zip(LOSS_NAMES, parts.tolist(), strict=True)), *torch.autograd.grad(
        parts.sum(), [levels[0], prototypes]
    )


@pytest.mark.parametrize("boxes", [False, True])
def test_box_only_labels_train_the_boxes_and_leave_masks_alone(tmp_path, boxes):
    parts, level, prototypes = loss_and_gradients(
        batches(stored(tmp_path, make_scenes(3), boxes), batch=4)[0]
    )
    assert parts["box"] > 0
    assert level[..., :4].any()
    assert [parts["mask"] > 0, bool(prototypes.any()), bool(level[..., -32:].any())] == [not boxes] * 3


def test_stage_planes_learn_on_staged_fruit_alone(tmp_path):
    batch = batches(stored(tmp_path, make_scenes(3)), batch=2, augment=False)[0]
    network = Yolo(Architecture(names=("L1", "L2", "cucumber"), stage_branch=True))
    levels, planes = network(batch.images.permute(0, 3, 1, 2) / 255)
    parts = losses(levels, planes, network.head.anchors, batch, "focal_eiou", torch.tensor([-1, 1, -1]))
    pull = -torch.autograd.grad(parts.sum(), planes)[0][:, -1]
    classes = torch.nn.functional.pad(batch.classes, (1, 0), value=-1)
    staged = classes.gather(1, batch.ids[:, ::2, ::2].flatten(1).long()).view_as(pull) == 1
    assert staged.any()
    assert torch.equal(pull.sign(), staged.float())


def test_nothing_is_learnt_from_an_ignore_region_and_an_empty_image_is_background(tmp_path):
    batch = batches(stored(tmp_path, make_scenes(3)), batch=2)[0]
    ids = torch.zeros_like(batch.ids)
    ids[:, :32] = 255
    parts, level, _ = loss_and_gradients(batch._replace(ids=ids, boxes=0 * batch.boxes))
    assert (parts["box"], parts["class"], parts["mask"]) == (0, 0, 0)
    assert level.isfinite().all()
    assert not level[:, :8].any()
    assert (level[:, 8:, :, :, 4] > 0).all()
