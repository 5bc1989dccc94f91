"""Colour, blur and noise, for a whole batch at once on the training device, which spares the loaders."""

from math import pi

import torch
from torch import Tensor
from torch.nn import functional

HUE_TURNS, SATURATION, VALUE = 0.02, 0.5, 0.4
BLUR_CHANCE, BLUR_PX, BLUR_TAPS = 0.2, 1.5, 7
NOISE_CHANCE = 0.1  # of each kind
GAUSSIAN_STD, UNIFORM_REACH, SPECKLE_SHARE = 15.0, 25.0, 0.01


def vary_photometry(images: Tensor) -> Tensor:
    """Float RGB in 0-255, channels last. The CPU draws which image gets what, so the GPU never waits."""
    count = len(images)
    images = (images.flatten(1, 2) @ _color_matrices(count).to(images.device).mT).view_as(images)
    for index, (blur, noise, strength) in enumerate(torch.rand(count, 3).tolist()):
        image = images[index]
        if blur < BLUR_CHANCE:
            image.copy_(_blurred(image, 0.3 + blur / BLUR_CHANCE * (BLUR_PX - 0.3)))
        if noise < NOISE_CHANCE:
            image += torch.randn_like(image) * (strength * GAUSSIAN_STD)
        elif noise < 2 * NOISE_CHANCE:
            image += (2 * torch.rand_like(image) - 1) * (strength * UNIFORM_REACH)
        elif noise < 3 * NOISE_CHANCE:
            draw, share = torch.rand_like(image[..., :1]), strength * SPECKLE_SHARE / 2
            image.masked_fill_(draw < share, 0).masked_fill_(draw > 1 - share, 255)
    return images.clamp_(0, 255)


def _color_matrices(count: int) -> Tensor:
    """Hue turns about the grey axis, saturation scales the distance from it, and value scales all."""
    hue, saturation, value = (2 * torch.rand(3, count, 1, 1) - 1).unbind()
    grey = torch.full((3, 3), 1 / 3)
    quarter_turn = torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5
    angle = 2 * pi * HUE_TURNS * hue
    chroma = angle.cos() * (torch.eye(3) - grey) + angle.sin() * quarter_turn
    return (1 + VALUE * value) * (grey + (1 + SATURATION * saturation) * chroma)


def _blurred(image: Tensor, std_px: float) -> Tensor:
    taps = torch.softmax(
        -0.5 * ((torch.arange(BLUR_TAPS, device=image.device) - BLUR_TAPS // 2) / std_px) ** 2, 0
    )
    planes = functional.pad(image.permute(2, 0, 1)[None], (BLUR_TAPS // 2,) * 4, mode="replicate")
    for shape in ((1, BLUR_TAPS), (BLUR_TAPS, 1)):
        planes = functional.conv2d(planes, taps.view(shape).expand(3, 1, -1, -1), groups=3)
    return planes[0].permute(1, 2, 0)
