"""A deformable mapping between two images' worlds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gaussiandir.geometry.displace import displace_rows, undisplace_rows
from gaussiandir.geometry.grid import Grid, Volume

_SLAB_VOXELS = 1 << 19


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def slabs(grid: Grid, overlap: int = 0) -> Iterator[tuple[slice, Grid, slice]]:
    """A grid in pieces that bound memory: each one's slices, its grid with `overlap` more, and their place in that."""
    count, rows, columns = grid.shape
    thickness = max(_SLAB_VOXELS // (rows * columns), 1 + 7 * overlap)
    for start in range(0, count, thickness):
        stop = min(start + thickness, count)
        first, last = max(start - overlap, 0), min(stop + overlap, count)
        piece = grid.lattice((first, 0, 0), 1, (last - first, rows, columns))
        yield slice(start, stop), piece, slice(start - first, stop - first)


@dataclass(frozen=True, eq=False)
class Transform:
    """Takes a fixed point x to the moving point affine(x + u(x)).

    `field` holds u as float32 in units of its own nodes, along its array axes. It is linear between nodes and zero
    beyond them. With `backward` set, the same numbers take moving points to fixed ones, by solving for x.
    """

    affine: np.ndarray
    field: Volume
    backward: bool = False

    @classmethod
    def linear(cls, affine: np.ndarray, grid: Grid) -> Self:
        return cls(affine, Volume(np.zeros((1, 1, 1, 3), np.float32), grid.lattice((0, 0, 0), 1, (1, 1, 1))))

    @property
    def is_linear(self) -> bool:
        return self.field.grid.shape == (1, 1, 1)

    def inverse(self) -> "Transform":
        return Transform(self.affine, self.field, not self.backward)

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """World points, shaped (n, 3), to world points."""
        return self._map_rows(points, np.zeros(3), 1, np.eye(4))[:, 0]

    def map_grid(self, grid: Grid, into: Grid | None = None) -> np.ndarray:
        """Where each voxel centre goes, as world points or as indices of the grid `into`."""
        slices, rows, columns = grid.shape
        starts = grid.lattice((0, 0, 0), 1, (slices, rows, 1)).points().reshape(-1, 3)
        then = np.eye(4) if into is None else np.linalg.inv(into.matrix)
        return self._map_rows(starts, grid.axes[:, 2], columns, then).reshape(*grid.shape, 3)

    def displacements(self, grid: Grid) -> Volume:
        """Each voxel's whole motion, as float32 LPS vectors."""
        vectors = np.empty((*grid.shape, 3), np.float32)
        for where, piece, _ in slabs(grid):
            vectors[where] = self.map_grid(piece) - piece.points()
        return Volume(vectors, grid)

    def largest_motion(self, grid: Grid) -> float:
        """The longest displacement within the grid, looked for about as finely as the field can vary."""
        if self.is_linear:
            return float(np.linalg.norm(self.map_points(grid.corners) - grid.corners, axis=1).max())
        step = np.maximum(np.ceil(self.field.grid.spacing.min() / grid.spacing - 0.01).astype(int), 1)
        vectors = self.displacements(grid.lattice((0, 0, 0), step, (np.array(grid.shape) - 1) // step + 1)).array
        return float(np.sqrt(np.einsum("...i,...i", vectors, vectors).max()))

    @cached_property
    def _nodes_to_worlds(self) -> tuple[np.ndarray, np.ndarray]:
        """From the field's node indices to the world that points come from, and to the one they go to."""
        fixed, moving = self.field.grid.matrix, self.affine @ self.field.grid.matrix
        return (moving, fixed) if self.backward else (fixed, moving)

    def _map_rows(self, starts: np.ndarray, step: np.ndarray, count: int, then: np.ndarray) -> np.ndarray:
        to_nodes = np.linalg.inv(self._nodes_to_worlds[0])
        out = np.empty((len(starts), count, 3))
        carry = undisplace_rows if self.backward else displace_rows
        carry(self.field.array, apply(to_nodes, starts), to_nodes[:3, :3] @ step, then @ self._nodes_to_worlds[1], out)
        return out
