"""Runs a model over labelled images, in the labels' own class names."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from gourd_perception.crop import spelt_as
from gourd_perception.datasets import Label, Sample, class_names, negative_classes
from gourd_perception.errors import GourdError
from gourd_perception.evaluate.coco_metrics import Detection, Kind, Scored, score_class
from gourd_perception.fruit import FruitShape
from gourd_perception.measure import measure
from gourd_perception.report.rle import run_lengths
from gourd_perception.segment import ModelFile, ModelSegmenter
from gourd_perception.segment.masks import is_reported
from gourd_perception.settings import Settings

LOWEST_SCORE = 0.005  # average precision needs the doubtful detections too
ANY_FRUIT = "fruit"


@dataclass(frozen=True, eq=False)
class Findings:
    file: ModelFile
    min_score: float  # from which a detection is reported, as the node would
    samples: list[Sample]
    detections: list[list[Detection]]

    def where(self, wanted: Callable[[Sample], bool]) -> "Findings":
        rows = [row for row, sample in enumerate(self.samples) if wanted(sample)]
        samples, detections = [self.samples[row] for row in rows], [self.detections[row] for row in rows]
        return replace(self, samples=samples, detections=detections)

    @property
    def matched_by(self) -> Kind:
        return "mask" if self.file.metadata.has_masks and all(map(is_masked, self.samples)) else "box"

    def score(self, kind: Kind, name: str | None = None) -> Scored:
        return score_class(self.samples, self.detections, kind, name)

    def matches(self) -> list[tuple[Detection, Label | None]]:
        """Each reported detection outside the ignore regions, and the label that it found."""
        reported = [[entry for entry in entries if entry.reported] for entries in self.detections]
        scored = score_class(self.samples, reported, self.matched_by, None)
        return [(entry, label) for _, entry, label in scored.matches]


def is_masked(sample: Sample) -> bool:
    return all(label.mask for label in sample.labels)


def find(
    file: ModelFile,
    samples: list[Sample],
    settings: Settings,
    on_image: Callable[[int], None] = lambda _: None,
) -> Findings:
    eager = settings.model_copy(update={"min_score": min(LOWEST_SCORE, settings.min_score)})
    with closing(ModelSegmenter(file, eager)) as segmenter:
        fruit_names = [name for name in segmenter.fruit_names if not negative_classes([name])]
        if not fruit_names:
            raise GourdError("the model has no fruit class")
        segmenter.report_only(fruit_names)
        samples, label_of = _with_common_names(samples, fruit_names, file.metadata.negative)
        detections: list[list[Detection]] = [[] for _ in samples]
        # By shape, because each needs a runtime of its own.
        shapes = [file.input_size(sample.size, settings.input_size) for sample in samples]
        for done, index in enumerate(sorted(range(len(samples)), key=shapes.__getitem__)):
            on_image(done)
            detections[index] = _detect(segmenter, samples[index], label_of, settings.min_score)
    return Findings(file, settings.min_score, samples, detections)


def _with_common_names(
    samples: list[Sample], model_names: list[str], model_negative: tuple[str, ...]
) -> tuple[list[Sample], dict[str, str]]:
    """The fruit labels, and each model class as they spell it. If the two share no class, all are one."""
    negative = negative_classes(class_names(samples), model_negative)
    names = [name for name in class_names(samples) if name not in negative]
    spellings = {name: spelt_as(name, names) for name in model_names}
    shared = any(spellings.values())

    def renamed(sample: Sample) -> Sample:
        labels = (label for label in sample.labels if label.name not in negative)
        return replace(
            sample, labels=tuple(label if shared else replace(label, name=ANY_FRUIT) for label in labels)
        )

    label_of = {name: (spelling or name) if shared else ANY_FRUIT for name, spelling in spellings.items()}
    return list(map(renamed, samples)), label_of


def _detect(
    segmenter: ModelSegmenter, sample: Sample, label_of: dict[str, str], min_score: float
) -> list[Detection]:
    frame = sample.frame()
    segmenter.prepare(frame)
    needs_sizes = any(label.size_m or label.fruit for label in sample.labels)
    found = []
    for instance in segmenter.segment(frame)[0]:
        classes = dict.fromkeys(label_of.values(), 0.0)
        for name, spelling in label_of.items():
            classes[spelling] += instance.class_scores[name]
        name = label_of[max(label_of, key=instance.class_scores.__getitem__)]
        label = Label(name, instance.box or (), run_lengths(instance.mask, frame.color.shape))
        shape, reported = None, is_reported(instance.score, instance.mask, sample.size, min_score)
        if needs_sizes and frame.depth and frame.intrinsics and reported:
            shape = measure(instance, frame.depth, frame.intrinsics)
        measured = shape if isinstance(shape, FruitShape) else None
        found.append(Detection(label, instance.score, classes, measured, reported))
    return found
