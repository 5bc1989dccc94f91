"""The kernel that lights each pixel: textures, bumps, shadows, gloss, and light through leaves."""

from math import exp, floor, log2
from typing import Any

from gourd_perception.arrays import Array
from gourd_perception.compiled import inlined, kernel
from gourd_perception.vectors import Vector, cross, dot, normalised, plus, row_of, scaled, times

LEVELS = 6  # of a texture, each half the size of the one before
SLOPE_STEPS = 40
THROUGH_A_LEAF = (1.5, 1.45, 0.4)
UNDER_A_LEAF = (0.8, 1.0, 0.5)


@inlined
def _clamped(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inlined
def _interpolated(array: Array, corners: tuple[int, int, int], shares: Vector) -> Vector:
    two = plus(scaled(row_of(array, corners[0]), shares[0]), row_of(array, corners[1]), shares[1])
    return plus(two, row_of(array, corners[2]), shares[2])


@inlined
def _sample(scene: Any, texture: int, u: float, v: float, uv_per_pixel: float) -> tuple[Vector, float, float]:
    """Colour and slopes, from the level whose texels are a little smaller than a pixel."""
    texels, levels = scene.texels, scene.levels
    texels_per_pixel = uv_per_pixel * levels[texture, 0, 1] * levels[texture, 0, 2]
    level = min(int(0.5 * log2(max(texels_per_pixel, 1.0))), LEVELS - 1)
    start, rows, columns = levels[texture, level, 0], levels[texture, level, 1], levels[texture, level, 2]
    y = min(max(abs(u - 2 * floor(u / 2 + 0.5)) * rows - 0.5, 0.0), rows - 1.001)
    x = min(max(abs(v - 2 * floor(v / 2 + 0.5)) * columns - 0.5, 0.0), columns - 1.001)
    start, down, right = start + int(y) * columns + int(x), y - int(y), x - int(x)
    root, slope_u, slope_v = (0.0, 0.0, 0.0), -128.0, -128.0
    for tap in range(4):
        texel = start + (tap >> 1) * columns + (tap & 1)
        weight = (down if tap >> 1 else 1 - down) * (right if tap & 1 else 1 - right)
        root = plus(root, row_of(texels, texel), weight / 255)
        slope_u, slope_v = slope_u + weight * texels[texel, 3], slope_v + weight * texels[texel, 4]
    return times(root, root), slope_u / SLOPE_STEPS, slope_v / SLOPE_STEPS


@inlined
def _unshadowed(lights: Any, light: int, point: Vector, facing: Vector) -> float:
    """The share of a light that arrives, from the four nearest texels of its shadow map."""
    start, side, texel_m = lights.maps[light, 0], lights.maps[light, 1], lights.texel_m[light]
    if side == 0:
        return 1.0
    rows, heights = lights.rows, lights.heights
    point = plus(point, facing, texel_m)  # off the surface, or it would shade itself
    x = dot(row_of(rows, 4 * light), point) + rows[4 * light, 3]
    y = dot(row_of(rows, 4 * light + 1), point) + rows[4 * light + 1, 3]
    height = dot(row_of(rows, 4 * light + 2), point) + rows[4 * light + 2, 3]
    if not (0 <= x < side - 1 and 0 <= y < side - 1):
        return 0.6
    start, down, right = start + int(y) * side + int(x), y - int(y), x - int(x)
    lit = 0.0
    for tap in range(4):
        above_m = heights[start + (tap >> 1) * side + (tap & 1)] - height
        weight = (down if tap >> 1 else 1 - down) * (right if tap & 1 else 1 - right)
        lit += weight * _clamped(1.5 - above_m / (2 * texel_m))
    return lit


@inlined
def _lit(lights: Any, material: Any, albedo: Vector, point: Vector, normal: Vector, smooth: Vector) -> Vector:
    """`normal` has the bumps, and `smooth` has not. Both face the camera's side of the surface."""
    to_eye = normalised(plus(row_of(lights.eye, 0), point, -1.0))
    grazing = 1 - _clamped(dot(normal, to_eye))
    ambient = row_of(lights.ambient, 0)
    diffuse, behind = scaled(ambient, 0.8 + 0.3 * normal[2]), scaled(ambient, 0.3)
    mirrored = scaled(ambient, 0.6 + 3 * grazing * grazing * grazing)
    for light in range(len(lights.directions)):
        direction = row_of(lights.directions, light)
        side = dot(smooth, direction)
        if side < -0.25 and material.translucency == 0:
            continue
        lit = _unshadowed(lights, light, point, smooth if side > 0 else scaled(smooth, -1.0))
        arriving = plus((lit, lit, lit), UNDER_A_LEAF, (1 - lit) * lights.leak[light])
        arriving = times(arriving, row_of(lights.colors, light))
        cosine = _clamped(0.9 * dot(normal, direction) + 0.1) * _clamped(1 + 4 * side)
        diffuse, behind = plus(diffuse, arriving, cosine), plus(behind, arriving, _clamped(0.1 - side))
        if cosine > 0:
            halfway = normalised(plus(direction, to_eye, 1.0))
            sharpness = material.shininess * (1.0 if light == 0 else 0.5)  # the sky is wider than the sun
            falloff = sharpness * (dot(normal, halfway) - 1)
            if falloff > -6:
                slant = 1 - _clamped(dot(halfway, to_eye))
                peak = (1 + sharpness / 8) * (1 + 8 * slant * slant * slant)
                mirrored = plus(mirrored, arriving, cosine * peak * exp(falloff))
    diffuse = plus(diffuse, times(behind, THROUGH_A_LEAF), material.translucency)
    return plus(times(albedo, diffuse), mirrored, material.gloss)


@inlined
def _radiance(scene: Any, lights: Any, screen: Array, triangle: int, x: float, y: float) -> Vector:
    corners = scene.triangles[triangle, 0], scene.triangles[triangle, 1], scene.triangles[triangle, 2]
    a, b, c = row_of(screen, corners[0]), row_of(screen, corners[1]), row_of(screen, corners[2])
    area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    share_b = _clamped(((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area)
    share_c = _clamped(((y - a[1]) * (b[0] - a[0]) - (x - a[0]) * (b[1] - a[1])) / area)
    shares = (1 - share_b - share_c) * a[2], share_b * b[2], share_c * c[2]
    shares = scaled(shares, 1 / (shares[0] + shares[1] + shares[2]))

    material = scene.materials[scene.owners[triangle]]
    u, v, uv_area = _interpolated(scene.uv, corners, shares)
    color, slope_u, slope_v = _sample(scene, material.texture, u, v, uv_area / abs(area))
    albedo = times(color, (material.red, material.green, material.blue))
    if material.overlay_share > 0:
        along, across = material.overlay_cos * (u - 0.5), material.overlay_sin * (v - 0.5)
        turned = material.overlay_cos * (v - 0.5) - material.overlay_sin * (u - 0.5)
        zoom = material.overlay_cos**2 + material.overlay_sin**2
        place = material.overlay_u + along + across, material.overlay_v + turned
        color = _sample(scene, material.overlay, place[0], place[1], zoom * uv_area / abs(area))[0]
        gain = times(color, row_of(scene.gains, material.overlay))
        rest = 1 - material.overlay_share
        albedo = times(albedo, plus((rest, rest, rest), gain, material.overlay_share))
    if material.glow > 0:
        return scaled(albedo, material.glow)

    smooth = normalised(_interpolated(scene.normals, corners, shares))
    along_u = _interpolated(scene.tangents, corners, shares)
    normal = plus(smooth, along_u, -material.bump * slope_u)
    normal = normalised(plus(normal, cross(smooth, along_u), -material.bump * slope_v))
    front = 1.0 if area < 0 else -1.0
    point = _interpolated(scene.points, corners, shares)
    return _lit(lights, material, albedo, point, scaled(normal, front), scaled(smooth, front))


@kernel
def shade(
    first: int,
    stride: int,
    scene: Any,
    lights: Any,
    screen: Array,
    centres: Array,
    corners: Array,
    out: Array,
) -> None:
    """`centres` and `corners` hold the triangle at each pixel's centre and corners, or -1 for the sky.

    A corner is shaded only where it shows another surface than the centre, which smooths edges cheaply.
    """
    height, width = centres.shape
    owners = scene.owners
    for index in range(first, height * width, stride):
        y, x = index // width, index % width
        total = central = color = (0.0, 0.0, 0.0)
        central_owner = owner = -2
        for tap in range(5):
            down, right = (tap - 1) >> 1, (tap >> 1) & 1
            triangle = corners[y + down, x + right] if tap else centres[y, x]
            shown = owners[triangle] if triangle >= 0 else -1
            if shown != central_owner and shown != owner:
                owner, color = shown, row_of(lights.ambient, 1)
                if triangle >= 0:
                    place = (x + right - 0.5, y + down - 0.5) if tap else (float(x), float(y))
                    color = _radiance(scene, lights, screen, triangle, place[0], place[1])
            if tap == 0:
                central_owner, central = owner, color
            total = plus(total, central if shown == central_owner else color, 0.15 if tap else 0.4)
        for channel in range(3):
            out[y, x, channel] = total[channel]
