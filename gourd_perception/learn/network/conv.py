"""The convolution blocks that fold into a single convolution at export."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gourd_perception.color import LINEAR_CHANNELS

NORM_EPSILON = 1e-3
CR_GAIN = 4.0  # brings the narrow range of plants' Cr near that of R, G and B


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=NORM_EPSILON, momentum=0.03)


def scale_and_shift(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """What the norm does to each channel at inference."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return scale, norm.bias - norm.running_mean * scale


def absorb(kernel: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The kernel and bias of a convolution followed by `norm`."""
    scale, shift = scale_and_shift(norm)
    return kernel * scale[:, None, None, None], shift


class Conv(nn.Module):
    """Convolution, BatchNorm and an activation."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, linear: bool = False
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.bn = batch_norm(outputs)
        self.act = nn.Identity() if linear else nn.SiLU()
        self.norms_frozen = False

    def forward(self, x: Tensor) -> Tensor:
        if self.norms_frozen:  # then the block is linear, and can be trained as the one convolution it equals
            return self.act(functional.conv2d(x, *self.equivalent(), self.conv.stride, self.conv.padding))
        return self.act(self.branches(x))

    def branches(self, x: Tensor) -> Tensor:
        """The input to the activation."""
        return self.bn(self.conv(x))

    def equivalent(self) -> tuple[Tensor, Tensor]:
        """The one kernel and bias that give the same input to the activation."""
        return absorb(self.conv.weight, self.bn)


class Folded(nn.Module):
    """A block as it is deployed."""

    def __init__(self, block: Conv) -> None:
        super().__init__()
        kernel, bias = (tensor.detach() for tensor in block.equivalent())
        size = kernel.shape[2]
        self.conv = nn.Conv2d(kernel.shape[1], len(kernel), size, block.conv.stride[0], (size - 1) // 2)
        self.conv.weight, self.conv.bias = nn.Parameter(kernel), nn.Parameter(bias)
        self.act = block.act

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.conv(x))


class CrStem(Conv):
    """The first convolution, with centred Cr as a fourth input.

    Cr is linear in RGB and is 0 where RGB is, so it folds exactly, the zero padding included.
    """

    cr_weights: Tensor

    def __init__(self, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(4, outputs, kernel, stride)
        weights = torch.tensor(CR_GAIN * LINEAR_CHANNELS["Cr"], dtype=torch.float32)
        self.register_buffer("cr_weights", weights.view(1, 3, 1, 1), persistent=False)

    def branches(self, x: Tensor) -> Tensor:
        return super().branches(torch.cat([x, (x * self.cr_weights).sum(1, keepdim=True)], 1))

    def equivalent(self) -> tuple[Tensor, Tensor]:
        kernel, bias = super().equivalent()
        return kernel[:, :3] + kernel[:, 3:] * self.cr_weights, bias


class DiverseBranchBlock(Conv):
    """A 3x3 convolution, trained as the sum of four: 3x3; 1x1; 1x1 then 3x3; and 1x1 then averaging.

    The plain branch keeps a plain block's names, so that plain weights load into it.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)
        self.point = Conv(inputs, outputs, linear=True)
        self.chain_first = Conv(inputs, inputs, linear=True)
        self.chain_second = nn.Conv2d(inputs, outputs, 3, bias=False)
        self.chain_bn = batch_norm(outputs)
        self.pool_first = Conv(inputs, outputs, linear=True)
        self.pool_bn = batch_norm(outputs)
        nn.init.dirac_(self.chain_first.conv.weight)

    def branches(self, x: Tensor) -> Tensor:
        chain = self.chain_bn(self.chain_second(_padded(self.chain_first, x)))
        pool = self.pool_bn(functional.avg_pool2d(_padded(self.pool_first, x), 3, stride=1))
        return super().branches(x) + self.point(x) + chain + pool

    def silence_side_branches(self) -> None:
        """Make the block equal to its plain branch. The others grow back in training."""
        for norm in (self.point.bn, self.chain_bn, self.pool_bn):
            nn.init.zeros_(norm.weight)
            nn.init.zeros_(norm.bias)

    def equivalent(self) -> tuple[Tensor, Tensor]:
        point_kernel, point_bias = self.point.equivalent()
        outputs = len(point_bias)
        averaging = torch.eye(outputs).to(point_bias)[:, :, None, None].expand(-1, -1, 3, 3) / 9
        kernels, biases = zip(
            super().equivalent(),
            (functional.pad(point_kernel, (1, 1, 1, 1)), point_bias),
            _in_sequence(self.chain_first.equivalent(), absorb(self.chain_second.weight, self.chain_bn)),
            _in_sequence(self.pool_first.equivalent(), absorb(averaging, self.pool_bn)),
            strict=True,
        )
        return torch.stack(kernels).sum(0), torch.stack(biases).sum(0)


def _padded(block: Conv, x: Tensor) -> Tensor:
    """The block's output, padded with its response to zero, which is what the folded block sees."""
    y = block(x)
    response = scale_and_shift(block.bn)[1].detach().to(y.dtype)[:, None, None]
    return functional.pad(y - response, (1, 1, 1, 1)) + response


def _in_sequence(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """A 1x1 convolution followed by any other, as one."""
    kernel = torch.einsum("omhw,mi->oihw", second[0], first[0][:, :, 0, 0])
    return kernel, second[1] + second[0].sum((2, 3)) @ first[1]
