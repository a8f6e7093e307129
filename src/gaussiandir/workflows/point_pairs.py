"""Two lists of points that pair up by row."""

import os

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.points import PointList, read_points
from gaussiandir.quality.landmarks import paired

PointSource = str | os.PathLike[str] | np.ndarray


def both_or_neither(fixed: object, moving: object, what: str) -> bool:
    if (fixed is None) != (moving is None):
        raise InputError(f"Only the {'moving' if fixed is None else 'fixed'} {what} were given. Give both, or neither.")
    return fixed is not None


def _read(source: PointSource, grid: Grid | None, voxel_indices: bool, pixels: bool) -> PointList:
    if isinstance(source, str | os.PathLike):
        return read_points(source, grid=grid, voxel_indices=voxel_indices, pixels=pixels)
    if voxel_indices:
        unit = "pixels" if pixels else "LPS millimetres"
        raise InputError(f"voxel_indices applies to files. Give arrays of points in {unit}.")
    try:
        points = np.atleast_2d(np.asarray(source, float))
    except (TypeError, ValueError) as error:
        raise InputError("The points are not an array of numbers. Give one row of coordinates for each.") from error
    return PointList(points, ("",) * len(points))


def read_pairs(
    fixed: PointSource,
    moving: PointSource,
    grids: tuple[Grid | None, Grid | None],
    voxel_indices: bool = False,
    pixels: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    first, second = _read(fixed, grids[0], voxel_indices, pixels), _read(moving, grids[1], voxel_indices, pixels)
    pairs = paired(first.coordinates, second.coordinates)
    if pairs[0].shape[1] != (dimension := grids[0].dimension if grids[0] else 3):
        raise InputError(
            f"The images are {dimension}D, but the points have {pairs[0].shape[1]} coordinates. "
            "Check that they belong to these images."
        )
    if list(first.names) != list(second.names) and sorted(first.names) == sorted(second.names):
        raise InputError(
            "The two point lists have the same names in different orders. Points pair up by row, so sort both alike."
        )
    return pairs
