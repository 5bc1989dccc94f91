import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from helpers import gourd, png
from labelling import make_scenes

from gourd_perception.cli.options import DEFAULT_SAM
from gourd_perception.datasets import Label, Sample
from gourd_perception.errors import GourdError
from gourd_perception.label.folder import Labelling, NewFolder
from gourd_perception.label.grader import Grader
from gourd_perception.label.sam import Sam


@pytest.fixture
def drawn(tmp_path):
    """A labelling folder of two frames, each with proposals for the fruit 1, 2 and 3."""
    folder = NewFolder(tmp_path / "März 3", "order")
    for scene in make_scenes(2):
        (image := folder.root / "images" / f"{scene.name}.png").write_bytes(png(scene.image))
        size = tuple(scene.size.tolist())
        labels = [
            replace(Label.from_polygons("L1", [points], size), fruit=fruit, origin="model")
            for fruit, (_, points) in enumerate(scene.polygons, start=1)
        ]
        folder.add(replace(Sample.of(image, size, labels), split="train"), None)
    folder.finish(["L1", "L2", "L3"])
    return folder.root


@pytest.fixture
def grader(drawn):
    with closing(Labelling(drawn)) as labelling:
        yield Grader(labelling, canvas_of=None)


@pytest.fixture(scope="session")
def sam():
    try:
        return Sam(DEFAULT_SAM)
    except GourdError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def _proposed(sam, row_bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proposed") / "farm"
    run = gourd("label", row_bag, "--target-frame", "odom", "--frames", 3, "--out", folder)
    assert run.returncode == 0, run.stderr
    return folder


@pytest.fixture
def proposed(_proposed, tmp_path):
    """What `gourd label` makes of three frames of the row."""
    return shutil.copytree(_proposed, tmp_path / "farm")
