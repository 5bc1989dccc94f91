"""Which target to pick first."""

from gourd_perception.crop import CropProfile
from gourd_perception.fruit import FruitShape, Grasp

CLEARANCE_ENOUGH_M = 0.05


def priority(shape: FruitShape, grasp: Grasp, profile: CropProfile, claimed: bool, reachable: bool) -> float:
    """Higher comes first. Waiting costs most at the top of the length window."""
    roomy = min(grasp.clearance_m / CLEARANCE_ENOUGH_M, 1)
    ripeness = (shape.length_m - profile.length_m.min) / (profile.length_m.max - profile.length_m.min)
    return 8 * claimed + 4 * reachable + 2 * roomy + ripeness
