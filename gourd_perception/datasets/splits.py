"""Splits 7:2:1 by source, so that no view of a test image is ever trained on."""

import logging
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gourd_perception.arrays import Array, unit
from gourd_perception.datasets.sample import SPLITS, Sample, Split
from gourd_perception.errors import GourdError
from gourd_perception.sources.images import decode_file

log = logging.getLogger(__name__)
SHARES = np.array([0.7, 0.2, 0.1])
ALIKE = 0.97  # the correlation of two thumbnails of one view
COMPARED_AT_ONCE = 1000
SPLIT_FOLDERS: dict[str, Split] = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}

# What is cut from a file's name to leave its source's.
_DERIVED = (
    r"(_(jpe?g|png|bmp|webp))?\.rf\.[0-9a-z]+$",  # Roboflow's copies
    r"([ _-](aug(mented)?|[hv]?flip(ped)?|rot(ated?)?|noise|blur|hsv|copy)[ _-]?\d*)+$",
    r"(?<=_mp4|_mov|_avi|_mkv)[_-]\d+$",  # Roboflow's video frames
    r"(?<=frame)[ _-]?\d+(_color)?$",
)


def split(
    samples: list[Sample], seed: int = 0, pattern: str = "", keep_folders: bool = False
) -> list[Sample]:
    """Samples that have a split keep it. The first group of `pattern`, in a file's path, names its source."""
    if keep_folders:
        return [replace(sample, split=sample.split or _split_of_folder(sample.image)) for sample in samples]
    if all(sample.split for sample in samples):
        return samples
    sources = _sources(samples, pattern)
    # A new view of a source that has its place goes there too.
    places = {source: sample.split for source, sample in zip(sources, samples, strict=True) if sample.split}
    members: dict[str, int] = defaultdict(int)
    for source in sources:
        members[source] += 1
    if len(members) < len(SPLITS):
        log.warning(
            "the images come from only %d sources, so not every split gets one; see --source-pattern",
            len(members),
        )
    counts = np.array(
        [sum(members[source] for source in places if places[source] == name) for name in SPLITS]
    )
    waiting = [
        str(source) for source in np.random.default_rng(seed).permutation(sorted(set(members) - set(places)))
    ]
    # Large sources first, so that the small ones can even out the shares.
    waiting.sort(key=lambda source: -members[source])
    for left, source in zip(range(len(waiting), 0, -1), waiting, strict=True):
        shortfall = SHARES * len(samples) - counts
        empty = np.flatnonzero(counts == 0)
        chosen = int(empty[0]) if left <= len(empty) else int(shortfall.argmax())
        places[source] = SPLITS[chosen]
        counts[chosen] += members[source]
    return [
        replace(sample, split=sample.split or places[source], source=source)
        for source, sample in zip(sources, samples, strict=True)
    ]


def _split_of_folder(image: Path) -> Split:
    for part in reversed(image.parts[-4:-1]):
        if found := SPLIT_FOLDERS.get(part.lower().rstrip("0123456789")):
            return found
    raise GourdError(f"--keep-splits: {image} is in no folder named train, val or test")


def _named_source(image: Path, pattern: str) -> str:
    if pattern:
        try:
            match = re.search(pattern, image.as_posix())
        except re.error as error:
            raise GourdError(f"--source-pattern is not a regular expression: {error}") from error
        if not match:
            raise GourdError(f"--source-pattern does not match {image}")
        return match.group(1 if match.groups() else 0)
    name = image.stem.lower()
    for ending in _DERIVED:
        name = re.sub(ending, "", name)
    return f"{image.parent.name}/frame" if name == "frame" else name


def _sources(samples: list[Sample], pattern: str) -> list[str]:
    """Images are of one source if their names say so or, without a `pattern`, if they look alike."""
    names = [_named_source(sample.image, pattern) for sample in samples]
    if pattern:
        return names
    first = {name: index for index, name in reversed(list(enumerate(names)))}
    links = [np.array([[index, first[name]] for index, name in enumerate(names)])]
    with ThreadPoolExecutor() as pool:
        thumbnails = np.array(list(pool.map(_thumbnail, samples)))
    for start in range(0, len(samples), COMPARED_AT_ONCE):
        links.append(
            np.argwhere(thumbnails[start : start + COMPARED_AT_ONCE] @ thumbnails.T > ALIKE)
            + np.array([start, 0])
        )
    pairs = np.concatenate(links).T
    groups = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(samples),) * 2))[1]
    group_names = dict(zip(groups[::-1], names[::-1], strict=True))
    return [group_names[group] for group in groups]


def _thumbnail(sample: Sample) -> Array:
    return thumbnail(decode_file(sample.image, cv2.IMREAD_REDUCED_GRAYSCALE_4))


def thumbnail(grey: Array) -> Array:
    """A unit vector. The product of two is near 1 for one view."""
    small = cv2.resize(grey.astype(np.float32), (20, 20), interpolation=cv2.INTER_AREA)
    # Without its broad shading, which all photos from one greenhouse share.
    return unit((small - cv2.blur(small, (7, 7))).ravel())
