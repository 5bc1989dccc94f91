"""Reads the growth stage from the skin, at every pixel. The node averages it over each fruit's mask.

The neck learns to ignore texture, and the head looks only at a fruit's middle, which a leaf may hide.
"""

import torch
from torch import Tensor, nn

from gourd_perception.learn.network.conv import Conv
from gourd_perception.learn.network.head import upsample


class StageBranch(nn.Module):
    """From the backbone's features at stride 4 to one plane of logits for each stage, at the same stride."""

    def __init__(self, channels: int, stages: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(Conv(channels, channels, 3, 2), Conv(channels, channels, 3))
        self.coarse = nn.Sequential(
            Conv(channels, 2 * channels, 3, 2),
            Conv(2 * channels, 2 * channels, 3),
            Conv(2 * channels, channels),
        )
        self.mix, self.out = Conv(2 * channels, channels), nn.Conv2d(channels, stages, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        return upsample(self.out(self.mix(torch.cat([fine, upsample(self.coarse(fine))], 1))))
