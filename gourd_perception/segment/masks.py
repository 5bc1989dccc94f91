"""From candidates and prototypes to one mask per fruit, at the image's resolution."""

from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled, kernel
from gourd_perception.fruit import Instance, Mask
from gourd_perception.segment.letterbox import Letterbox
from gourd_perception.segment.model import Metadata

BOX_MARGIN_CELLS = 1.0  # boxes are often a little short, and would shave off the tips
DUPLICATE_OVERLAP = 0.5
BORDER_PX = 3
RIVAL_SCORE_SHARE = 0.5
SPECK_SHARE = 0.03
EDGE_STD_CELLS = 0.35


@dataclass(frozen=True, eq=False)
class Output:
    """What the network made of one image. A candidate is corners, class scores and mask weights."""

    candidates: Array
    prototypes: Array
    letterbox: Letterbox

    @property
    def cell_px(self) -> float:
        return self.letterbox.input_size[0] / self.prototypes.shape[1]

    @property
    def class_scores(self) -> Array:
        return self.candidates[:, 4 : -self.prototypes.shape[2]]

    @property
    def weights(self) -> Array:
        return self.candidates[:, -self.prototypes.shape[2] :]

    def logits(self, weights: Array, corner: Array, far: Array) -> Array:
        """Enlarged to the image's pixels between two corners, so that an outline falls between the cells."""
        in_cells = self.letterbox.to_input(np.array([corner + 0.5, far])) / self.cell_px
        cells = np.clip(np.floor(in_cells) + np.array([[-1], [2]]), 0, self.prototypes.shape[1::-1]).astype(
            int
        )
        step, origin = self.letterbox.scale / self.cell_px, in_cells[0] - 0.5 - cells[0]
        return cv2.warpAffine(
            _logits(weights, self.prototypes, *cells.ravel().tolist()),
            np.array([[step[0], 0, origin[0]], [0, step[1], origin[1]]]),
            (far - corner).tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def build_instances(
    output: Output, names: tuple[str, ...], is_fruit: Array, min_score: float, metadata: Metadata
) -> list[Instance]:
    """Best first. The score sums the `is_fruit` classes, so a doubtful stage does not lower it."""
    candidates, class_scores, letterbox = output.candidates, output.class_scores, output.letterbox
    scores = np.minimum(class_scores[:, is_fruit].sum(1), 1)
    wanted = (scores >= min_score) & (scores > class_scores[:, ~is_fruit].max(1, initial=0))
    order = np.flatnonzero(wanted & np.isfinite(candidates).all(1))
    order = order[np.argsort(-scores[order], kind="stable")]

    boxes, weights = candidates[order, :4] / np.float32(output.cell_px), output.weights[order]
    kept, planes = _distinct(boxes, weights, output.prototypes, len(metadata.stage_planes))
    scale = float(letterbox.scale[0])
    edge_std_px = max(EDGE_STD_CELLS * output.cell_px / scale, 0.5)
    margin_px = np.array([[-1], [1]]) * BOX_MARGIN_CELLS * output.cell_px / scale
    instances = []
    for row, stage_logits in zip(order[kept], planes[kept], strict=True):
        box, score = letterbox.to_image(candidates[row, :4].reshape(2, 2)), float(scores[row])
        corner, far = np.clip(np.rint(box + margin_px), 0, letterbox.image_size).astype(int)
        if (far <= corner).any():
            continue
        pixels = output.logits(output.weights[row], corner, far) > 0
        mask = Mask.around(without_specks(pixels), *corner.tolist())
        if mask and is_reported(score, mask, letterbox.image_size, min_score):
            by_class = dict(zip(names, class_scores[row].tolist(), strict=True))
            by_class |= _stage_scores(by_class, metadata.stage_planes, stage_logits)
            corners = tuple(np.clip(box, 0, letterbox.image_size).ravel().tolist())
            instances.append(Instance(mask, score, edge_std_px, by_class, corners, scale))
    return _with_contests(instances)


def is_reported(score: float, mask: Mask, image_size: tuple[int, int], min_score: float) -> bool:
    """What runs out of the image must score higher: its hidden end may be a leaf's or a stem's."""
    rows, columns = mask.window
    margin_px = min(mask.left, mask.top, image_size[0] - columns.stop, image_size[1] - rows.stop)
    return (score if margin_px > BORDER_PX else score**2) >= min_score


def _with_contests(instances: list[Instance]) -> list[Instance]:
    """The masks of crossing fruit can run into each other, and nothing tells which of the two is wrong."""
    shared = [0] * len(instances)
    for (one, better), (other, worse) in combinations(enumerate(instances), 2):
        if pixels := better.mask.overlap(worse.mask):
            shared[one] += pixels * (worse.score > RIVAL_SCORE_SHARE * better.score)
            shared[other] += pixels
    return [
        replace(instance, contested=pixels / np.count_nonzero(instance.mask.pixels)) if pixels else instance
        for instance, pixels in zip(instances, shared, strict=True)
    ]


def _stage_scores(by_class: dict[str, float], stages: tuple[str, ...], logits: Array) -> dict[str, float]:
    """The stages' joint score, shared out by their planes' means over the mask."""
    shares = np.exp(logits - logits.max(initial=-np.inf))
    shares *= sum(by_class[stage] for stage in stages) / shares.sum() if stages else 1
    return dict(zip(stages, shares.tolist(), strict=True))


@compiled
def _logits(weights: Array, prototypes: Array, left: int, top: int, right: int, bottom: int) -> Array:
    logits = np.zeros((max(bottom - top, 0), max(right - left, 0)), np.float32)
    for y in range(logits.shape[0]):
        _weigh(weights, prototypes[top + y, left:right], logits[y])
    return logits


@kernel
def _weigh(weights: Array, cells: Array, logits: Array) -> None:
    for x in range(len(logits)):
        total = np.float32(0)
        for plane in range(len(weights)):
            total += weights[plane] * cells[x, plane]
        logits[x] = total


@compiled
def _distinct(boxes: Array, weights: Array, prototypes: Array, stages: int) -> tuple[Array, Array]:
    """Which candidates repeat no better one, and their masks' means of the last `stages` planes.

    Masks decide, not boxes: two tilted fruit side by side have nearly the same box.
    """
    height, width = prototypes.shape[:2]
    owner = np.full((height, width), -1, np.int16)
    areas, kept, means = np.zeros(len(boxes)), np.zeros(len(boxes), np.bool_), np.zeros((len(boxes), stages))
    for index in range(len(boxes)):
        left, top = max(int(boxes[index, 0]), 0), max(int(boxes[index, 1]), 0)
        right, bottom = min(int(boxes[index, 2]) + 1, width), min(int(boxes[index, 3]) + 1, height)
        logits = _logits(weights[index], prototypes, left, top, right, bottom)
        shared = np.zeros(index + 1)  # with each better fruit; the last entry, -1, is with none
        for y in range(logits.shape[0]):
            for x in range(logits.shape[1]):
                if logits[y, x] > 0:
                    areas[index] += 1
                    shared[owner[top + y, left + x]] += 1
        kept[index] = shared[index] > (1 - DUPLICATE_OVERLAP) * areas[index]
        for better in range(index):
            kept[index] &= shared[better] <= DUPLICATE_OVERLAP * areas[better]
        for y in range(logits.shape[0] if kept[index] else 0):
            for x in range(logits.shape[1]):
                if logits[y, x] > 0:
                    for stage in range(stages):
                        means[index, stage] += prototypes[top + y, left + x, stage - stages] / areas[index]
                    if owner[top + y, left + x] < 0:
                        owner[top + y, left + x] = index
    return kept, means


def without_specks(pixels: Array) -> Array:
    """Every sizeable piece stays, because a leaf can split a fruit."""
    canvas = pixels.view(np.uint8)
    pieces = cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(piece) for piece in pieces]
    specks = [piece for piece, area in zip(pieces, areas, strict=True) if area < SPECK_SHARE * max(areas)]
    cv2.drawContours(canvas, specks, -1, 0, cv2.FILLED)
    return pixels
