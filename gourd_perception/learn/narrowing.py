"""Refits a prototype branch that was made narrower, so that it gives nearly the same output."""

import torch
from torch import Tensor, nn

from gourd_perception.learn.network import Yolo
from gourd_perception.learn.network.conv import Conv, scale_and_shift
from gourd_perception.learn.network.head import upsample
from gourd_perception.learn.transplant import load_into, most_used
from gourd_perception.learn.weights import Weights

RIDGE = 1e-3


@torch.no_grad()
def refit_prototypes(network: Yolo, weights: Weights, images: Tensor) -> None:
    """After narrowing, fit the prototype branch's kernels by least squares to what the wide branch gave."""
    donor = Yolo(
        network.architecture.model_copy(update={"prototype_width": weights.architecture.prototype_channels})
    )
    load_into(donor, weights)
    wide, narrow, features = donor.eval().head.proto, network.eval().head.proto, list[Tensor]()
    wide.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))
    donor(images)
    wide_x, narrow_x = upsample(wide.cv1(features[0])), upsample(narrow.cv1(features[0]))
    kept = most_used(wide.cv3.conv.weight, wide.cv2.bn.weight, len(narrow.cv2.bn.weight))
    _fit_kernel(narrow.cv2, narrow_x, wide.cv2.branches(wide_x)[:, kept])
    _fit_kernel(narrow.cv3, narrow.cv2(narrow_x), wide.cv3.branches(wide.cv2(wide_x)))


def _fit_kernel(block: Conv, x: Tensor, wanted: Tensor) -> None:
    """Correct the block, so that its activation's input comes nearest to `wanted`."""
    size, (scale, _) = block.conv.weight.shape[2], scale_and_shift(block.bn)
    patches = torch.cat(
        [nn.functional.unfold(one[None], size, padding=size // 2)[0, :, ::3] for one in x], 1
    ).double()
    errors = torch.cat(list((wanted - block.branches(x)).flatten(2)[..., ::3]), 1).double()
    mean_patch, mean_error = patches.mean(1, keepdim=True), errors.mean(1, keepdim=True)
    patches -= mean_patch
    gram = patches @ patches.T
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-9)
    change = torch.linalg.solve(gram, patches @ errors.T).T
    block.conv.weight.add_((change / scale[:, None]).nan_to_num(0, 0, 0).view_as(block.conv.weight))
    block.bn.bias.add_((mean_error - change @ mean_patch)[:, 0])
