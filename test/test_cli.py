import re
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import gourd, read_lines, save_still
from pycocotools import mask as coco_mask
from typer.testing import CliRunner

from gourd_perception import Pipeline
from gourd_perception.cli import app, main
from gourd_perception.fruit import Mask
from gourd_perception.report.rle import run_lengths
from gourd_perception.simulate.trials import make_trial


def test_the_demo_leaves_a_report(tmp_path):
    assert gourd("demo", "--out", tmp_path).returncode == 0
    page = (tmp_path / "index.html").read_text()
    assert 'class="decision pick"' in page
    assert page.count('<img src="overlays') == len(list((tmp_path / "overlays").glob("*.jpg"))) > 3
    pictures = re.findall(r'class="portrait" src="(.*?)"', page)
    assert len(pictures) == page.count("<circle") >= 5
    assert all((tmp_path / picture).is_file() for picture in pictures)


@pytest.mark.filterwarnings("ignore:__array__")
def test_own_masks_are_measured_and_names_stay_text(tmp_path):
    trial = make_trial("plain", 1)
    labels = trial.frame.labels.copy()
    labels[:5, :5] = 255
    folder = save_still(tmp_path / "stills", "<img src=x>", replace(trial.frame, labels=labels))
    save_still(folder, "empty", replace(trial.frame, labels=0 * labels))
    run = gourd(
        "run",
        folder,
        "--masks",
        "--crop",
        "cucumber",
        "--jsonl",
        tmp_path / "out.jsonl",
        "--report",
        tmp_path,
    )
    assert run.returncode == 0
    first, second = read_lines(tmp_path / "out.jsonl")
    (fruit,) = first["fruits"]
    assert (first["frame"], second["frame"], second["fruits"]) == ("<img src=x>", "empty", [])
    assert fruit["length_m"] == pytest.approx(trial.truth.length_m, rel=0.01)
    assert (coco_mask.decode(fruit["mask"]) == trial.frame.labels).all()
    assert "<img src=x>" not in (tmp_path / "index.html").read_text()


def test_a_photo_has_masks_and_null_sizes(tmp_path, frame):
    (save_still(tmp_path, "a", frame) / "a_depth.png").unlink()
    assert gourd("run", tmp_path / "a_color.png", "--jsonl", tmp_path / "out.jsonl").returncode == 0
    fruit = read_lines(tmp_path / "out.jsonl")[0]["fruits"][0]
    assert [fruit[name] for name in ("position_m", "length_m", "diameter_std_m", "mass_kg")] == [None] * 4
    assert (fruit["decision"], fruit["reason_code"]) == ("inspect", "no_depth")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.mcap"], "'nowhere.mcap' does not exist"),
        ([__file__], "cannot tell what"),
        (["realsense"], "cannot open the RealSense"),
        (["BAG", "--model", "nowhere.onnx"], "cannot read the model nowhere.onnx"),
        (["BAG", "--model", __file__], "not a whole ONNX file"),
        (["BAG", "--runtime", "tpu"], "'auto', 'tensorrt', 'cuda', 'openvino' or 'cpu'"),
        (["BAG", "--min-score", "7"], "min_score"),
        (["BAG", "--masks"], "has no mask"),
    ],
)
def test_bad_input_gives_one_line_and_keeps_the_old_output(
    tmp_path, row_bag, arguments, cause, monkeypatch, caplog, capfd
):
    output = tmp_path / "out.jsonl"
    output.write_text("last week's")
    arguments = [str(row_bag) if argument == "BAG" else argument for argument in arguments]
    monkeypatch.setattr(sys, "argv", ["gourd", "run", *arguments, "--jsonl", str(output)])
    with caplog.at_level("INFO", "gourd_perception"), pytest.raises(SystemExit) as ending:
        main()
    (line,) = (capfd.readouterr().err + caplog.text + ending.value.code).splitlines()
    assert cause in line
    assert output.read_text() == "last week's"


def test_ctrl_c_before_the_first_frame_ends_without_a_traceback(row_bag, monkeypatch):
    monkeypatch.setattr(Pipeline, "from_settings", Mock(side_effect=KeyboardInterrupt))
    result = CliRunner().invoke(app, ["run", str(row_bag)])
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)


def test_a_target_frame_that_never_resolves_fails(row_bag):
    run = gourd("run", row_bag, "--target-frame", "map")
    assert run.returncode == 1
    assert "to 'map'; the known frames are" in run.stderr


def test_nothing_depends_on_cv_bridge():
    root = Path(__file__).parents[1]
    files = [root / "package.xml", root / "pyproject.toml", *(root / "gourd_perception").rglob("*.py")]
    assert [file for file in files if "cv_bridge" in file.read_text(encoding="utf-8")] == []


def test_an_existing_bag_is_never_overwritten(row_bag):
    run = gourd("simulate", "row", "--out", row_bag)
    assert run.returncode == 1
    assert "exists already" in run.stderr


def test_run_lengths_match_the_coco_encoder():
    rng = np.random.default_rng(0)
    for density in (0.05, 0.5, 0.95, 1):
        for window in (np.s_[:, :], np.s_[2:6, 3:], np.s_[:, 1:4]):
            image = np.zeros((9, 7), bool)
            image[window] = rng.random(image[window].shape) <= density
            image[3, 3] = True
            expected = coco_mask.encode(np.asfortranarray(image))["counts"].decode()
            assert run_lengths(Mask.around(image), image.shape)["counts"] == expected
