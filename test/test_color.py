import numpy as np
import pytest
import torch
from helpers import gourd
from labelling import make_scenes, write_labelme
from skrebate import ReliefF

from gourd_perception.color import CHANNELS, channel_values, pseudo_color
from gourd_perception.datasets.relieff import relieff


@pytest.mark.parametrize(("red", "green", "blue"), [(60.0, 140.0, 40.0), (90.0, 20.0, 200.0)])
def test_channels_follow_the_papers_equations(red, green, blue):
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    theta = np.degrees(
        np.arccos(
            (2 * red - green - blue) / (2 * np.sqrt((red - green) ** 2 + (red - blue) * (green - blue)))
        )
    )
    expected = {
        "H": theta if blue <= green else 360 - theta,
        "S": 1 - 3 * min(red, green, blue) / (red + green + blue),
        "I": (red + green + blue) / 3,
        "a": 0.326 * red - 0.499 * green + 0.173 * blue,
        "Cb": 0.564 * (blue - luma),
        "Cr": 0.713 * (red - luma),
    }
    assert {name: channel_values(np.array([red, green, blue]), name) for name in expected} == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("channel", CHANNELS)
def test_training_and_the_node_make_the_same_pseudo_colour(channel):
    image = np.random.default_rng(0).integers(0, 256, (1, 20, 20, 3)).astype(np.float32)
    image[0, 0, 0] = 0
    on_the_node = pseudo_color(image, channel)
    assert (
        np.abs(on_the_node.astype(int) - pseudo_color(torch.from_numpy(image), channel, torch).numpy()).max()
        <= 4
    )
    assert len(np.unique(on_the_node.reshape(-1, 3), axis=0)) > 50


@pytest.mark.parametrize("counts", [(90, 60), (50, 50, 50)])
def test_relieff_agrees_with_skrebate(counts):
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(len(counts)), counts)
    features = rng.normal(size=(len(classes), 5)) * (1, 10, 0.1, 1, 1) + np.outer(
        classes, (3, 10, 0.05, 0, 0)
    )
    published = ReliefF(n_neighbors=10).fit(features, classes).feature_importances_
    assert relieff(features, classes) == pytest.approx(published, abs=1e-9)


def test_the_command_finds_the_channel_that_was_planted(tmp_path):
    rng, scenes = np.random.default_rng(0), make_scenes(4)
    for scene in scenes:
        fruit = np.isin(scene.image[..., 0], (20, 170))
        scene.image = rng.integers(60, 200, scene.image.shape, np.uint8)
        scene.image[..., 2] = rng.integers(0, 20, fruit.shape) + 25 * fruit
    assert gourd("channels", write_labelme(tmp_path / "in", scenes), "--out", tmp_path).returncode == 0
    ranked = [line.split(",")[0] for line in (tmp_path / "channels.csv").read_text().splitlines()[1:]]
    assert (ranked[0], sorted(ranked)) == ("B", sorted(CHANNELS))
    assert (tmp_path / "channels.png").stat().st_size > 5000
