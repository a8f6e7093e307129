"""Pulling an image onto another grid through a transform."""

import numpy as np

from gaussiandir.compiled.kernels import inlined, kernel, prange
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform, locate, slabs


@inlined
def _is_inside(shape: tuple[int, ...], k: float, j: float, i: float) -> bool:
    return -0.5 <= k < shape[0] - 0.5 and -0.5 <= j < shape[1] - 0.5 and -0.5 <= i < shape[2] - 0.5


@inlined
def _mix(a: float, b: float, fraction: float) -> float:
    return a + fraction * (b - a)


@inlined
def value_at(array: np.ndarray, k: float, j: float, i: float, fill: float) -> float:
    if not _is_inside(array.shape, k, j, i):
        return fill
    k0, k1, along_k = locate(k, array.shape[0])
    j0, j1, along_j = locate(j, array.shape[1])
    i0, i1, along_i = locate(i, array.shape[2])
    v00, v01 = _mix(array[k0, j0, i0], array[k0, j0, i1], along_i), _mix(array[k0, j1, i0], array[k0, j1, i1], along_i)
    v10, v11 = _mix(array[k1, j0, i0], array[k1, j0, i1], along_i), _mix(array[k1, j1, i0], array[k1, j1, i1], along_i)
    return _mix(_mix(v00, v01, along_j), _mix(v10, v11, along_j), along_k)


@kernel
def _interpolate(array: np.ndarray, indices: np.ndarray, fill: float, out: np.ndarray) -> None:
    for n in prange(len(indices)):
        out[n] = value_at(array, indices[n, 0], indices[n, 1], indices[n, 2], fill)


def values_at(array: np.ndarray, indices: np.ndarray, fill: float) -> np.ndarray:
    """Linear interpolation of a float32 array at continuous indices shaped (..., 3), as float32."""
    out = np.empty(indices.shape[:-1], np.float32)
    _interpolate(array, np.ascontiguousarray(indices, float).reshape(-1, 3), float(fill), out.reshape(-1))
    return out


def nearest_values(array: np.ndarray, indices: np.ndarray, fill: float) -> np.ndarray:
    inside, flat = np.ones(indices.shape[:-1], bool), np.zeros(indices.shape[:-1])
    for axis, size in enumerate(array.shape):
        whole = np.floor(indices[..., axis] + 0.5)
        inside &= (whole >= 0) & (whole < size)
        flat = flat * size + whole
    values = array.ravel()[np.where(inside, flat, 0).astype(np.intp)]
    values[~inside] = fill
    return values


def resampled(
    volume: Volume, onto: Grid, transform: Transform | None = None, *, nearest: bool = False, fill: float = 0
) -> Volume:
    """The volume on another grid, in its own data type. `transform` takes that grid's points to the volume's."""
    if volume.array.ndim == 4:
        channels = (Volume(channel, volume.grid) for channel in np.moveaxis(volume.array, -1, 0))
        return Volume(
            np.stack([resampled(c, onto, transform, nearest=nearest, fill=fill).array for c in channels], -1), onto
        )
    transform = transform or Transform.linear(np.eye(4), onto)
    source = np.ascontiguousarray(volume.array, None if nearest else np.float32)
    out = np.empty(onto.shape, volume.array.dtype)
    for where, piece, _ in slabs(onto):
        values = (nearest_values if nearest else values_at)(source, transform.map_grid(piece, volume.grid), fill)
        out[where] = values if nearest or out.dtype.kind == "f" else np.rint(values)
    return Volume(out, onto)


def points_within(mask: Volume, most: int) -> np.ndarray:
    """The world points of at most so many of a mask's voxels, spread over all of it."""
    voxels = np.flatnonzero(mask.array)
    chosen = np.unravel_index(voxels[:: len(voxels) // most + 1], mask.grid.shape)
    return mask.grid.index_to_world(np.column_stack(chosen))


def mask_on(mask: Volume, grid: Grid) -> np.ndarray:
    """A boolean mask's voxels on another grid."""
    return (
        mask.array
        if mask.grid.matches(grid)
        else resampled(Volume(mask.array.astype(np.float32), mask.grid), grid).array >= 0.5
    )
