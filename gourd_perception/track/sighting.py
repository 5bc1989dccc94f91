"""One fruit in one frame, placed in the result's frame, with how good a look it was."""

from dataclasses import dataclass

import cv2
import numpy as np

from gourd_perception.arrays import Array, norm, transform_points
from gourd_perception.compiled import compiled
from gourd_perception.frame import RgbdFrame
from gourd_perception.fruit import Found, FruitShape, Instance, Unmeasured, is_whole

FULL_DETAIL_PX_PER_MM = 0.75  # in the network's input; stage accuracy falls below it
SHARP = 0.3  # the share of a sharp skin's contrast that a slight blur takes away
USUAL_RANGE_M, USUAL_FOCAL_SHARE = 1.0, 0.8  # for sightings without depth, and images without calibration


@dataclass(frozen=True, eq=False)
class Sighting:
    instance: Instance
    shape: FruitShape | Unmeasured
    position_m: Array  # if it is not `located`, somewhere on the right ray
    located: bool
    extent_m: Array  # from the middle to the stalk end
    eye_m: Array
    detail: float  # 0-1, how well the skin could be seen

    @property
    def whole(self) -> bool:
        return is_whole(self.shape)

    @property
    def range_m(self) -> float:
        return float(norm(self.position_m - self.eye_m))


def sightings_in(frame: RgbdFrame, found: Found) -> list[Sighting]:
    pose, up = frame.pose, frame.up
    return [sight(instance, shape, frame, pose, up) for instance, shape in found]


def sight(
    instance: Instance, shape: FruitShape | Unmeasured, frame: RgbdFrame, pose: Array, up: Array
) -> Sighting:
    height, width = frame.color.shape[:2]
    focal = frame.intrinsics.fx if frame.intrinsics else USUAL_FOCAL_SHARE * width
    position, located = shape.position_m, True
    if position is None:
        position, located = _rough_position(instance, frame, (width / 2, height / 2), focal)
    detail = min(focal * instance.network_scale / (1000 * position[2]) / FULL_DETAIL_PX_PER_MM, 1) ** 2
    placed = transform_points(pose, position)
    if isinstance(shape, FruitShape):
        shape = shape.placed(pose, up)
        extent = shape.to_stalk * shape.length_m / 2
        detail *= 0.5 + 0.5 * shape.visibility
    else:
        shape = Unmeasured(shape.reason, shape.detail, None if shape.position_m is None else placed)
        extent, detail = up * max(instance.mask.pixels.shape) / 2 * position[2] / focal, detail / 2
    detail *= min(
        sharpness(frame.color[instance.mask.window][..., 1], min(instance.network_scale, 1)) / SHARP, 1
    )
    return Sighting(instance, shape, placed, located, extent, pose[:3, 3], float(detail))


def _rough_position(
    instance: Instance, frame: RgbdFrame, centre: tuple[float, float], focal: float
) -> tuple[Array, bool]:
    """Good enough to tell which fruit it is, where it could not be measured; and whether it has a range."""
    mask = instance.mask
    rows, columns = np.nonzero(mask.pixels[::2, ::2]) if mask.pixels[::2, ::2].any() else ([0], [0])
    pixel = np.array([mask.left + 2 * np.mean(columns), mask.top + 2 * np.mean(rows)])
    ray = (
        frame.intrinsics.rays(pixel[None])[0] if frame.intrinsics else np.append((pixel - centre) / focal, 1)
    )
    depths = frame.depth.metres(mask.window)[::2, ::2][rows, columns] if frame.depth else np.zeros(0)
    known = np.sort(depths[~np.isnan(depths)])
    located = len(known) > 0.3 * len(rows)
    return ray * (float(known[len(known) // 2]) if located else USUAL_RANGE_M), located


def sharpness(grey: Array, scale: float) -> float:
    """A blurred image loses little by being blurred again. Motion blurs one axis, so the worse one counts."""
    size = [max(round(side * scale), 3) for side in grey.shape[::-1]]
    return max(1 - _contrast_kept(cv2.resize(np.ascontiguousarray(grey), size)), 0.01)


@compiled
def _contrast_kept(grey: Array) -> float:
    """By a blur of three pixels, after which each step is a third of the step over three pixels."""
    down = across = blurred_down = blurred_across = np.int64(0)
    for y in range(1, grey.shape[0] - 2):
        for x in range(1, grey.shape[1] - 2):
            down += abs(np.int32(grey[y + 1, x]) - np.int32(grey[y, x]))
            across += abs(np.int32(grey[y, x + 1]) - np.int32(grey[y, x]))
            blurred_down += abs(np.int32(grey[y + 2, x]) - np.int32(grey[y - 1, x]))
            blurred_across += abs(np.int32(grey[y, x + 2]) - np.int32(grey[y, x - 1]))
    return max(blurred_down / (3 * down + 1e-6), blurred_across / (3 * across + 1e-6))
