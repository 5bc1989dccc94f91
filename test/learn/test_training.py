"""Whole runs, through the command line."""

import json
import os
import socket
import subprocess
import sys
import time
from itertools import groupby

import numpy as np
import pytest
import torch
from helpers import gourd, read_lines
from labelling import make_scenes, write_labelme
from safetensors.torch import load_file

from gourd_perception import GourdError, Pipeline, RgbdFrame
from gourd_perception.color import pseudo_color
from gourd_perception.datasets import read_dataset, split
from gourd_perception.learn import stepper, training
from gourd_perception.learn.checkpoint import load_trained, read_checkpoint
from gourd_perception.learn.export import export
from gourd_perception.learn.history import History
from gourd_perception.learn.recipe import Recipe
from gourd_perception.learn.world import World
from gourd_perception.segment import ModelSegmenter
from gourd_perception.segment.runtimes.cpu import CpuRuntime
from gourd_perception.settings import Settings

SCENES = make_scenes(20)
SMALL = ("--input-size", 64, "--batch", 4, "--device", "cpu")
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_labelme(tmp_path_factory.mktemp("labels"), SCENES)


def succeed(*arguments):
    run = gourd(*arguments)
    assert run.returncode == 0, run.stderr
    return run


def start(labels, folder, **options):
    recipe = Recipe(**{"input_size": 64, "batch": 4, "epochs": 2} | options)
    return training.Training(
        split(read_dataset([labels])), {}, recipe, folder, World(torch.device("cpu")), time.monotonic()
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def assert_same_state(first, second):
    one, other = (load_file(run / "last.safetensors") for run in (first, second))
    assert one.keys() == other.keys()
    assert [key for key in one if not torch.equal(one[key], other[key])] == []


def test_from_labelme_files_to_gourd_run(labels, tmp_path):
    data, run, model = tmp_path / "data", tmp_path / "run", tmp_path / "model.onnx"
    succeed("dataset", labels, "--out", data)
    alike_everywhere = ("--device", "cpu", "--precision", "fp32")
    succeed("train", data, "--out", run, "--input-size", 96, "--batch", 7, "--epochs", 60, *alike_everywhere)
    succeed("export", run, "--out", model)
    succeed("eval", data, "--model", model, "--split", "all", "--out", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert list(scores["mask"]["classes"]) == ["cucumber", "gourd"]
    assert scores["mask"]["map50"] > 0.8

    succeed("run", data / "images", "--model", model, "--crop", "cucumber", "--jsonl", tmp_path / "out.jsonl")
    lines = read_lines(tmp_path / "out.jsonl")
    assert np.mean([len(line["fruits"]) == 1 for line in lines]) > 0.8
    assert all(
        max(fruit["class_scores"].items(), key=lambda item: item[1])[0] == "cucumber"
        for line in lines
        for fruit in line["fruits"]
    )
    assert sorted(path.name for path in run.iterdir()) == [
        "best.safetensors",
        "curves.csv",
        "curves.png",
        "last.safetensors",
    ]

    # What was learnt survives the round trip through the export, and more training.
    options = {"init": str(model), "input_size": 96, "window": 64, "freeze": True, "learning_rate": 0.001}
    start(data, tmp_path / "more", batch=7, epochs=3, **options).run(lambda _: None)
    succeed("eval", data, "--model", tmp_path / "more", "--split", "all", "--out", tmp_path)
    assert json.loads((tmp_path / "scores.json").read_text())["mask"]["map50"] > 0.8


def test_a_killed_run_resumes_exactly(labels, tmp_path):
    arguments = ("train", labels, *SMALL, "--epochs", 5, "--loaders", 1, "--snake", "--out")
    succeed(*arguments, tmp_path / "whole")
    command = [sys.executable, "-m", "gourd_perception", *map(str, arguments), tmp_path / "killed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not (tmp_path / "killed" / "last.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
        process.communicate(timeout=60)  # its loader holds the pipe open for as long as it lives
    assert 0 < read_checkpoint(tmp_path / "killed" / "last.safetensors")[1]["progress"]["step"] < 20
    assert "resuming at step" in succeed(*arguments, tmp_path / "killed").stderr
    assert_same_state(tmp_path / "whole", tmp_path / "killed")
    with pytest.raises(GourdError, match=r"holds a run with another .*epochs"):
        start(labels, tmp_path / "whole", epochs=6)

    start(labels, tmp_path / "heir", epochs=1, init=str(tmp_path / "whole")).run(lambda _: None)
    assert load_trained(tmp_path / "heir")[0].architecture.snake_kernel == 5


def test_two_processes_train_one_network(labels, tmp_path):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    arguments = [
        "-m",
        "gourd_perception",
        "train",
        labels,
        *SMALL,
        "--epochs",
        2,
        "--minutes",
        60,
        "--optimizer",
        "sgd",
    ]
    run = subprocess.run(
        [sys.executable, *map(str, launcher + arguments), "--out", tmp_path],
        capture_output=True,
        text=True,
        env=LOOPBACK,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("8 steps in") == 1
    rows = read_checkpoint(tmp_path / "last.safetensors")[1]["progress"]["rows"]
    assert (rows[-1]["step"], "map50" in rows[-1]) == (8, True)


@pytest.mark.parametrize(
    ("fruit", "kept"), [(9, [True, True, True, False]), (900, [True, True, False, False])]
)
def test_early_weights_are_kept_only_for_a_lead_beyond_chance(fruit, kept):
    history = History({})
    assert [history.admits(fitness, fruit) for fitness in (0.35, 0.83, 0.68, 0.6)] == kept


def test_the_whole_schedule_is_fitted_into_the_minutes_that_the_start_leaves(labels, tmp_path, monkeypatch):
    run = start(
        labels, tmp_path, epochs=0, minutes=1000, optimizer="adamw", box_loss="ciou", precision="bf16"
    )
    seen = []
    monkeypatch.setattr(training, "monotonic", lambda: time.monotonic() + 24_000 + 15_000 * len(seen))
    run.run(lambda history: seen.append(history.progress))
    assert seen == pytest.approx([0, 5 / 12, 10 / 12, 1], abs=0.01)


@pytest.mark.parametrize(("mode", "expected"), [("pretrain", ["Cr", None]), ("train", ["Cr"])])
def test_pseudo_colour_reaches_the_network_in_training_and_on_the_robot(
    labels, tmp_path, monkeypatch, mode, expected
):
    channels, images = [], []
    network_input, cpu_run = stepper.network_input, CpuRuntime.run
    monkeypatch.setattr(
        stepper,
        "network_input",
        lambda batch, channel, vary: channels.append(channel) or network_input(batch, channel, vary),
    )
    start(labels, tmp_path, epochs=1, pseudo_color=mode).run(lambda _: None)
    # Validation calls it too, for the norms' statistics.
    assert [name for name, _ in groupby(channels)] == expected

    monkeypatch.setattr(CpuRuntime, "run", lambda self, image: images.append(image) or cpu_run(self, image))
    photo = SCENES[0].image[:64, :64]
    ModelSegmenter(export(*load_trained(tmp_path), tmp_path)[0], Settings(runtime="cpu")).segment(
        RgbdFrame(photo)
    )
    assert (images[0][0] == (pseudo_color(photo.astype(np.float32), "Cr") if expected[-1] else photo)).all()


def test_a_model_that_learnt_only_boxes_is_scored_but_never_measures(tmp_path):
    start(write_labelme(tmp_path / "boxes", SCENES, boxes=True), tmp_path / "run", epochs=1).run(
        lambda _: None
    )
    succeed("export", tmp_path / "run", "--out", tmp_path / "model.onnx")
    with pytest.raises(GourdError, match="learnt boxes only"):
        Pipeline.for_crop("cucumber", model=tmp_path / "model.onnx")


def test_bad_options_and_data_name_the_cause(labels, tmp_path):
    assert (
        "input_size: Input should be a multiple of 32"
        in gourd("train", labels, "--out", tmp_path, "--input-size", 100).stderr
    )
    assert (
        "neither a checkpoint nor a run" in gourd("export", tmp_path, "--out", tmp_path / "model.onnx").stderr
    )
    with pytest.raises(GourdError, match="--negative pipe is not one of the classes"):
        start(labels, tmp_path, negative=["pipe"])
    with pytest.raises(GourdError, match="no labelled fruit"):
        start(labels, tmp_path, negative=["gourd", "cucumber"])
