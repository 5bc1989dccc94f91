import pytest
import torch
from networks import PLAIN, difference, network, randomised
from torch import nn
from torch.nn import functional

from gourd_perception.learn.network import Architecture, Yolo
from gourd_perception.learn.network.conv import Conv, CrStem, DiverseBranchBlock, Folded
from gourd_perception.learn.network.snake import SnakeConv


def parameters(module):
    return sum(value.numel() for value in module.parameters())


@pytest.mark.parametrize(
    ("block", "channels"),
    [(DiverseBranchBlock(8, 12), 8), (CrStem(8, 6, 2), 3), (Conv(8, 4, 3, 2), 8)],
    ids=["dbb", "cr", "plain"],
)
def test_a_folded_block_agrees_borders_included(block, channels):
    x = torch.randn(2, channels, 6, 8)
    assert (randomised(block)(x) - Folded(block)(x)).abs().max() < 1e-5


def test_a_folded_network_agrees():
    trained = network()
    assert difference(trained, trained.folded()) < 1e-4
    assert not any(isinstance(module, nn.BatchNorm2d) for module in trained.folded().modules())


def test_dbb_and_cr_add_no_parameter_once_folded():
    plain, rich = network(**PLAIN), network(snake_kernel=0)
    assert parameters(rich) > parameters(plain)
    assert parameters(rich.folded()) == parameters(plain.folded())


def test_the_parts_are_where_the_paper_puts_them():
    named = dict(network().named_modules())
    assert {name.split(".")[1] for name in named if isinstance(named[name], DiverseBranchBlock)} == {
        "4",
        "6",
        "8",
        "13",
        "17",
        "20",
        "23",
    }
    assert [name for name in named if isinstance(named[name], SnakeConv)] == ["model.11", "model.15"]


@pytest.mark.parametrize(
    ("size", "width", "millions"),
    [("n", 64, 2.0), ("s", 128, 7.6), ("m", 192, 22.0), ("l", 256, 47.9), ("x", 320, 88.8)],
)
def test_plain_sizes_have_yolov5_segs_published_parameter_counts(size, width, millions):
    with torch.device("meta"):
        plain = Yolo(
            Architecture(names=tuple(map(str, range(80))), size=size, prototype_width=width, **PLAIN)
        )
    assert parameters(plain) / 1e6 == pytest.approx(millions, abs=0.1)


def snake_by_grid_sample(snake, x):
    """The same convolution, written tap by tap."""
    steps, half = torch.tanh(snake.steps(x)), snake.kernel // 2
    height, width = x.shape[2:]
    rows, columns = torch.meshgrid(torch.arange(height).to(x), torch.arange(width).to(x), indexing="ij")
    taps = []
    for horizontal, own in zip((True, False), steps.split(2 * half, 1), strict=True):
        for tap in range(-half, half + 1):
            drift = own[:, half + min(tap, 0) : half + max(tap, 0)].sum(1)
            at_x, at_y = (
                (columns + tap + 0 * drift, rows + drift)
                if horizontal
                else (columns + drift, rows + tap + 0 * drift)
            )
            grid = torch.stack([2 * at_x / (width - 1) - 1, 2 * at_y / (height - 1) - 1], -1)
            taps.append(functional.grid_sample(x, grid, align_corners=True))
    row, column = torch.cat(taps, 1).chunk(2, 1)
    return x + functional.silu(snake.row(row) + snake.column(column))


@pytest.mark.parametrize("kernel", [3, 5, 9])
def test_the_snake_matches_grid_sample_in_value_and_gradient(kernel):
    snake = randomised(SnakeConv(4, kernel)).double()
    x = torch.randn(3, 4, 7, 10, dtype=torch.float64, requires_grad=True)
    results = []
    for output in (snake(x), snake_by_grid_sample(snake, x)):
        results.append([output, *torch.autograd.grad(output.square().sum(), [x, *snake.parameters()])])
    for ours, reference in zip(*results, strict=True):
        torch.testing.assert_close(ours, reference)
    each_steps_gradient = results[0][2].flatten(1).abs().sum(1)
    assert len(each_steps_gradient) == 2 * (kernel - 1)
    assert (each_steps_gradient > 0).all()
    torch.testing.assert_close(snake(x[2:]), snake(x)[2:])
