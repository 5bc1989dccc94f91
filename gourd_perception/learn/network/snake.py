"""Dynamic snake convolution: a row and a column of taps, each free to wander sideways from its neighbour."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gourd_perception.learn.network.conv import Conv


def follow_snake(x: Tensor, drift: Tensor) -> Tensor:
    """Sample a column of taps round every position, with zeros outside the map.

    `drift` is (batch, taps, rows, columns): how far each tap lies to the right.
    The result has the channels of each tap in turn.

    A tap moves along one axis only, so its bilinear sample is a product with a matrix of triangular weights.
    That needs no GridSample, which loses precision in FP16 and cannot be captured in a CUDA graph.
    """
    taps = int(drift.shape[1])
    rows, columns = (torch.arange(x.shape[axis], device=x.device) for axis in (2, 3))
    # Rows stay whole throughout, because ONNX Runtime is slow at any other large transpose.
    padded = functional.pad(x.transpose(1, 2), (0, 0, 0, 0, taps // 2, taps // 2))
    under_taps = padded[:, rows[:, None] + torch.arange(taps, device=x.device)]
    distance = (columns - columns[:, None]).to(drift.dtype) + drift.transpose(1, 2)[:, :, :, None]
    return (under_taps @ torch.relu(1 - distance.abs())).flatten(2, 3).transpose(1, 2)


class SnakeConv(nn.Module):
    """Added to its input, and silent at first, so that a network that gains it keeps its output."""

    outward_sums: Tensor

    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.steps = Conv(channels, 2 * (kernel - 1), 3, linear=True)
        self.row, self.column = (Conv(kernel * channels, channels, linear=True) for _ in range(2))
        nn.init.constant_(self.steps.bn.weight, 0.3)
        nn.init.zeros_(self.row.bn.weight)
        nn.init.zeros_(self.column.bn.weight)
        # The centre tap stays put, and each other tap adds its step to those between it and the centre.
        half = kernel // 2
        before, after = torch.ones(half, half).triu(), torch.ones(half, half).tril()
        one_snake = torch.block_diag(before, torch.zeros(1, 0), after)
        sums = torch.block_diag(one_snake, one_snake)[:, :, None, None]
        self.register_buffer("outward_sums", sums, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        drift = functional.conv2d(torch.tanh(self.steps(x)), self.outward_sums)
        row_drift, column_drift = drift.split(self.kernel, 1)
        row = self.row(follow_snake(x.transpose(2, 3), row_drift.transpose(2, 3))).transpose(2, 3)
        return x + functional.silu(row + self.column(follow_snake(x, column_drift)))
