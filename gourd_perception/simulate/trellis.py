"""Frames with a given number of fruit, all in plain view, for timing."""

from math import ceil, sqrt

import numpy as np

from gourd_perception.frame import NANOSECONDS, Intrinsics, Placement, RgbdFrame
from gourd_perception.simulate.chance import Chance
from gourd_perception.simulate.cultivars import cultivar_of
from gourd_perception.simulate.greenhouse import Greenhouse, Stretch
from gourd_perception.simulate.light import daylight
from gourd_perception.simulate.optics import Optics
from gourd_perception.simulate.packing import Scenery
from gourd_perception.simulate.render import Viewpoint, render
from gourd_perception.simulate.row import ROW_DISTANCE_M
from gourd_perception.simulate.scenes import FACING_THE_ROW, looking_at
from gourd_perception.simulate.stereo import sense_depth
from gourd_perception.simulate.surfaces import ALONG

ACROSS_M, DOWN_M = 0.09, 0.33  # between two fruit
STEP_M = 0.02
TIER_FRUIT = 4.5  # a tier holds this many times as many fruit as there are tiers


def trellis_frames(crop: str, fruit: int, camera: Intrinsics, seed: int, count: int = 4) -> list[RgbdFrame]:
    """The camera stands back until all fit, and moves a little from frame to frame."""
    chance, tiers = Chance(seed), max(round(sqrt(fruit / TIER_FRUIT)), 1)
    columns = max(ceil(fruit / tiers), 1)
    tier, column = np.divmod(np.arange(fruit), columns)
    centres = np.column_stack(
        [(column - (columns - 1) / 2) * ACROSS_M, 0 * tier, (tier - (tiers - 1) / 2) * DOWN_M]
    )
    half_view = camera.half_view
    needed_m = max((columns * ACROSS_M + count * STEP_M) / half_view[0], tiers * DOWN_M / half_view[1]) / 2
    range_m = max(needed_m, ROW_DISTANCE_M)

    greenhouse, stretch = Greenhouse(chance, cultivar_of(chance, crop)), Stretch(range_m, half_view)
    greenhouse.front_cover = 0.0
    fruits = greenhouse.hang(chance, centres, camera.fx, range_m)
    scenery = Scenery([*greenhouse.grow(chance, stretch, fruits)[0], greenhouse.far_side(stretch)])
    light, frames = daylight(chance), []
    for index in range(count):
        pose = looking_at((index - (count - 1) / 2) * STEP_M * ALONG, FACING_THE_ROW, range_m)
        view = render(scenery, light, Viewpoint(camera, pose, range_m))
        color, depth = Optics().photograph(view, chance), sense_depth(chance, view.depth_m, camera)
        frames.append(RgbdFrame(color, depth, camera, NANOSECONDS, placement=Placement("odom", pose)))
    return frames
