"""Each step leaves a file, and is skipped if that is there, so the same command again resumes the work."""

import json
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mode

import cv2
import numpy as np

from benchmarks.experiment import ours, scoring
from benchmarks.experiment.peers import Peers
from benchmarks.experiment.plan import Run
from gourd_perception.datasets import read_dataset
from gourd_perception.saving import replacing

TIMED_SCENES = 30


def save_once(path: Path, figures: Callable[[], dict[str, float]]) -> None:
    if not path.exists():
        with replacing(path) as file:
            file.write(json.dumps(figures()).encode())


def write_once(folder: Path, write: Callable[[Path], object]) -> None:
    if not (folder / "coco.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted step left
        write(folder)


def train_and_score(peers: Peers, run: Run) -> None:
    cv2.setNumThreads(0)
    maker = peers if run.contender.script else ours
    if not run.model.exists():
        maker.train(run, read_dataset([run.work / "train"]))
    detect = partial(maker.detect, run)
    save_once(run.folder / "generated.scores", partial(scoring.on_generated, detect, run.work / "test"))
    if real := os.environ.get("GOURD_TEST_DATA"):
        save_once(run.folder / "real.scores", partial(scoring.on_real, detect, Path(real)))
    print(f"{run.folder.name} is done", flush=True)


def time_on_cpu(peers: Peers, run: Run) -> None:
    """From an image to masks of its size, on scenes of one format, as a camera gives them."""

    def figures() -> dict[str, float]:
        samples = read_dataset([run.work / "test"])
        usual = mode(sample.size for sample in samples)
        samples = [sample for sample in samples if sample.size == usual]
        times_s = (peers if run.contender.script else ours).times_s(run, samples[:TIMED_SCENES])
        return {"latency_ms": 1000 * np.median(times_s)}

    save_once(run.folder / "latency.scores", figures)
