"""Which frames are chosen, and what is proposed on them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import png

from gourd_perception import open_source
from gourd_perception.arrays import unit
from gourd_perception.datasets import Sample, read_dataset
from gourd_perception.datasets.generated import labels_of
from gourd_perception.label.folder import NewFolder
from gourd_perception.label.propose import label_boxes
from gourd_perception.label.survey import Glimpse, Shot, choose, split_by_stretch
from gourd_perception.report.rle import overlap
from gourd_perception.segment import ModelFile, ModelSegmenter
from gourd_perception.settings import Settings
from gourd_perception.simulate.scenes import make_scene


def shot(index, x_m=0.0, fruit=(), sharpness=0.3, worth=1.0, scene=None):
    pose = np.eye(4)
    pose[0, 3] = x_m
    thumbnail = unit(np.random.default_rng(index if scene is None else scene).normal(size=400))
    glimpses = [Glimpse(SimpleNamespace(id=number), {}, np.zeros((0, 3)), 0.7, worth) for number in fruit]
    return Shot(index, False, pose, thumbnail, sharpness, glimpses)


def test_stretches_share_no_fruit_even_on_a_return_pass():
    places = [*np.arange(0, 20, 0.1), *np.arange(20, 0, -0.1)]
    shots = [shot(index, x, range(round(5 * x) + 1, round(5 * x) + 8)) for index, x in enumerate(places)]
    fruit = {"train": set(), "val": set(), "test": set()}
    for kept in split_by_stretch(shots):
        fruit[kept.split] |= {glimpse.track.id for glimpse in kept.glimpses}
    assert len(fruit["train"]) > len(fruit["test"]) > len(fruit["val"]) > 0
    assert sum(map(len, fruit.values())) == len(set().union(*fruit.values()))


def test_the_chosen_frames_are_sharp_doubtful_and_unlike_each_other():
    shots = [
        shot(0, fruit=[1], sharpness=0.1),
        shot(1, fruit=[1]),
        shot(2, fruit=[1], scene=1),
        shot(3, fruit=[2], worth=0.2),
        shot(4, fruit=[3]),
    ]
    assert [chosen.index for chosen in choose(shots, 2)] == [1, 4]
    assert [chosen.index for chosen in choose(shots, 9)] == [0, 1, 3, 4]


def test_a_drive_gives_each_fruit_one_number(proposed, row_bag):
    truth = json.loads((row_bag / "truth.json").read_text())["fruits"]
    places = np.array([fruit["position_m"] for fruit in truth])
    frames, nearest = list(open_source(row_bag, target_frame="odom")), set()
    samples = read_dataset([proposed])
    for sample in samples:
        frame = frames[int(sample.image.stem.removeprefix("frame"))]
        optical = (places - frame.pose[:3, 3]) @ frame.pose[:3, :3]
        for label in sample.labels:
            middle = np.reshape(label.box, (2, 2)).mean(0)
            nearest.add((label.fruit, np.hypot(*(frame.intrinsics.project(optical) - middle).T).argmin()))
    assert len(samples) == 3
    assert len(nearest) == len(dict(nearest)) == len(set(dict(nearest).values())) == 4
    assert {label.origin for sample in samples for label in sample.labels} == {"model"}


def test_boxes_become_masks(sam, tmp_path):
    scene = make_scene((3,), 1280, crop="bitter_gourd", setting="vine")
    (image := tmp_path / "scene.png").write_bytes(png(scene.photograph()))
    true = Sample.of(image, (1280, 720), labels_of(scene, lambda seen: seen.visible > 0.5))
    boxes = replace(true, labels=tuple(replace(label, mask=None) for label in true.labels))
    segmenter = ModelSegmenter(ModelFile.load("n"), Settings())
    label_boxes([boxes], NewFolder(tmp_path / "out", ""), sam, segmenter, print)
    made = sorted(read_dataset([tmp_path / "out"])[0].labels, key=lambda label: label.fruit)
    assert [(label.name, label.origin) for label in made] == [(label.name, "box") for label in true.labels]
    ious = [overlap(one.mask, other.mask) for one, other in zip(made, true.labels, strict=True)]
    assert np.mean(ious) == pytest.approx(1, abs=0.15)
