import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import gourd

from gourd_perception import Intrinsics
from gourd_perception.datasets import read_dataset
from gourd_perception.simulate import devices, raster, shading
from gourd_perception.simulate.chance import Chance
from gourd_perception.simulate.cultivars import LENGTHS_M, STAGES, Cultivar
from gourd_perception.simulate.fruit import Grower
from gourd_perception.simulate.light import Light
from gourd_perception.simulate.packing import Scenery
from gourd_perception.simulate.render import Viewpoint, render
from gourd_perception.simulate.scenes import SETTINGS, make_scene
from gourd_perception.simulate.skins import grow_skin
from gourd_perception.simulate.stereo import sense_depth
from gourd_perception.simulate.surfaces import Material, Surfaces, capsules, sheet

CAMERA = Intrinsics(160, 120, 200, 200, 79.5, 59.5)
X, Y, Z = np.eye(3)
SUN = Light(np.array([[0.6, 0, -0.8], -Z]), np.outer((1, 0), np.ones(3)), np.zeros(3), np.zeros(3), 0.0)
GREY = Material(np.full(3, 0.5), gloss=0.0)


def ball_before_a_wall():
    ball = Surfaces(capsules(Z - 0.1 * Y, Z + 0.1 * Y, 0.1, sides=40), GREY, label=7)
    return render(Scenery([ball, Surfaces(sheet(1.3 * Z, X, Y), GREY)]), SUN, Viewpoint(CAMERA, np.eye(4), 1))


def test_masks_depth_light_and_shadow_follow_the_geometry():
    view = ball_before_a_wall()
    assert (view.labels == 7).sum() == pytest.approx(np.pi * (200 * 0.1) ** 2 / 0.99, rel=0.03)
    assert np.mean(np.nonzero(view.labels), axis=1) == pytest.approx([59.5, 79.5], abs=0.05)
    assert view.depth_m[[60, 0], [80, 0]] == pytest.approx([0.9, 1.3], abs=1e-3)
    assert view.radiance[60, 150] == pytest.approx(0.5 * 0.82, abs=0.01)
    assert view.radiance[60, 45].max() < 0.01  # the shadow falls 0.225 m to the left
    assert view.radiance[60, 92, 0] > 2 * view.radiance[60, 66, 0]


def test_kernels_give_the_same_picture_when_shared_among_threads(monkeypatch):
    alone = ball_before_a_wall()
    monkeypatch.setattr(
        devices.Cpu,
        "run",
        lambda _, kernel, *arguments: [kernel(first, 7, *arguments) for first in range(7)[::-1]],
    )
    shared = ball_before_a_wall()
    assert (shared.radiance == alone.radiance).all()


def test_kernels_compile_for_cuda(monkeypatch):
    pytest.importorskip("numba_cuda", reason="needs numba-cuda, though no GPU")
    from numba import cuda, typeof

    device = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    calls, run = {}, devices.Cpu.run
    monkeypatch.setattr(
        devices.Cpu, "run", lambda cpu, kernel, *values: run(cpu, kernel, *calls.setdefault(kernel, values))
    )
    ball_before_a_wall()
    for kernel in (raster.project, raster.draw, shading.shade):
        ptx = cuda.compile_ptx(devices.on_each_thread(kernel), (typeof(calls[kernel]),), cc=(8, 0))[0]
        assert ("atom.global.max" in ptx or "atom.max" in ptx) == (kernel is raster.draw)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_seed_gives_one_scene(setting):
    first, again, other = (make_scene((seed,), 96, setting=setting) for seed in (1, 1, 2))
    assert np.array_equal(first.photograph(), again.photograph())
    assert not np.array_equal(first.photograph(), other.photograph())
    assert bool(first.sightings) == (setting != "other_crop")


@pytest.mark.parametrize("kind", ["chinese", "indian"])
def test_stages_differ_by_skin_and_not_by_size(kind):
    cultivar = Cultivar.of(Chance(0), kind)
    young, swollen, ridged = (grow_skin(Chance(1), cultivar, stage).relief for stage in STAGES)
    assert np.ptp(young) < 0.5 * min(np.ptp(swollen), np.ptp(ridged))
    # A ridge is a lengthwise line that never dips.
    assert ridged.min(0).max() > 0.3 * ridged.min() and swollen.min(0).max() < 0.6 * swollen.min()
    assert max(LENGTHS_M[stage][0] for stage in STAGES) + 0.1 < min(LENGTHS_M[stage][1] for stage in STAGES)


def test_a_fruits_truth_is_its_mesh():
    fruit = Grower(Chance(0), Cultivar.of(Chance(0), "chinese")).grow(
        "L3", 0.25, 0, np.zeros(3), np.eye(3), 1
    )
    assert np.ptp(fruit.body.vertices[..., 0]) == pytest.approx(0.25, rel=0.01)
    assert np.ptp(fruit.body.vertices[..., 1]) == pytest.approx(fruit.diameter_m, rel=0.05)


def test_depth_has_a_stereo_cameras_faults():
    camera = Intrinsics(400, 300, 900, 900, 200, 150)
    exact = np.full((300, 400), 1.0, np.float32)
    exact[:, 200:300], exact[:, 360:362] = 0.5, 0.5
    depth = sense_depth(Chance(0), exact, camera).metres()
    assert np.nanstd(depth[:, :140]) == pytest.approx(4 * np.nanstd(depth[:, 210:290]), rel=0.25)
    assert np.isnan(depth[:, 160:195]).all()  # the shadow
    assert np.nanmedian(depth[:, [300, 360]], axis=0) == pytest.approx([0.5, 1], abs=0.01)  # fattened; lost
    assert 0.01 < np.isnan(depth[:, :140]).mean() < 0.1


def test_scenes_are_a_data_set_whatever_the_number_of_workers(tmp_path):
    (tmp_path / "my photos").mkdir()
    cv2.imwrite(
        str(tmp_path / "my photos" / "葉.JPG"),
        np.random.default_rng(0).integers(0, 255, (50, 70, 3), np.uint8),
    )
    options = ("simulate", "scenes", "--count", 4, "--size", 256, "--photos", tmp_path / "my photos", "--out")
    for workers in (1, 2):
        assert gourd(*options, tmp_path / str(workers), "--workers", workers).returncode == 0
    assert json.loads((tmp_path / "1/coco.json").read_text()) == json.loads(
        (tmp_path / "2/coco.json").read_text()
    )
    samples = read_dataset([tmp_path / "1"])
    assert [sample.split for sample in samples] == ["train", "val", "train", "train"]
    assert {label.name for sample in samples for label in sample.labels} <= {*STAGES, "overripe", "cucumber"}
    assert sum(len(sample.labels) for sample in samples) > 4
    assert "is not empty" in gourd(*options, tmp_path / "1").stderr
