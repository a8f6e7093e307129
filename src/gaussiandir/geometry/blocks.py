"""Volumes and transforms that are too large for memory, and are read one box at a time."""

import itertools
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from gaussiandir.geometry.grid import Grid, Volume

Box = tuple[slice, ...]


def box_between(start: ArrayLike, stop: ArrayLike) -> Box:
    return tuple(slice(int(a), int(b)) for a, b in zip(np.asarray(start), np.asarray(stop), strict=True))


def ends(box: Box) -> tuple[np.ndarray, np.ndarray]:
    return np.array([side.start for side in box]), np.array([side.stop for side in box])


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def boxes(shape: tuple[int, ...], size: ArrayLike) -> list[Box]:
    """Boxes of `size` that cover a shape, smaller at its far ends."""
    sides = [
        [slice(start, min(start + int(step), length)) for start in range(0, length, int(step))]
        for length, step in zip(shape, np.broadcast_to(size, len(shape)), strict=True)
    ]
    return list(itertools.product(*sides))


def grown(box: Box, margin: ArrayLike, shape: tuple[int, ...]) -> Box:
    start, stop = ends(box)
    return box_between(np.maximum(start - np.asarray(margin), 0), np.minimum(stop + np.asarray(margin), shape))


def within(box: Box, outer: Box) -> Box:
    """A box's place in an array that holds `outer`."""
    (start, stop), first = ends(box), ends(outer)[0]
    return box_between(start - first, stop - first)


def grid_of(box: Box, grid: Grid) -> Grid:
    start, stop = ends(box)
    return grid.lattice(start, 1, stop - start)


def box_around(indices: np.ndarray, shape: tuple[int, ...]) -> Box:
    """The voxels needed to interpolate at continuous indices shaped (..., 3); never none. NaN is ignored."""
    columns = [indices[..., axis] for axis in range(3)]
    low = np.nan_to_num([np.fmin.reduce(column, axis=None) for column in columns])
    high = np.nan_to_num([np.fmax.reduce(column, axis=None) for column in columns])
    last = np.array(shape) - 1
    return box_between(np.clip(np.floor(low), 0, last), np.clip(np.floor(high) + 1, 0, last) + 1)


class Voxels(Protocol):
    """Anything that gives up a box of voxels as numpy does, such as a Zarr array."""

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, box: Box, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class BlockVolume:
    """A `Volume` whose voxels may stay on disk. It can be sent to another process."""

    voxels: Voxels
    grid: Grid

    @classmethod
    def of(cls, volume: Volume) -> Self:
        return cls(volume.array, volume.grid)

    def read(self, box: Box | None = None) -> Volume:
        box = box or whole(self.grid.shape)
        return Volume(np.asarray(self.voxels[box]), grid_of(box, self.grid))

    def read_extended(self, box: Box) -> Volume:
        """A box that may reach beyond the grid, where the nearest voxel is repeated."""
        lines = [
            np.clip(np.arange(side.start, side.stop), 0, size - 1)
            for side, size in zip(box, self.grid.shape, strict=True)
        ]
        values = self.read(tuple(slice(int(line[0]), int(line[-1]) + 1) for line in lines)).array
        for axis, line in enumerate(lines):
            values = values if values.shape[axis] == len(line) else values.take(line - line[0], axis)
        return Volume(np.ascontiguousarray(values), grid_of(box, self.grid))

    def write(self, box: Box, values: np.ndarray) -> None:
        self.voxels[box] = values  # type: ignore[index]


def halved(grid: Grid) -> tuple[Grid, np.ndarray]:
    """The next level of a pyramid, and by what factor each axis shrinks. Thick slices wait for the other axes."""
    can_shrink = np.array(grid.shape) >= 16
    finest = grid.spacing[can_shrink].min(initial=np.inf)
    factors = np.where(can_shrink & (grid.spacing < 1.99 * finest), 2, 1)
    return grid.lattice((factors - 1) / 2, factors, -(-np.array(grid.shape) // factors)), factors
