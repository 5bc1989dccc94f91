"""From graded fruit to a fine-tuned model, a profile and a mark."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from helpers import gourd

from benchmarks.farm import exactly_labelled
from gourd_perception import Pipeline
from gourd_perception.crop import load_crop
from gourd_perception.datasets import read_dataset
from gourd_perception.datasets.formats import coco
from gourd_perception.evaluate.graded import Opinion
from gourd_perception.evaluate.proposal import propose
from gourd_perception.label.folder import Labelling
from gourd_perception.label.grader import Grader
from gourd_perception.learn.checkpoint import load_trained
from gourd_perception.learn.rehearsal import mixed
from gourd_perception.segment import ModelFile
from gourd_perception.simulate.drive import Drive, drive_along
from gourd_perception.simulate.render import d435_color
from gourd_perception.simulate.row import Row

GOURD = load_crop("bitter_gourd")


def opinion(graded_as, said=None, score=0.9, length_m=0.15):
    return Opinion(
        1, graded_as, score, {said or graded_as: 1.0}, SimpleNamespace(length_m=length_m, diameter_m=0.04)
    )


SHORT_VARIETY = [opinion("L3", length_m=0.14 + index / 500) for index in range(11)] + [opinion("L2")] * 11


def test_the_profile_fits_the_ripe_fruit_and_the_threshold_keeps_false_ones_out():
    fruit = [*SHORT_VARIETY, opinion(None, "L3", score=0.615)]
    proposal = propose(GOURD, fruit, fruit, 0.99)
    assert str(proposal.profile.length_m) == "132-168 mm"
    assert (proposal.profile.pick_score, proposal.right_picks, proposal.wrong_picks) == (0.62, 11, 0)
    assert (proposal.shortfalls, proposal.precision_floor) == ((), pytest.approx(0.05 ** (1 / 11)))
    assert propose(GOURD, fruit, fruit, 0.9).profile.pick_score == GOURD.pick_score


@pytest.mark.parametrize(
    ("held_out", "shortfall"),
    [
        (SHORT_VARIETY[3:], "has 19 graded fruit"),
        (SHORT_VARIETY[:11] * 2, "5 each of ripe and others"),
        (SHORT_VARIETY + [opinion("L1", "L2")] * 3, "22 of 25 get the right stage"),
        ([*SHORT_VARIETY, opinion("L2", "L3", score=0.95)], "no threshold"),
    ],
)
def test_a_model_is_not_validated_on_thin_or_bad_evidence(held_out, shortfall):
    (only,) = propose(GOURD, SHORT_VARIETY, held_out, 0.99).shortfalls
    assert shortfall in only


def test_a_labelling_folder_fine_tunes_the_shipped_model_beside_generated_scenes(grader, drawn, tmp_path):
    grader.grade(1, "L3")
    run = gourd("train", drawn, "--out", tmp_path / "run", "--epochs", 1, "--generated", 4, "--batch", 4)
    assert run.returncode == 0, run.stderr
    shipped, (network, metadata) = ModelFile.load("n"), load_trained(tmp_path / "run")
    assert (metadata.input_size, metadata.short_side) == (
        shipped.metadata.input_size,
        shipped.metadata.short_side,
    )
    assert network.architecture.names == shipped.names
    assert not (metadata.stages_validated or metadata.int8_ranges)
    assert [sample.weight for sample in mixed(read_dataset([drawn]), tmp_path / "run/generated")] == [
        1,
        1,
    ] + [0.5] * 4


def test_a_model_that_grades_well_is_marked_and_its_profile_runs(tmp_path):
    drive = Drive(d435_color(848, 480), speed_m_s=0.5, rate_hz=1.5)
    moments = list(drive_along(Row("bitter_gourd", 24, seed=125), drive))
    coco.describe([exactly_labelled(moment, tmp_path / "farm") for moment in moments], tmp_path / "farm")
    run = gourd("eval", tmp_path / "farm", "--model", "n", "--out", tmp_path, "--precision", 0.8)
    assert f"validated: {tmp_path / 'gourd-n-validated.onnx'}" in run.stdout, run.stdout + run.stderr
    pipeline = Pipeline.for_crop(tmp_path / "proposed_crop.yaml", model=tmp_path / "gourd-n-validated.onnx")
    assert {fruit.stage_validated for fruit in pipeline.process(moments[3].frame).fruits} == {True}
    assert not ModelFile.load("n").metadata.stages_validated


def test_two_models_are_compared_against_readings(proposed, tmp_path):
    with closing(Labelling(proposed)) as labelling:
        grader, rows = Grader(labelling, None), ["fruit;length_mm;diameter_mm", "99;200;40"]
        for fruit in grader.overview()["fruit"]:
            if size_m := grader.describe_fruit(grader.grade(fruit["id"], fruit["name"]))["size_m"]:
                rows.append(f"{fruit['id']};{size_m[0] / 0.0011};{1000 * size_m[1]}")
    (tmp_path / "tape.csv").write_text("\n".join(rows))
    run = gourd(
        "eval",
        proposed,
        "--model",
        "s",
        "--against",
        "n",
        "--sizes",
        tmp_path / "tape.csv",
        "--out",
        tmp_path,
    )
    assert "no graded fruit 99" in run.stderr
    assert "not validated: the test split has 0 graded fruit" in run.stdout
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert (scores["model"], scores["against"]["model"]) == ("gourd-s.onnx", "gourd-n.onnx")
    assert scores["sizes"]["length_bias_percent"] == pytest.approx(10, abs=3)
    assert not list(tmp_path.glob("*.onnx"))
