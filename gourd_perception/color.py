"""The cucumber paper's twelve colour channels (its equations 1-10), and their pseudo-colour images.

Images are float RGB in 0-255, channels last. `xp` is numpy or torch, so training and the node share this.
"""

from math import pi
from typing import Any, Literal, get_args

import cv2
import numpy as np

Channel = Literal["R", "G", "B", "H", "S", "I", "L", "a", "b", "Y", "Cb", "Cr"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)

_LUMA = np.array([0.299, 0.587, 0.114])
# Weights of R, G and B. The chroma channels are centred on 0.
LINEAR_CHANNELS = {
    "R": np.array([1.0, 0, 0]),
    "G": np.array([0, 1.0, 0]),
    "B": np.array([0, 0, 1.0]),
    "I": np.full(3, 1 / 3),
    "L": np.array([0.213, 0.715, 0.072]),
    "a": np.array([0.326, -0.499, 0.173]),
    "b": np.array([0.122, 0.379, -0.500]),
    "Y": _LUMA,
    "Cb": 0.564 * (np.array([0, 0, 1]) - _LUMA),
    "Cr": 0.713 * (np.array([1, 0, 0]) - _LUMA),
}
# What the colour map spans. Plants use a small part of the chroma channels' range.
_SPANS = {"H": (0, 360), "S": (0, 1)} | dict.fromkeys(("a", "b", "Cb", "Cr"), (-48, 48))
_JET = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_JET).reshape(256, 3)[:, ::-1].copy()


def channel_values(rgb: Any, channel: Channel, xp: Any = np) -> Any:
    """H is in degrees, S runs from 0 to 1, and the others are in the image's units."""
    red, green, blue = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    if channel == "H":
        # The paper's arccos and its two cases, as one angle.
        return xp.arctan2(3**0.5 * (green - blue), 2 * red - green - blue) * (180 / pi) % 360
    if channel == "S":
        return 1 - (3 * xp.minimum(xp.minimum(red, green), blue) + 1e-4) / (red + green + blue + 1e-4)
    weights = LINEAR_CHANNELS[channel].tolist()
    return weights[0] * red + weights[1] * green + weights[2] * blue


def pseudo_color(rgb: Any, channel: Channel, xp: Any = np) -> Any:
    """The channel through the jet colour map, as uint8 RGB."""
    low, high = _SPANS.get(channel, (0, 255))
    levels = xp.clip((channel_values(rgb, channel, xp) - low) * (255 / (high - low)) + 0.5, 0, 255)
    if xp is np:
        return _JET[levels.astype(np.uint8)]
    return xp.as_tensor(_JET, device=rgb.device)[levels.long()]
