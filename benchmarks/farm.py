"""Adapts the shipped model to the unfamiliar farm with the guide's commands. The simulator's truth grades."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import typer
from PIL import Image

from benchmarks.commands import gourd
from benchmarks.tables import print_header, print_row
from gourd_perception.cli.options import DEFAULT_SAM
from gourd_perception.crop import load_crop
from gourd_perception.datasets import Label, Sample
from gourd_perception.datasets.formats import coco
from gourd_perception.datasets.sample import IGNORE
from gourd_perception.label.canvas import Canvas
from gourd_perception.label.folder import Labelling
from gourd_perception.label.grader import Grader
from gourd_perception.label.sam import Sam
from gourd_perception.report.rle import from_pixels, to_pixels
from gourd_perception.segment import ModelFile, ModelSegmenter
from gourd_perception.settings import Settings
from gourd_perception.simulate.drive import Drive, Moment, drive_along
from gourd_perception.simulate.recording import record_moments
from gourd_perception.simulate.row import FRUIT_SPACING_M, Row

CROP, GRADED_FRUIT, LATER_FRUIT = "bitter_gourd", 100, 80
HALF_VISIBLE, WORTH_ADDING_PX, READINGS = 0.5, 2500, 30


def drive(folder: Path, seed: int) -> None:
    """The first stretch is recorded. The rest of the row, which no step sees, gets exact labels."""
    row, plan = (
        Row(CROP, GRADED_FRUIT + LATER_FRUIT, seed, unfamiliar=True),
        Drive(speed_m_s=0.5, rate_hz=2.5, seed=seed),
    )
    moments, frames_a_metre = drive_along(row, plan), plan.rate_hz / plan.speed_m_s
    (folder / "truth").mkdir(parents=True)

    def noted(moments: Iterable[Moment]) -> Iterator[Moment]:
        for moment in moments:
            np.save(folder / "truth" / f"frame{moment.frame.name:06d}.npy", moment.labels.astype(np.uint8))
            yield moment

    recorded = islice(moments, round((GRADED_FRUIT * FRUIT_SPACING_M - 0.5) * frames_a_metre))
    record_moments(folder / "drive", noted(recorded), load_crop(CROP))
    later = [
        exactly_labelled(moment, folder / "later")
        for moment in islice(moments, round(1.2 * frames_a_metre), None)
    ]
    coco.describe(later, folder / "later")


def exactly_labelled(moment: Moment, folder: Path) -> Sample:
    folder.mkdir(exist_ok=True)
    image, path = Image.fromarray(moment.frame.color), folder / f"{moment.frame.name}.jpg"
    image.save(path, quality=97)
    names, labels = {fruit.body.label: fruit.name for fruit in moment.fruits}, []
    for seen in moment.seen:
        name = names[seen.number] if seen.visible >= HALF_VISIBLE else IGNORE
        labels.append(
            replace(Label.from_mask(name, from_pixels(moment.labels == seen.number)), fruit=seen.number)
        )
    return replace(Sample.of(path, image.size, labels), split="test")


def grade(folder: Path) -> Counter[str]:
    """A key for each proposal, and a click and a key for each fruit without one. No mask is mended."""
    true_fruit = dict(enumerate(json.loads((folder / "drive/truth.json").read_text())["fruits"], start=1))
    sam, segmenter = Sam(DEFAULT_SAM), ModelSegmenter(ModelFile.load("n"), Settings())
    work, numbers = Counter[str](), {}
    with closing(Labelling(folder / "farm")) as labelling:
        grader = Grader(labelling, lambda color: Canvas(color, sam, segmenter))

        def answer(fruit: int) -> None:
            votes = np.zeros(256, int)
            for frame, sample in labelling.samples.items():
                for label in (label for label in sample.labels if label.fruit == fruit):
                    votes += np.bincount(
                        np.load(folder / "truth" / f"{frame}.npy")[to_pixels(label.mask)], minlength=256
                    )
            work["keys"] += 1
            if number := int(votes.argmax()):
                numbers[grader.grade(fruit, true_fruit[number]["stage"])] = number
            else:
                work["rejected"] += bool(grader.reject(fruit))

        for entry in grader.overview()["fruit"]:
            answer(entry["id"])
        for frame in list(labelling.samples):
            truth = np.load(folder / "truth" / f"{frame}.npy")
            for number in np.flatnonzero(np.bincount(truth.ravel()) > WORTH_ADDING_PX)[1:]:
                if number not in numbers.values():
                    inside = cv2.distanceTransform((truth == number).astype(np.uint8), cv2.DIST_L2, 3)
                    work["clicks"] += 1
                    answer(grader.add(frame, *map(float, cv2.minMaxLoc(inside)[3])))
        work["frames"], work["graded"], work["different fruit"] = (
            len(labelling.samples),
            len(numbers),
            len(set(numbers.values())),
        )
    rows = (
        f"{fruit};{100 * true_fruit[number]['length_m']:.1f};{1000 * true_fruit[number]['diameter_m']:.1f}"
        for fruit, number in islice(numbers.items(), READINGS)
    )
    sheet = "Row 3;;\r\nFruit;Length (cm);Diameter (mm)\r\n" + "\r\n".join(rows).replace(".", ",")
    (folder / "readings.csv").write_text(sheet, encoding="utf-8-sig")
    return work


def main(out: Path, seed: int = 4400, minutes: float = 0, photos: Path | None = None) -> None:
    """Steps whose results are in OUT are not repeated."""
    farm, run, originals, seconds = out / "farm", out / "run", out / "originals", {}
    if not (out / "later" / coco.FILE_NAME).exists():
        drive(out, seed)
    if not originals.exists():
        gourd(
            "simulate",
            "scenes",
            "--count",
            200,
            "--seed",
            seed,
            "--out",
            originals,
            *(["--photos", photos] if photos else []),
        )
    if not (out / "readings.csv").exists():
        if not (farm / coco.FILE_NAME).exists():
            seconds["label"] = gourd("label", out / "drive", "--target-frame", "odom", "--out", farm)
        print(dict(grade(out)))
    seconds["train"] = gourd("train", farm, "--out", run, "--minutes", minutes)
    print_header(
        "Images", "Model", "Mask mAP50", "Fruit", "Missed", "Wrong stage", "Views with the wrong stage"
    )
    for data in (farm, out / "later", originals):
        scores = out / f"scores-{data.name}"
        sizes = ["--sizes", out / "readings.csv"] if data == farm else []
        seconds[f"eval {data.name}"] = gourd(
            "eval", data, "--model", run, "--against", "n", "--out", scores, *sizes
        )
        new = json.loads((scores / "scores.json").read_text())
        for model in (new["against"], new):
            found = np.array(model["confusion"]["matrix"])[:-1, :-1]
            counts = (model["graded"] or dict.fromkeys(range(3), "")).values()
            wrong = f"{found.sum() - found.trace()} of {found.sum()}"
            print_row(data.name, model["model"], f"{model['mask']['map50']:.3f}", *counts, wrong)
    conclusions = json.loads((out / "scores-farm/scores.json").read_text())["conclusions"]
    print("", *conclusions, {step: round(time_s) for step, time_s in seconds.items()}, sep="\n")


if __name__ == "__main__":
    typer.run(main)
