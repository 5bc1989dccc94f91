"""`gourd label --from-boxes` against the simulator's exact masks."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.commands import gourd
from benchmarks.tables import print_header, print_row
from gourd_perception.datasets import read_dataset
from gourd_perception.datasets.formats import coco
from gourd_perception.datasets.generated import Order, write_scenes
from gourd_perception.report.rle import overlap


def main(scenes: int = 40, size: int = 1280, seed: int = 4200) -> None:
    ious: dict[str, list[float]] = {"All": [], "Bitter gourd": [], "Cucumber": [], "Partly hidden": []}
    with TemporaryDirectory() as scratch:
        exact, boxes, filled = (Path(scratch) / name for name in ("exact", "boxes", "filled"))
        write_scenes(exact, Order(seed, size), scenes)
        truths = read_dataset([exact])
        bare = [
            replace(true, labels=tuple(replace(label, mask=None) for label in true.labels)) for true in truths
        ]
        coco.write(bare, boxes)
        seconds = gourd("label", boxes, "--from-boxes", "--out", filled)
        for true, made in zip(truths, read_dataset([filled]), strict=True):
            # Fruit are numbered in the order of their boxes.
            for label, mask in zip(
                true.labels, sorted(made.labels, key=lambda label: label.fruit), strict=True
            ):
                crop = "Cucumber" if label.name == "cucumber" else "Bitter gourd"
                for kind in ("All", crop, *(["Partly hidden"] if label.occluded else [])):
                    ious[kind].append(overlap(label.mask, mask.mask))
    print_header(f"{scenes} scenes at {size} px, {seconds:.0f} s", "Fruit", "Mean IoU", "Median")
    for kind, values in ious.items():
        print_row(kind, len(values), f"{np.mean(values):.3f}", f"{np.median(values):.3f}")


if __name__ == "__main__":
    typer.run(main)
