"""A crop profile that fits the graded fruit, and whether a model grades them well enough to be trusted."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import betaincinv

from gourd_perception.crop import LARGEST_FRUIT_M, CropProfile, Window, spelt_as
from gourd_perception.evaluate.graded import Opinion

LEAST_FOR_WINDOWS = 8
WINDOW_PERCENTILES, WINDOW_SLACK = (5, 95), 0.06  # the slack covers the margin that a pick must keep
STAGE_CONFIDENCES = (0.9, 0.95, 0.99)
LEAST_FRUIT, LEAST_OF_EACH_KIND, LEAST_RIGHT, LEAST_OFFERED = 20, 5, 0.9, 0.5


@dataclass(frozen=True)
class Proposal:
    profile: CropProfile
    windows_from: int  # the measured ripe fruit; 0 if they were too few, and the old windows stand
    ripe: int  # this and the rest are of the held-out fruit
    right_picks: int
    wrong_picks: int
    shortfalls: tuple[str, ...]  # why the model is not validated

    @property
    def precision_floor(self) -> float:
        """With 95% confidence, by Clopper and Pearson."""
        return float(betaincinv(self.right_picks, self.wrong_picks + 1, 0.05)) if self.right_picks else 0.0


def propose(
    base: CropProfile, everything: list[Opinion], held_out: list[Opinion], wanted_precision: float
) -> Proposal:
    """Thresholds are only ever raised: a few dozen fruit cannot show that a lower one is safe."""
    names = {name for opinion in everything for name in (*opinion.classes, opinion.graded_as) if name}
    known = {name: base.classes[key] for name in names if (key := spelt_as(name, base.classes))}
    profile = base.model_copy(update={"classes": base.classes | known})
    shapes = [opinion.shape for opinion in everything if opinion.shape and _is_ripe(opinion, profile)]
    # Without stages, the grades do not say which fruit are ripe.
    shapes = shapes if profile.pick_stages and len(shapes) >= LEAST_FOR_WINDOWS else []
    if shapes:
        lengths, diameters = zip(*((shape.length_m, shape.diameter_m) for shape in shapes), strict=True)
        profile = profile.model_copy(update={"length_m": _window(lengths), "diameter_m": _window(diameters)})

    has_sizes = any(opinion.shape for opinion in everything)
    candidates = [opinion for opinion in held_out if not has_sizes or _fits(opinion, profile)]
    profile, right, wrong = _with_thresholds(profile, candidates, wanted_precision)
    ripe = sum(_is_ripe(opinion, profile) for opinion in candidates)
    shortfalls = _grading_shortfalls(held_out, profile)
    if right < wanted_precision * (right + wrong) or right < max(LEAST_OFFERED * ripe, 1):
        shortfalls.append(f"no threshold offers half of the ripe fruit at {wanted_precision:.0%} precision")
    return Proposal(profile, len(shapes), ripe, right, wrong, tuple(shortfalls))


def _is_ripe(opinion: Opinion, profile: CropProfile) -> bool:
    name = opinion.graded_as
    return name in profile.classes and (
        not profile.pick_stages or profile.classes[name] in profile.pick_stages
    )


def _window(sizes_m: tuple[float, ...]) -> Window:
    least, most = np.percentile(sizes_m, WINDOW_PERCENTILES) * (1 - WINDOW_SLACK, 1 + WINDOW_SLACK)
    return Window(min=round(least, 4), max=round(min(most, LARGEST_FRUIT_M), 4))


def _fits(opinion: Opinion, profile: CropProfile) -> bool:
    shape = opinion.shape
    return shape is not None and shape.length_m in profile.length_m and shape.diameter_m in profile.diameter_m


def _with_thresholds(
    profile: CropProfile, candidates: list[Opinion], wanted_precision: float
) -> tuple[CropProfile, int, int]:
    """The lowest that reach the precision and keep most right picks, with the right and the wrong picks."""
    scores = np.array([opinion.score for opinion in candidates])
    ripe = np.array([_is_ripe(opinion, profile) for opinion in candidates], bool)
    shares = (profile.stage_shares(opinion.classes) for opinion in candidates)
    agreeing = np.array([profile.pickable_share(stages) if stages else 1 for stages in shares])
    confidences = sorted({max(value, profile.stage_confidence) for value in (0, *STAGE_CONFIDENCES)})
    thresholds = [profile.pick_score, *(step / 100 for step in range(100) if step / 100 > profile.pick_score)]
    trials = []
    for confidence, threshold in product(confidences, thresholds):
        picked = (scores >= threshold) & (agreeing >= confidence)
        trials.append((confidence, threshold, int((picked & ripe).sum()), int((picked & ~ripe).sum())))
    reaching = [trial for trial in trials if trial[2] >= max(wanted_precision * sum(trial[2:]), 1)]
    confidence, threshold, right, wrong = max(reaching, key=lambda trial: trial[2], default=trials[0])
    return profile.model_copy(update={"stage_confidence": confidence, "pick_score": threshold}), right, wrong


def _grading_shortfalls(held_out: list[Opinion], profile: CropProfile) -> list[str]:
    if not profile.pick_stages:
        return [f"the profile '{profile.name}' grades by size alone, so it has no stages to validate"]
    fruit = [opinion for opinion in held_out if opinion.graded_as]
    ripe = sum(_is_ripe(opinion, profile) for opinion in fruit)
    right = sum(opinion.is_right for opinion in fruit)
    checks = {
        f"the test split has {len(fruit)} graded fruit, and {LEAST_FRUIT} are needed": len(fruit)
        >= LEAST_FRUIT,
        f"{ripe} of them are ripe, and {LEAST_OF_EACH_KIND} each of ripe and others are needed": (
            min(ripe, len(fruit) - ripe) >= LEAST_OF_EACH_KIND
        ),
        f"{right} of {len(fruit)} get the right stage, and {LEAST_RIGHT:.0%} must": (
            right >= LEAST_RIGHT * len(fruit)
        ),
    }
    return [text for text, passed in checks.items() if not passed]
