"""Ranks colour channels by how well they tell fruit from leaves, with ReliefF."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from gourd_perception.arrays import Array
from gourd_perception.color import CHANNELS, channel_values
from gourd_perception.crop import plain_name
from gourd_perception.datasets.sample import Sample, class_names, negative_classes
from gourd_perception.errors import GourdError
from gourd_perception.report.plots import new_figure
from gourd_perception.report.rle import to_pixels
from gourd_perception.sources.images import read_photo

# As in the paper: three fruit patches and two leaf patches from each of ten images, twenty times.
PATCH_PX, FRUIT_PATCHES, LEAF_PATCHES, IMAGES_PER_ROUND, ROUNDS = 32, 3, 2, 10, 20
PIXELS_PER_PATCH = 48
NEIGHBOURS = 10


def relieff(features: Array, classes: Array, neighbours: int = NEIGHBOURS) -> Array:
    """A feature gains weight where near samples of other classes differ, and loses it where its own do."""
    spans = np.ptp(features, axis=0)
    scaled = features / np.where(spans > 0, spans, 1)
    groups = [scaled[classes == name] for name in np.unique(classes)]
    weights = np.zeros(features.shape[1])
    for others in groups:
        tree = KDTree(others)
        for group in groups:
            own = group is others  # then each sample's nearest neighbour is itself
            ranks = range(1 + own, min(neighbours + own, len(others)) + 1)
            nearest = others[tree.query(group, list(ranks), p=1)[1]]
            difference = np.abs(group[:, None] - nearest).mean(1).sum(0)
            weights += -difference if own else difference * len(others) / (len(scaled) - len(group))
    return weights / len(scaled)


def channel_weights(samples: list[Sample], seed: int = 0) -> Array:
    """The weight of each of `CHANNELS` in each round."""
    rng = np.random.default_rng(seed)
    negative = negative_classes(class_names(samples))
    with_fruit = [sample for sample in samples if any(label.name not in negative for label in sample.labels)]
    chosen = rng.permutation(len(with_fruit))[: IMAGES_PER_ROUND * ROUNDS]
    # Each image is read once, and gives patches for every round that may draw it.
    pools = [pool for index in chosen if (pool := _patches(rng, with_fruit[index], negative))]
    if not pools:
        raise GourdError("no image shows both a labelled fruit and leaves")
    rounds = []
    for round_ in range(ROUNDS):
        drawn = [pools[index] for index in rng.permutation(len(pools))[:IMAGES_PER_ROUND]]
        fruit, leaf = (np.concatenate([pool[kind][round_] for pool in drawn]) for kind in (0, 1))
        # Dithering undoes the ties of 8-bit values, which would favour R, G and B.
        pixels = np.concatenate([fruit, leaf]) + rng.random((len(fruit) + len(leaf), 3))
        features = np.column_stack([channel_values(pixels, channel) for channel in CHANNELS])
        rounds.append(relieff(features, np.arange(len(pixels)) < len(fruit)))
    return np.array(rounds)


def plot_weights(weights: Array, path: Path) -> None:
    order = np.argsort(-weights.mean(0))
    figure = new_figure(7, 3.8)
    axes = figure.add_subplot(
        title="Fruit against leaves", ylabel="ReliefF weight (mean and std of the rounds)"
    )
    axes.bar(
        [CHANNELS[index] for index in order],
        weights.mean(0)[order],
        yerr=weights.std(0)[order],
        color="#5a9a48",
    )
    figure.savefig(path)


def _patches(
    rng: np.random.Generator, sample: Sample, negative: tuple[str, ...]
) -> tuple[Array, Array] | None:
    """Fruit and leaf pixels for each round. Without leaf labels, anything green and unlabelled is leaf."""
    image = read_photo(sample.image)
    fruit, leaves, anything = (np.zeros(image.shape[:2], bool) for _ in range(3))
    for label in sample.labels:
        region = to_pixels(label.region(sample.size))
        anything |= region
        if not label.mask:  # only the middle of a box is surely its object
            region = _middle_of(label.box, region.shape)
        if label.name not in negative:
            fruit |= region
        elif {"leaf", "leaves"} & set(plain_name(label.name).split("_")):
            leaves |= region
    if sample.ignored:
        anything |= to_pixels(sample.ignored)
    if not leaves.any():
        leaves = ~anything & (image[..., 1] > image[..., 0]) & (image[..., 1] > image[..., 2])
    leaves &= ~fruit
    if not (fruit.any() and leaves.any()):
        return None
    return _draw(rng, image, fruit, FRUIT_PATCHES), _draw(rng, image, leaves, LEAF_PATCHES)


def _middle_of(box: tuple[float, ...], shape: tuple[int, ...]) -> Array:
    corners = np.reshape(box, (2, 2))
    (left, top), (right, bottom) = (corners.mean(0) + (corners - corners.mean(0)) / 3).astype(int)
    region = np.zeros(shape, bool)
    region[top : bottom + 1, left : right + 1] = True
    return region


def _draw(rng: np.random.Generator, image: Array, region: Array, patches: int) -> Array:
    """(rounds, pixels, 3). A patch keeps only its pixels in the region, since a fruit may be narrower."""
    pixels = []
    for centre in rng.choice(np.flatnonzero(region), ROUNDS * patches):
        top, left = (max(int(at) - PATCH_PX // 2, 0) for at in divmod(centre, region.shape[1]))
        window = np.s_[top : top + PATCH_PX, left : left + PATCH_PX]
        pixels.append(rng.choice(image[window][region[window]], PIXELS_PER_PATCH))
    return np.reshape(pixels, (ROUNDS, -1, 3))
