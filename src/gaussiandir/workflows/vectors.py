"""Warping vectors, which turn with the tissue."""

from dataclasses import replace

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.geometry.transform import Transform, slabs

_REACH = 0.25  # of a voxel, to either side, for the transform's slope
_MOST_ROUNDS, _SETTLED = 20, 1e-3  # The error after a round is about the square of its change.


def warped_vectors(volume: Volume, onto: Grid, transform: Transform, fill: float) -> Volume:
    """Each vector keeps its length, and comes out in LPS. `transform` takes the points of `onto` to the volume's."""
    size, to_lps = onto.dimension, volume.content.to_lps
    frame = (np.eye(3) if to_lps is None else to_lps)[:size, :size]
    parts = np.ascontiguousarray(np.moveaxis(volume.array, -1, 0), np.float32)
    warped = np.empty((*onto.shape, size), volume.array.dtype)
    for where, piece, _ in slabs(onto):
        indices = transform.map_grid(piece, volume.grid)
        vectors = np.tensordot(frame, [values_at(part, indices, np.nan) for part in parts], 1)
        turned = np.einsum("ji...,j...->...i", _rotations(_slopes(transform, piece))[:size, :size], vectors)
        turned[~np.isfinite(turned).all(axis=-1)] = fill
        if warped.dtype.kind != "f":
            turned = np.clip(np.rint(turned), np.iinfo(warped.dtype).min, np.iinfo(warped.dtype).max)
        warped[where] = turned
    return Volume(warped, onto, replace(volume.content, to_lps=None))


def _slopes(transform: Transform, grid: Grid) -> np.ndarray:
    """The transform's Jacobian matrix at each voxel, shaped (3, 3, *grid.shape)."""
    along_axes = np.empty((3, 3, *grid.shape), np.float32)
    for axis, step in enumerate(_REACH * np.eye(3)):
        if axis == 0 and grid.dimension == 2:
            along_axes[axis] = grid.axes[:, axis, None, None, None]
        else:
            ahead, behind = (transform.map_grid(grid.lattice(start, 1, grid.shape)) for start in (step, -step))
            along_axes[axis] = np.moveaxis(ahead - behind, -1, 0) / (2 * _REACH)
    return np.einsum("ai...,aj->ij...", along_axes, np.linalg.inv(grid.axes).astype(np.float32))


def _rotations(matrices: np.ndarray) -> np.ndarray:
    """The turn in each matrix's polar decomposition, by Newton's method: the mean with its inverse transpose."""
    with np.errstate(all="ignore"):  # Where the tissue collapses there is no turn, and the vector gets the fill.
        for _ in range(_MOST_ROUNDS):
            cofactors = np.stack([np.cross(matrices[row - 2], matrices[row - 1], axis=0) for row in range(3)])
            determinants = (matrices[0] * cofactors[0]).sum(axis=0)
            scale = np.cbrt(np.abs(determinants))
            before, matrices = matrices, (matrices / scale + cofactors * (scale / determinants)) / 2
            if not (np.abs(matrices - before) > _SETTLED).any():
                break
    return matrices
