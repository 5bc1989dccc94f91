"""Sun, sky and the light that the greenhouse throws back."""

from dataclasses import dataclass, replace

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.simulate.chance import Chance
from gourd_perception.simulate.surfaces import AWAY

SKY_LIGHTS = 4
GROW_LAMP = np.array([1.25, 0.85, 1.15])


@dataclass(frozen=True, eq=False)
class Light:
    """The sun, then patches of sky, and last the light from behind the camera, which casts no shadow."""

    directions: Array  # towards each
    colors: Array
    ambient: Array
    sky: Array  # seen where nothing else is
    leak: float  # the share of light that leaves let through


def daylight(chance: Chance, indoors: bool = False) -> Light:
    """From overcast to hard sun, which shines into the camera as often as from behind it."""
    azimuths = chance.between(0, 2 * np.pi) + np.append(chance.between(0, 6.3), np.arange(SKY_LIGHTS) * 1.57)
    elevations = np.append(
        chance.between(0.35, 1.4), chance.between(0.6 if indoors else 0.3, 1.45, SKY_LIGHTS)
    )
    around = np.cos(elevations) * np.array([np.cos(azimuths), np.sin(azimuths)])
    directions = np.vstack([np.column_stack([*around, np.sin(elevations)]), chance.direction(-AWAY, 0.35)])
    directions[-1, 2] = abs(directions[-1, 2])

    sun = chance.scale(0.4, 1.5 if indoors else 7) * chance.happens(0.6)
    patches = np.exp(chance.about(0, chance.between(0.2, 0.9), SKY_LIGHTS))
    strengths = np.append(1.5 * patches / patches.sum(), chance.scale(0.05, 0.5))
    blue = np.array([0.96, 1, 1.12]) * np.exp(chance.about(0, (0.07, 0, 0.09)))
    colors = np.vstack([sun * np.array([1.08, 1, 0.86]), strengths[:, None] * blue])
    bounce = np.ones(3) if indoors else np.array([0.92, 1, 0.75])
    return Light(
        directions,
        colors,
        bounce * chance.scale(0.025, 0.2),
        blue * chance.scale(0.4, 3),
        chance.scale(0.03, 0.25),
    )


def under_grow_lamps(light: Light) -> Light:
    """The pink of red and blue LEDs."""
    return replace(
        light, colors=light.colors * GROW_LAMP, ambient=light.ambient * GROW_LAMP, sky=light.sky * GROW_LAMP
    )
