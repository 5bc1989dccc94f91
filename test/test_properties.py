"""What must hold for any input, tried on seeded random ones."""

import re

import numpy as np
import pytest
from capsules import capsule, measured
from labelling import NAMES, Scene, make_scenes, write_coco, write_labelme, write_voc, write_yolo
from scipy.spatial.transform import Rotation, Slerp

from gourd_perception import Depth, GourdError, Intrinsics
from gourd_perception.arrays import norm, transform_points, unit
from gourd_perception.datasets import read_dataset
from gourd_perception.report.rle import area_of
from gourd_perception.segment.letterbox import PADDING_GREY, Letterbox
from gourd_perception.sources.pairing import Pairer
from gourd_perception.sources.registration import register
from gourd_perception.sources.transforms import Transform, TransformBuffer

WRITERS = [write_coco, write_labelme, write_voc, write_yolo]


def seeded(count):
    return pytest.mark.parametrize("rng", range(count), indirect=True)


@pytest.fixture
def rng(request):
    return np.random.default_rng(request.param)


def any_pose(rng, turn=np.pi, shift=2.0):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(unit(rng.normal(size=3)) * rng.uniform(0, turn)).as_matrix()
    pose[:3, 3] = rng.uniform(-shift, shift, 3)
    return pose


def any_camera(rng):
    width, height = rng.integers(120, 200, 2).tolist()
    fx, fy = max(width, height) * rng.uniform(0.9, 1.1, 2)
    lenses = [
        ("plumb_bob", ()),
        ("plumb_bob", tuple(rng.uniform(-1, 1, 5) * (0.1, 0.02, 0.002, 0.002, 0.005))),
        ("rational_polynomial", tuple(rng.uniform(-0.01, 0.01, 8))),
        ("equidistant", tuple(rng.uniform(-0.02, 0.02, 4))),
    ]
    return Intrinsics(
        width, height, fx, fy, *rng.uniform(0.45, 0.55, 2) * (width, height), *lenses[rng.integers(4)]
    )


@seeded(12)
def test_a_point_on_a_pixels_ray_projects_to_that_pixel(rng):
    camera = any_camera(rng)
    pixels = rng.random((50, 2)) * (camera.width, camera.height)
    assert camera.project(camera.rays(pixels) * rng.uniform(0.1, 5, (50, 1))) == pytest.approx(
        pixels, abs=0.02
    )


@seeded(8)
def test_a_registered_plane_is_that_plane_as_the_colour_camera_sees_it(rng):
    depth_camera, color_camera, pose = any_camera(rng), any_camera(rng), any_pose(rng, turn=0.03, shift=0.03)
    normal, distance = unit(np.array([*rng.uniform(-0.3, 0.3, 2), 1])), rng.uniform(0.4, 1.5)
    seen = (distance - normal @ pose[:3, 3]) / (depth_camera.pixel_rays() @ pose[:3, :3].T @ normal)
    registered = register(Depth(seen, 1.0), depth_camera, color_camera, pose).metres()
    assert np.nanmax(np.abs(registered * (color_camera.pixel_rays() @ normal) / distance - 1)) < 0.005
    row, column = round(color_camera.cy), round(color_camera.cx)
    assert not np.isnan(registered[row - 25 : row + 25, column - 25 : column + 25]).any()


@seeded(10)
def test_any_two_frames_of_a_tree_are_as_far_apart_as_their_poses_say(rng):
    tree, poses = TransformBuffer(), [np.eye(4)]
    for child in range(1, 8):
        parent, start, end = int(rng.integers(child)), any_pose(rng), any_pose(rng)
        for stamp_ns, pose in ((100, start), (200, end)):
            tree.add(Transform.from_pose(str(parent), str(child), stamp_ns, pose))
        between = 0.7 * start + 0.3 * end
        between[:3, :3] = Slerp([0, 1], Rotation.from_matrix([start[:3, :3], end[:3, :3]]))(0.3).as_matrix()
        poses.append(poses[parent] @ between)
    points = rng.normal(size=(5, 3))
    for target, source in rng.integers(8, size=(10, 2)):
        moved = transform_points(tree.lookup(str(target), str(source), 130), points)
        assert transform_points(poses[target], moved) == pytest.approx(
            transform_points(poses[source], points)
        )


@seeded(3)
def test_one_vector_and_many_get_the_same_direction(rng):
    vectors = rng.normal(size=(20, 3)) * 10 ** rng.uniform(-6, 6, (20, 1))
    assert norm(unit(vectors)) == pytest.approx(1)
    assert np.array([unit(vector) for vector in vectors]) == pytest.approx(unit(vectors))
    assert not unit(np.zeros(3)).any()


@seeded(8)
def test_a_fruits_size_does_not_depend_on_its_place_or_its_turn(rng):
    centre = np.array([*rng.uniform(-0.06, 0.06, 2), rng.uniform(0.5, 0.8)])
    roll, half, radius = rng.uniform(0, np.pi), rng.uniform(0.06, 0.1), rng.uniform(0.014, 0.028)
    reach = half * unit(np.array([np.cos(roll), np.sin(roll), rng.uniform(-0.5, 0.5)]))
    shape = measured(*capsule(centre - reach, centre + reach, radius))
    assert shape.length_m == pytest.approx(2 * (half + radius), rel=0.02)
    assert shape.diameter_m == pytest.approx(2 * radius, abs=0.001)
    assert shape.position_m == pytest.approx(centre, abs=0.003)


@seeded(20)
def test_a_letterbox_puts_pixels_where_its_mapping_says(rng):
    size, input_size = tuple(rng.integers(60, 900, 2).tolist()), tuple((32 * rng.integers(4, 16, 2)).tolist())
    letterbox = Letterbox.fit(size, input_size)
    # Each pixel holds its own centre, and a mark that tells it from padding.
    centres = np.dstack([*np.meshgrid(*(np.arange(side) + 0.5 for side in size)), np.zeros(size[::-1])])
    boxed = letterbox.apply(centres.astype(np.float32))
    assert boxed.shape[1::-1] == input_size
    places = np.argwhere(boxed[..., 2] != PADDING_GREY)[:, ::-1]
    corners = np.array([places.min(0), places.max(0) + 1])
    assert letterbox.to_image(corners) == pytest.approx(np.array([(0, 0), size]))
    assert letterbox.to_input(np.array([(0, 0), size])) == pytest.approx(corners)
    assert min(np.subtract(input_size, letterbox.resized)) == 0
    assert letterbox.resized == pytest.approx(letterbox.scale.mean() * np.array(size), rel=0.03)
    inner = places[((places > corners[0] + 4) & (places < corners[1] - 5)).all(1)]
    errors = boxed[inner[:, 1], inner[:, 0], :2] - letterbox.to_image(inner + 0.5)
    assert np.abs(errors).max() < 0.1


@seeded(30)
def test_images_pair_with_their_own_partner_through_jitter_loss_and_delay(rng):
    period_ns = 10**9 // int(rng.choice([6, 15, 30, 60, 90]))
    arrivals, kept = [], []
    for stream, delay in (("color", rng.uniform(0, 4)), ("depth", rng.uniform(0, 4))):
        kept.append({tick for tick in range(100) if tick < 8 or rng.random() > 0.2})
        arrivals += [(tick + delay, stream, tick) for tick in kept[-1]]
    pairer, pairs = Pairer(15), []
    for _, stream, tick in sorted(arrivals):
        stamp_ns = round((100 + tick + rng.uniform(-0.1, 0.1)) * period_ns)
        pairs += [pair[1:] for pair in pairer.add(stream, stamp_ns, tick)]
    assert pairs == [(tick, tick) for tick in sorted(kept[0] & kept[1])]
    assert all(pairer.orphans[stream] + len(pairs) <= count for stream, count in pairer.received.items())


def any_scene(rng, name):
    size, polygons = rng.integers(40, 300, 2), []
    for _ in range(rng.integers(1, 6)):
        angles = (np.arange(count := rng.integers(4, 12)) + rng.uniform(0, 0.8, count)) * 2 * np.pi / count
        spokes = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.1, 0.25, (count, 1))
        polygons.append((str(rng.choice(NAMES)), ((rng.uniform(0.25, 0.75, 2) + spokes) * size).round(2)))
    return Scene(name, np.zeros((size[1], size[0], 3), np.uint8), polygons)


@seeded(6)
@pytest.mark.parametrize("boxes", [False, True])
def test_every_format_reads_back_the_labels_that_were_drawn(tmp_path, rng, boxes):
    scenes = [any_scene(rng, name) for name in ("a b", "b.v2", "苦瓜")]
    writers = [write for write in WRITERS if boxes or write is not write_voc]
    first, *others = (read_dataset([write(tmp_path / write.__name__, scenes, boxes)]) for write in writers)
    for scene, sample in zip(scenes, first, strict=True):
        assert sample.size == tuple(scene.size)
        assert sorted(label.name for label in sample.labels) == sorted(name for name, _ in scene.polygons)
        if boxes:
            assert {label.box for label in sample.labels} == {tuple(box.ravel()) for _, box in scene.boxes}
        else:
            areas = [np.linalg.det(np.stack([p, np.roll(p, -1, 0)], 1)).sum() / 2 for _, p in scene.polygons]
            assert sorted(area_of(label.mask) for label in sample.labels) == pytest.approx(
                sorted(areas), rel=0.03, abs=8
            )
    for samples in others:
        assert [sample.labels for sample in samples] == [sample.labels for sample in first]


@seeded(2)
@pytest.mark.parametrize("write", WRITERS)
def test_a_spoilt_label_file_gives_sound_labels_or_a_named_cause(tmp_path, rng, write):
    write(tmp_path, make_scenes(2))
    file = min(
        file
        for file in tmp_path.rglob("*")
        if file.stem in ("IMG_0000", "instances") and file.suffix != ".png"
    )
    whole, refused = file.read_bytes(), 0
    scraps = [
        b"",
        b"-",
        b"null",
        b"[]",
        b"{}",
        b'"x"',
        b"1e999",
        b"99999999999999999999",
        b"\xff",
        b"\0",
        b"0",
    ]
    words = [found.span() for found in re.finditer(rb'"[^"]*"|[\w.]+', whole)]
    for _ in range(60):
        start, end = words[rng.integers(len(words))]
        file.write_bytes(whole[:start] + scraps[rng.integers(len(scraps))] + whole[end:])
        try:
            samples = read_dataset([tmp_path])
        except GourdError as error:
            refused += 1
            assert str(tmp_path) in str(error)
            continue
        for sample in samples:
            for left, top, right, bottom in (label.box for label in sample.labels):
                assert 0 <= left < right <= sample.size[0]
                assert 0 <= top < bottom <= sample.size[1]
    assert refused > 15
