"""Three numbers, or three `Lanes`, as a vector inside kernels."""

from typing import Any

import numpy as np

from gaussiandir.compiled.kernels import inlined

Vector = tuple[Any, Any, Any]


@inlined
def plus(a: Vector, scale: Any, b: Vector) -> Vector:
    """a + scale × b"""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def between(a: Vector, b: Vector, fraction: float) -> Vector:
    return plus(a, fraction, minus(b, a))


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def determinant(a: Vector, b: Vector, c: Vector) -> Any:
    return dot(a, cross(b, c))


@inlined
def times(a: Vector, scale: Any) -> Vector:
    return a[0] * scale, a[1] * scale, a[2] * scale


@inlined
def apply_matrix(matrix: np.ndarray, point: Vector) -> Vector:
    return (
        dot(point, (matrix[0, 0], matrix[0, 1], matrix[0, 2])) + matrix[0, 3],
        dot(point, (matrix[1, 0], matrix[1, 1], matrix[1, 2])) + matrix[1, 3],
        dot(point, (matrix[2, 0], matrix[2, 1], matrix[2, 2])) + matrix[2, 3],
    )


@inlined
def vector_at(field: np.ndarray, k: int, j: int, i: int) -> Vector:
    return np.float64(field[k, j, i, 0]), np.float64(field[k, j, i, 1]), np.float64(field[k, j, i, 2])
