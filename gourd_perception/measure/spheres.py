"""A fruit as the chain of the largest spheres that fit its silhouette.

This ties the skin to the axis at any tilt, where stepping back by one radius would be too little.
Positions along and across the fruit are angles seen from the camera.
"""

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.compiled import compiled, inlined


@compiled
def inscribed_spheres(angles: Array, half_angles: Array) -> Array:
    """The squared angular radius of the sphere at each station, or 0 beyond the chain's ends."""
    count = len(angles)
    sizes = np.zeros(count)
    for sphere in range(count):
        size, station = np.inf, sphere
        while station > 0 and (angles[sphere] - angles[station - 1]) < half_angles[sphere]:
            station -= 1
        while station < count and angles[station] - angles[sphere] <= half_angles[sphere]:
            size = min(size, half_angles[station] ** 2 + (angles[station] - angles[sphere]) ** 2)
            station += 1
        # The chain ends with the sphere that fills the cap: the axis beyond it may be outside the fruit.
        if size < 0.85 * min(angles[sphere], angles[-1] - angles[sphere]) ** 2:
            sizes[sphere] = size
    return sizes


@compiled
def _first_in_reach(angles: Array, sizes: Array) -> Array:
    """For each station, the first sphere that its rays could meet."""
    reach, firsts, sphere = np.sqrt(sizes.max()), np.empty(len(angles), np.int64), 0
    for station in range(len(angles)):
        while angles[sphere] + reach < angles[station]:
            sphere += 1
        firsts[station] = sphere
    return firsts


@inlined
def _first_hit(
    ranges: Array, angles: Array, sizes: Array, station: int, aside: float, start: int
) -> tuple[int, float]:
    """The sphere that a ray meets first (-1 for none), and the skin's range as a share of that sphere's."""
    first, share, nearest = -1, 1.0, 1e30
    for sphere in range(start, len(ranges)):
        inside = sizes[sphere] - (angles[station] - angles[sphere]) ** 2 - aside**2
        if inside > 0:
            if ranges[sphere] * (1 - np.sqrt(inside)) < nearest:
                first, share = sphere, 1 - np.sqrt(inside)
                nearest = ranges[sphere] * share
        elif first >= 0:
            break
    return first, share


@compiled
def skin_ranges(ranges: Array, angles: Array, sizes: Array) -> Array:
    """The range of the skin on the midline, given the range of the axis."""
    skin, starts = np.empty(len(ranges)), _first_in_reach(angles, sizes)
    for station in range(len(ranges)):
        sphere, share = _first_hit(ranges, angles, sizes, station, 0.0, starts[station])
        skin[station] = ranges[sphere if sphere >= 0 else station] * share
    return skin


@compiled
def sphere_ranges(
    samples: Array,
    expected: Array,
    ranges: Array,
    angles: Array,
    asides: Array,
    sizes: Array,
    tolerance: float,
) -> tuple[Array, Array, int]:
    """Credit each skin sample near the `expected` skin to the sphere that it lies on.

    Returns each sphere's mean range and weight, and how many stations had such a sample.
    """
    (count, across), starts = samples.shape, _first_in_reach(angles, sizes)
    centres, weights, found = np.zeros((count, 1)), np.zeros(count), 0
    for station in range(count):
        agreed = False
        for index in range(across):
            if not abs(samples[station, index] - expected[station]) < tolerance:
                continue
            agreed = True
            sphere, share = _first_hit(
                ranges, angles, sizes, station, asides[station, index], starts[station]
            )
            if sphere >= 0:
                # Depth is poor where the ray only grazes the skin.
                weight = min(3 * (1 - share) ** 2 / sizes[sphere], 1.0) / across
                centres[sphere, 0] += weight * samples[station, index] / share
                weights[sphere] += weight
        found += agreed
    for sphere in range(count):
        centres[sphere, 0] /= weights[sphere]
    return centres, weights, found
