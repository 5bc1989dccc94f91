"""The frames that speed is measured on."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gourd_perception import RgbdFrame, open_source
from gourd_perception.simulate.render import d435_color
from gourd_perception.simulate.trellis import trellis_frames

CROP = "bitter_gourd"
SIZES, COUNTS = ((640, 480), (848, 480), (1280, 720)), (0, 1, 8, 40)


def cases(
    generated: Iterable[tuple[tuple[int, int], int]], seed: int
) -> Iterator[tuple[str, str, list[RgbdFrame]]]:
    """Title, crop and frames: the real vines if GOURD_TEST_DATA names them, then each size and count."""
    if real := os.environ.get("GOURD_TEST_DATA"):
        yield "Real vines, 1280x720", "cucumber", list(open_source(Path(real) / "cucumber-vine"))
    for (width, height), count in generated:
        frames = trellis_frames(CROP, count, d435_color(width, height), seed + count)
        yield f"{count} fruit, {width}x{height}", CROP, frames
