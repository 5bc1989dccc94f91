"""Starts a network from other weights, with the same output wherever the two have the same parts."""

import torch
from torch import Tensor, nn

from gourd_perception.crop import general_name, plain_name
from gourd_perception.errors import GourdError
from gourd_perception.learn.network import Yolo
from gourd_perception.learn.network.architecture import ANCHORS_PER_CELL, MASK_WEIGHTS
from gourd_perception.learn.network.conv import NORM_EPSILON, Conv, DiverseBranchBlock, scale_and_shift
from gourd_perception.learn.network.head import FIRST_CLASS
from gourd_perception.learn.weights import HEAD, PROTOTYPES, STEM, Weights

STAGES = "stages."
TWIN_LEAN = 0.25
HEIR_SLOPE, HEIR_OFFSET = 0.35, -3.2  # turn a sure logit into a chance of about a quarter


def load_into(network: Yolo, weights: Weights) -> bool:
    """Returns whether the norms were rebuilt from folded weights, and so need `calibrate_norms`."""
    source, target = weights.architecture, network.architecture
    widening = (source.size, target.size) == ("n", "s")
    if source.size != target.size and not widening:
        raise GourdError(f"the starting weights are of size {source.size}, not {target.size}")
    state, folded = dict(weights.state), weights.folded
    if not folded and ((source.dbb and not target.dbb) or (source.cr_input and not target.cr_input)):
        donor = Yolo(source)
        donor.load_state_dict(state)
        state, folded = donor.folded().state_dict(), True
    if folded:
        _unfold(state, network)
    if source.snake_kernel != target.snake_kernel:
        state = {key: value for key, value in state.items() if not key.startswith(("model.11.", "model.15."))}
    if source.stages != target.stages:
        state = {key: value for key, value in state.items() if not key.startswith(STAGES)}
    wanted = network.state_dict()
    state[STEM] = nn.functional.pad(
        state[STEM], (0, 0, 0, 0, 0, wanted[STEM].shape[1] - state[STEM].shape[1])
    )
    _match_prototype_width(state, target.prototype_channels // (2 if widening else 1))
    _match_classes(state, source.names, network)
    if widening:
        state = {key: _widened(value, wanted.get(key, value).shape) for key, value in state.items()}

    for name, block in network.named_modules():
        if isinstance(block, DiverseBranchBlock) and f"{name}.chain_bn.weight" not in state:
            block.silence_side_branches()
    try:
        missing = network.load_state_dict(state, strict=False).missing_keys
    except RuntimeError as error:
        raise GourdError(f"the starting weights do not fit YOLOv5{target.size}-seg: {error}") from error
    new_parts = (STAGES, "model.11.", "model.15.", ".point.", ".chain_", ".pool_", "num_batches_tracked")
    for key in (key for key in missing if not any(part in key for part in new_parts)):
        raise GourdError(f"the starting weights lack {key}")
    return folded


@torch.no_grad()
def calibrate_norms(network: Yolo, images: Tensor, with_stages: bool = True) -> None:
    """Give each norm the statistics of `images` without changing its output.

    Training normalises by each batch's own statistics, which would otherwise wreck unfolded weights.
    """

    def adopt(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        assert (
            isinstance(norm, nn.BatchNorm2d)
            and norm.running_mean is not None
            and norm.running_var is not None
        )
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        scale, _ = scale_and_shift(norm)
        norm.bias.add_((mean - norm.running_mean) * scale)
        norm.weight.copy_(scale * torch.sqrt(variance + norm.eps))
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    hooks = [
        module.register_forward_pre_hook(adopt)
        for module in (network if with_stages else network.model).modules()
        if isinstance(module, nn.BatchNorm2d)
    ]
    network.eval()(images)
    for hook in hooks:
        hook.remove()


def _widened(value: Tensor, shape: torch.Size) -> Tensor:
    """Each channel becomes twins. Their readers split each weight unevenly, so that training parts them."""
    if value.ndim and shape[0] == 2 * len(value):
        value = value.repeat_interleave(2, 0)
    if value.ndim == 4 and shape[1] == 2 * value.shape[1]:
        lean = TWIN_LEAN * value.std() * torch.randn_like(value)
        value = torch.stack([value / 2 + lean, value / 2 - lean], 2).flatten(1, 2)
    return value


def _unfold(state: dict[str, Tensor], network: Yolo) -> None:
    """Each folded bias becomes a norm that does nothing else."""
    for name, block in network.named_modules():
        if isinstance(block, Conv) and f"{name}.conv.bias" in state:
            bias = state.pop(f"{name}.conv.bias")
            ones = torch.ones_like(bias)
            norm = {
                "weight": ones,
                "bias": bias,
                "running_mean": 0 * ones,
                "running_var": ones - NORM_EPSILON,
            }
            state |= {f"{name}.bn.{key}": value for key, value in norm.items()}


def _match_classes(state: dict[str, Tensor], old_names: tuple[str, ...], network: Yolo) -> None:
    """A class keeps its row of the head if its name is known. A new one starts undecided.

    A new stage of a known crop starts as a doubtful copy of that crop, so that the stages share its score.
    """
    known = {plain_name(name): FIRST_CLASS + index for index, name in enumerate(old_names)}
    columns, names = FIRST_CLASS + len(old_names) + MASK_WEIGHTS, network.architecture.names
    classes = [known.get(plain_name(name), known.get(general_name(name), columns)) for name in names]
    heirs = [
        FIRST_CLASS + index
        for index, name in enumerate(names)
        if plain_name(name) not in known and general_name(name) in known
    ]
    rows = [*range(FIRST_CLASS), *classes, *range(columns - MASK_WEIGHTS, columns)]
    for key in [key for key in state if key.startswith(HEAD)]:
        by_anchor = state[key].unflatten(0, (ANCHORS_PER_CELL, columns))
        by_anchor = torch.cat([by_anchor, torch.zeros_like(by_anchor[:, :1])], 1)[:, rows]
        by_anchor[:, heirs] = HEIR_SLOPE * by_anchor[:, heirs] + HEIR_OFFSET * key.endswith("bias")
        state[key] = by_anchor.flatten(0, 1)


def _match_prototype_width(state: dict[str, Tensor], width: int) -> None:
    """Narrowing keeps the channels that the next convolution relies on most."""
    for layer, following in (("cv1", "cv2"), ("cv2", "cv3")):
        reader = f"{PROTOTYPES}{following}.conv.weight"
        if state[reader].shape[1] < width:
            raise GourdError(f"the starting weights have a prototype width of only {state[reader].shape[1]}")
        kept = most_used(state[reader], state[f"{PROTOTYPES}{layer}.bn.weight"], width)
        state[reader] = state[reader][:, kept]
        for key in [key for key in state if key.startswith(f"{PROTOTYPES}{layer}.") and state[key].ndim]:
            state[key] = state[key][kept]


def most_used(reader: Tensor, scales: Tensor, count: int) -> Tensor:
    return (reader.abs().sum((0, 2, 3)) * scales.abs()).topk(count).indices.sort().values
