"""Kernels that carry points through a displacement field, either way. Positions and vectors are in node units."""

import numpy as np

from gaussiandir.compiled.kernels import inlined, kernel, prange
from gaussiandir.compiled.vectors import Vector, apply_matrix, between, determinant, dot, minus, plus, times, vector_at

_TOLERANCE = 1e-4
_ZERO = (0.0, 0.0, 0.0)


@inlined
def locate(position: float, size: int) -> tuple[int, int, float]:
    """The nodes on either side of a position, held within the axis, and the fraction between them."""
    clamped = min(max(position, 0.0), size - 1.0)
    before = min(int(clamped), max(size - 2, 0))
    return before, min(before + 1, size - 1), clamped - before


@inlined
def _moved(field: np.ndarray, point: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Where a point goes, and the three columns of the Jacobian there. Beyond the field nothing moves, as in ITK."""
    slices, rows, columns, _ = field.shape
    if not (-0.5 <= point[0] < slices - 0.5 and -0.5 <= point[1] < rows - 0.5 and -0.5 <= point[2] < columns - 0.5):
        return point, (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    k0, k1, along_k = locate(point[0], slices)
    j0, j1, along_j = locate(point[1], rows)
    i0, i1, along_i = locate(point[2], columns)
    v00, v01 = vector_at(field, k0, j0, i0), vector_at(field, k0, j1, i0)
    v10, v11 = vector_at(field, k1, j0, i0), vector_at(field, k1, j1, i0)
    d00, d01 = minus(vector_at(field, k0, j0, i1), v00), minus(vector_at(field, k0, j1, i1), v01)
    d10, d11 = minus(vector_at(field, k1, j0, i1), v10), minus(vector_at(field, k1, j1, i1), v11)
    v00, v01, v10, v11 = (
        plus(v00, along_i, d00),
        plus(v01, along_i, d01),
        plus(v10, along_i, d10),
        plus(v11, along_i, d11),
    )
    v0, v1 = between(v00, v01, along_j), between(v10, v11, along_j)
    by_k = minus(v1, v0)
    by_j = between(minus(v01, v00), minus(v11, v10), along_k)
    by_i = between(between(d00, d01, along_j), between(d10, d11, along_j), along_k)
    return (
        plus(point, 1.0, plus(v0, along_k, by_k)),
        (by_k[0] + 1, by_k[1], by_k[2]),
        (by_j[0], by_j[1] + 1, by_j[2]),
        (by_i[0], by_i[1], by_i[2] + 1),
    )


@inlined
def displaced(field: np.ndarray, point: Vector) -> Vector:
    return _moved(field, point)[0]


@inlined
def _newton(field: np.ndarray, target: Vector, point: Vector, longest: float, rounds: int) -> tuple[Vector, bool]:
    """Newton's method, in steps of limited length. Short ones follow the straight path to the target round any bend."""
    for _ in range(rounds):
        moved, a, b, c = _moved(field, point)
        miss = minus(target, moved)
        if dot(miss, miss) < _TOLERANCE**2:
            return point, True
        step = determinant(miss, b, c), determinant(a, miss, c), determinant(a, b, miss)
        step = times(step, 1 / max(determinant(a, b, c), 1e-3))
        point = plus(point, min(1.0, longest / max(np.sqrt(dot(step, step)), 1e-12)), step)
    return point, False


@kernel
def displace_rows(field: np.ndarray, starts: np.ndarray, step: np.ndarray, then: np.ndarray, out: np.ndarray) -> None:
    """out[row, n] = then(x + field(x)), for x = starts[row] + n × step"""
    for row in prange(len(starts)):
        for n in range(out.shape[1]):
            point = plus((starts[row, 0], starts[row, 1], starts[row, 2]), n, (step[0], step[1], step[2]))
            out[row, n, 0], out[row, n, 1], out[row, n, 2] = apply_matrix(then, displaced(field, point))


@kernel
def undisplace_rows(field: np.ndarray, starts: np.ndarray, step: np.ndarray, then: np.ndarray, out: np.ndarray) -> None:
    """out[row, n] = then(x), where x + field(x) = starts[row] + n × step; NaN if no such x is found"""
    for row in prange(len(starts)):
        back = _ZERO
        for n in range(out.shape[1]):
            target = plus((starts[row, 0], starts[row, 1], starts[row, 2]), n, (step[0], step[1], step[2]))
            point, found, longest, rounds = plus(target, 1.0, back), False, 8.0, 8
            while not found and rounds < 10_000:
                point, found = _newton(field, target, point, longest, rounds)
                longest, rounds = longest / 6, rounds * 4
            back = minus(point, target)
            out[row, n, 0], out[row, n, 1], out[row, n, 2] = apply_matrix(
                then, point if found else times(point, np.nan)
            )
