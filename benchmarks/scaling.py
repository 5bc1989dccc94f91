"""Whether anything grows faster than its input: the row map, and each command at two sizes."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import typer

from benchmarks.cases import CROP
from benchmarks.commands import gourd, seconds
from benchmarks.tables import print_header, print_row
from gourd_perception import Pipeline
from gourd_perception.harvest import Harvest
from gourd_perception.settings import Settings
from gourd_perception.simulate.render import d435_color
from gourd_perception.simulate.row import FRUIT_SPACING_M
from gourd_perception.simulate.trellis import trellis_frames
from gourd_perception.timing import endless
from gourd_perception.track.storage import encode, read_map, write_map

FRAMES = 300


def tracking(folder: Path) -> None:
    """Eight fruit are in view, and the rest of the map runs on to both sides of them."""
    pipeline, frames = Pipeline.for_crop(CROP), trellis_frames(CROP, 8, d435_color(), seed=4108)
    found = {id(frame.color): pipeline.find(frame) for frame in frames}
    for frame in islice(endless(frames), 10):
        pipeline.process(frame)
    pipeline.harvest.save_map(path := folder / "row.map")
    one, harvests = next(iter(read_map(path).tracks)), {}
    for count in (10, 10_000):
        places = [(-1) ** index * (1 + index // 2 * FRUIT_SPACING_M) for index in range(count - 8)]
        tracks = (
            replace(one, id=number, position_m=np.array([x, 0, 0]))
            for number, x in enumerate(places, start=1)
        )
        write_map(path, "odom", pipeline.profile, count, map(encode, tracks))
        harvests[count] = (Harvest(pipeline.profile, Settings(load_map=str(path))), [])
    for frame in islice(endless(frames), FRAMES):
        for harvest, times in harvests.values():
            started = perf_counter()
            harvest.update(frame, found[id(frame.color)])
            times.append(1000 * (perf_counter() - started))
    print_header("Fruit on the map", "Tracking and deciding, median ms")
    for count, (_, times) in harvests.items():
        print_row(count, f"{np.median(times):.2f}")


def commands(folder: Path, times: int, labelling: bool) -> dict[str, float]:
    scenes, bag = folder / "scenes", folder / "bag"
    row = ("--fruit", 3 * times, "--speed", 0.5, "--rate", 8, "--resolution", "848x480")
    results = {
        "`simulate scenes`, 20 scenes": gourd("simulate", "scenes", "--count", 20 * times, "--out", scenes),
        "`dataset`, of those": gourd("dataset", scenes, "--out", folder / "data"),
        "`eval`, of those": gourd("eval", scenes, "--out", folder / "scores"),
        "`simulate row`, 10 frames": gourd("simulate", "row", *row, "--out", bag),
        "`run`, of those": gourd("run", bag, "--target-frame", "odom"),
        "`run --report`": gourd("run", bag, "--target-frame", "odom", "--report", folder / "report"),
    }
    if labelling:
        results["`label`, 2 of those"] = gourd(
            "label", bag, "--frames", 2 * times, "--out", folder / "labels"
        )
    return results


def main(labelling: bool = True) -> None:
    with TemporaryDirectory() as scratch:
        tracking(Path(scratch))
        print_header("Seconds", "At this size", "At ten times it")
        for title, program in (
            ("`import gourd_perception`", "import gourd_perception"),
            ("Importing `Pipeline`", "from gourd_perception import Pipeline"),
        ):
            print_row(title, f"{seconds('-c', program):.2f}", "")
        small, large = (commands(Path(scratch) / str(times), times, labelling) for times in (1, 10))
        for title in small:
            print_row(title, small[title], large[title])


if __name__ == "__main__":
    typer.run(main)
