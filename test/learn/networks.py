"""Networks with random weights, and their comparison."""

import torch
from torch import nn

from gourd_perception.learn.network import Architecture, Yolo

PLAIN = {"snake_kernel": 0, "dbb": False, "cr_input": False}
IMAGE = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def randomised(module):
    """A fresh BatchNorm maps zero to zero, which hides errors at the border."""
    torch.manual_seed(1)
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight.uniform_(0.7, 1.7)
            norm.bias.normal_(0, 0.5)
            norm.running_mean.normal_(0, 0.3)
            norm.running_var.uniform_(0.4, 1.6)
    return module.eval()


def network(names=("cucumber", "leaf"), **shape):
    torch.manual_seed(0)
    return randomised(Yolo(Architecture(names=names, **{"snake_kernel": 5} | shape)))


@torch.no_grad()
def difference(first, second):
    """The largest difference between two networks' logits and prototypes."""
    (levels, prototypes), (other_levels, other_prototypes) = first.eval()(IMAGE), second.eval()(IMAGE)
    pairs = zip([*levels, prototypes], [*other_levels, other_prototypes], strict=True)
    return max(float((one - other).abs().max()) for one, other in pairs)
