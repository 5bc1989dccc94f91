import os
from pathlib import Path

import pytest
from orchard import ONE, Vehicle

from gourd_perception import open_source
from gourd_perception.crop import load_crop
from gourd_perception.simulate.drive import Drive
from gourd_perception.simulate.recording import record_drive
from gourd_perception.simulate.render import d435_color
from gourd_perception.simulate.row import Row


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """The node keeps its next id there."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("GOURD_TEST_DATA")):
        pytest.skip("GOURD_TEST_DATA does not name the folder of real frames")
    return Path(folder)


@pytest.fixture(scope="session")
def row_bag(tmp_path_factory):
    """Eight frames of four bitter gourds, with transforms to odom."""
    bag = tmp_path_factory.mktemp("bags") / "row"
    drive = Drive(d435_color(848, 480), speed_m_s=0.5, rate_hz=5)
    record_drive(bag, Row("bitter_gourd", 4, seed=125), drive, load_crop("bitter_gourd"))
    return bag


@pytest.fixture(scope="session")
def row_frames(row_bag):
    return list(open_source(row_bag))


@pytest.fixture(scope="session")
def frame(row_frames):
    """A frame in which several fruit are wholly in view."""
    return row_frames[4]


@pytest.fixture
def vehicle():
    """Parked before one target, whose id is 1."""
    vehicle = Vehicle()
    assert [fruit.id for fruit in vehicle.stare(ONE).targets] == [1]
    return vehicle
