"""How a transform changes volume."""

import numpy as np

from gaussiandir.compiled.kernels import inlined, kernel, prange
from gaussiandir.compiled.vectors import Vector, determinant, minus, times, vector_at
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform, slabs


@inlined
def _slope(mapped: np.ndarray, k: int, j: int, i: int, along: tuple[int, int, int]) -> Vector:
    """A central difference, one-sided at the ends."""
    k0, j0, i0 = max(k - along[0], 0), max(j - along[1], 0), max(i - along[2], 0)
    k1, j1 = min(k + along[0], mapped.shape[0] - 1), min(j + along[1], mapped.shape[1] - 1)
    i1 = min(i + along[2], mapped.shape[2] - 1)
    span = k1 - k0 + j1 - j0 + i1 - i0
    if span == 0:
        return float(along[0]), float(along[1]), float(along[2])
    return times(minus(vector_at(mapped, k1, j1, i1), vector_at(mapped, k0, j0, i0)), 0.5 if span == 2 else 1.0)


@kernel
def _determinants(mapped: np.ndarray, out: np.ndarray) -> None:
    slices, rows, columns = out.shape
    for row in prange(slices * rows):
        k, j = np.int64(row) // rows, np.int64(row) % rows
        for i in range(columns):
            out[k, j, i] = determinant(
                _slope(mapped, k, j, i, (1, 0, 0)),
                _slope(mapped, k, j, i, (0, 1, 0)),
                _slope(mapped, k, j, i, (0, 0, 1)),
            )


def jacobian_determinants(transform: Transform, grid: Grid) -> Volume:
    """At each voxel, the volume that it is mapped to over its own, by finite differences. Zero or less is a fold."""
    determinants = np.empty(grid.shape, np.float32)
    for where, piece, own in slabs(grid, overlap=1):
        out = np.empty(piece.shape, np.float32)
        _determinants(transform.map_grid(piece, piece), out)
        determinants[where] = out[own]
    return Volume(determinants, grid)


def jacobian_summary(determinants: Volume) -> dict[str, float]:
    values = determinants.array
    folded = values.size - np.count_nonzero(values > 0)
    return {
        "min": float(np.nanmin(values)),
        "max": float(np.nanmax(values)),
        "folded_percent": 100 * folded / values.size,
    }
