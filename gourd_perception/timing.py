"""How long frames take, and how fast that lets a vehicle drive."""

import resource
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from time import perf_counter

import numpy as np

from gourd_perception.errors import GourdError
from gourd_perception.frame import NANOSECONDS, Intrinsics, RgbdFrame
from gourd_perception.fruit import Status
from gourd_perception.pipeline import Pipeline

TOTAL = "total"
WARM_FRAMES = 8
CAMERA_RATE_HZ = 30
WHOLE_VIEW_SHARE = 0.7  # of the image's width: nearer the edge, a fruit or its cut zone is cut off
MOST_BLUR_PX = 2.0  # of a 1280 px image; stages hold up to here


@dataclass
class Timings:
    by_stage_ms: dict[str, list[float]] = field(default_factory=dict)
    fruit: list[int] = field(default_factory=list)  # found in each frame

    def add(self, stages_ms: dict[str, float], fruit: int) -> None:
        for stage, time_ms in stages_ms.items():
            self.by_stage_ms.setdefault(stage, []).append(time_ms)
        self.fruit.append(fruit)

    def median_ms(self, stage: str = TOTAL) -> float:
        return float(np.median(self.by_stage_ms[stage]))

    def p99_ms(self, stage: str = TOTAL) -> float:
        return float(np.percentile(self.by_stage_ms[stage], 99))


def endless(frames: Sequence[RgbdFrame]) -> Iterator[RgbdFrame]:
    """There and back, as one sequence at the camera's rate, so that tracking does its usual work."""
    for index, frame in enumerate(cycle([*frames, *frames[-2:0:-1]])):
        yield replace(frame, name=index, stamp_ns=NANOSECONDS + index * NANOSECONDS // CAMERA_RATE_HZ)


def time_frames(pipeline: Pipeline, frames: Iterator[RgbdFrame], count: int, timings: Timings) -> None:
    """From each frame in memory to its targets."""
    for index in range(WARM_FRAMES + count):
        frame, started = next(frames), perf_counter()
        result = pipeline.process(frame)
        total_ms = 1000 * (perf_counter() - started)
        if result.status is not Status.OK:
            raise GourdError(result.status_text)
        if index >= WARM_FRAMES:
            timings.add(result.timings_ms | {TOTAL: total_ms}, sum(fruit.in_view for fruit in result.fruits))


def peak_memory_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def speed_for_views_m_s(frame_ms: float, camera: Intrinsics, range_m: float, views: int) -> float:
    """At which a fruit is still seen in `views` frames, and in one more for a missed one."""
    period_s = max(frame_ms / 1000, 1 / CAMERA_RATE_HZ)
    return WHOLE_VIEW_SHARE * range_m * camera.width / camera.fx / ((views + 1) * period_s)


def speed_for_blur_m_s(exposure_s: float, camera: Intrinsics, range_m: float) -> float:
    return MOST_BLUR_PX * camera.width / 1280 * range_m / camera.fx / exposure_s
