"""Leaf textures: outline, veins, quilting, margins and spots."""

from functools import cache, lru_cache
from typing import Literal, get_args

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.simulate.chance import Chance
from gourd_perception.simulate.texture import Texture, blend

Blade = Literal["angular", "lobed", "round", "narrow"]  # cucumber, bitter gourd, melon, weeds
BLADES: tuple[Blade, ...] = get_args(Blade)
BLADE_SIDE, VARIANTS = 512, 12
STALK_AT = -0.35  # where the veins meet, on a midrib that runs from -1 to 1


@cache
def _polar() -> tuple[Array, Array]:
    steps = np.linspace(-1, 1, BLADE_SIDE, dtype=np.float32)
    along, across = np.meshgrid(steps - STALK_AT, steps, indexing="ij")
    return np.hypot(along, across), np.arctan2(across, along)


@lru_cache(len(BLADES) * VARIANTS)
def blade_texture(blade: Blade, variant: int) -> Texture:
    chance = Chance(BLADES.index(blade), variant)
    radius, angle = _polar()
    shape, lobe_angle = radius.shape, chance.between(0.72, 0.88)
    table = np.linspace(-np.pi, np.pi, 1440)
    edge = _outline(chance, blade, table, lobe_angle).astype(np.float32)
    inside = edge[((angle + np.pi) * (1439 / (2 * np.pi))).astype(int)] - radius

    veins = np.zeros(shape, np.uint8)
    for heading in lobe_angle * np.arange(-3, 4) * (0.3 if blade == "narrow" else 1):
        _draw_vein(chance, veins, np.array([STALK_AT, 0]), heading, float(np.interp(heading, table, edge)), 4)
    seeds = (~chance.happens(chance.scale(0.002, 0.008), shape)).astype(np.uint8)
    to_vein, to_seed = (cv2.distanceTransform(image, cv2.DIST_L2, 5) for image in (255 - veins, seeds))
    height = chance.between(0.5, 1.6) * np.sqrt(to_vein) - chance.between(0.004, 0.02) * to_seed**2
    height = cv2.GaussianBlur(height, (0, 0), 1.2) + 1.2 * chance.blotches(shape, 30)

    green = np.array([0.16, 0.3, 0.1], np.float32) * np.exp(0.08 * chance.blotches(shape, 70))[..., None]
    color = blend(green, (0.36, 0.5, 0.2), chance.between(0.1, 0.9) * np.exp(-to_vein / 1.2))
    if chance.happens(0.45):
        margin = 1.5 - inside / chance.between(0.01, 0.03) + 0.6 * chance.blotches(shape, 25)
        color = blend(color, (0.9, 0.8, 0.35), margin)
    if chance.happens(0.35):
        spots = chance.blotches(shape, chance.scale(6, 25)) + 0.6 * chance.blotches(shape, 120)
        color = blend(
            color, chance.tinted((0.7, 0.68, 0.3), 0.2, 0.1), 1.5 * (spots - chance.between(1, 2.4))
        )
    return Texture.of(color, height, (inside > 0).astype(np.uint8))


def _outline(chance: Chance, blade: Blade, angle: Array, lobe_angle: float) -> Array:
    """The margin's distance from the stalk."""
    from_tip = 2 * np.abs(angle / lobe_angle - np.round(angle / lobe_angle))
    cut = {
        "angular": chance.between(0.1, 0.26) * from_tip**0.7,
        "lobed": chance.between(0.5, 0.7) * from_tip**2.5 + 0.13 * (from_tip * 3 % 1) * (1 - from_tip),
        "round": chance.between(0.03, 0.14) * from_tip**1.5,
        "narrow": 1 - 1 / (1 + chance.between(1, 3) * np.abs(angle) ** 1.3),
    }[blade]
    teeth = chance.between(0.008, 0.03) * (np.abs(angle) * chance.between(7, 13) % 1)
    wobble = 0.02 * np.sin(angle * chance.between(2, 6) + chance.between(0, 6))
    notch = np.minimum((np.pi - np.abs(angle)) / chance.between(0.15, 0.5), 1) ** 0.6
    return (0.9 + 0.33 * np.cos(angle)) * (1 - cut - teeth + wobble) * notch


def _draw_vein(chance: Chance, image: Array, start: Array, heading: float, length: float, width: int) -> None:
    headings = heading + np.cumsum(chance.about(0, 0.07, 5))
    points = start + np.cumsum(
        [(0, 0), *(length / 5 * np.column_stack([np.cos(headings), np.sin(headings)]))], 0
    )
    pixels = ((points[:, ::-1] + 1) * BLADE_SIDE / 2).astype(np.int32)
    cv2.polylines(image, [pixels], False, 255, max(width - 1, 1))
    for node in range(1, 5) if width > 1 else ():
        for side in (-1, 1) if width > 2 else (chance.sign(),):
            turned = heading + side * chance.between(0.5, 0.9)
            _draw_vein(chance, image, points[node], turned, length * chance.between(0.2, 0.34), width // 2)
