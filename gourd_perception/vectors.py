"""Three-vectors for compiled loops. They are tuples, as arrays are slow to make or, on a GPU, barred."""

from math import sqrt

from gourd_perception.arrays import Array
from gourd_perception.compiled import inlined

Vector = tuple[float, float, float]


@inlined
def row_of(array: Array, index: int) -> Vector:
    return float(array[index, 0]), float(array[index, 1]), float(array[index, 2])


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@inlined
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def magnitude(a: Vector) -> float:
    return sqrt(dot(a, a))


@inlined
def normalised(a: Vector) -> Vector:
    return scaled(a, 1 / sqrt(dot(a, a) + 1e-20))
