"""Two lists of points that pair up by row, and how far a registration puts them from where they belong."""

import os
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.points.point_files import PointList, read_points

PointSource = str | os.PathLike[str] | np.ndarray


def landmark_error(predicted: np.ndarray, true: np.ndarray) -> dict[str, Any]:
    """The distances between paired points and their summary, ready for JSON. `std` is the population's.

    >>> landmark_error(np.array([[3.0, 4.0], [1.0, 0.0]]), np.zeros((2, 2)))["mean"]
    3.0
    """
    predicted, true = paired(predicted, true)
    distances = np.linalg.norm(predicted - true, axis=1)
    return {
        "mean": float(distances.mean()),
        "std": float(distances.std()),
        "median": float(np.median(distances)),
        "p95": float(np.percentile(distances, 95)),
        "max": float(distances.max()),
        "count": len(distances),
        "per_point": distances.tolist(),
    }


def snap_to_voxels(fixed_points: np.ndarray, predicted: np.ndarray, grid: Grid) -> np.ndarray:
    """`predicted`, with each displacement rounded to whole voxels of `grid`, as in published DIR-Lab figures."""
    fixed_points, predicted = paired(fixed_points, predicted)
    coordinates = fixed_points.shape[1]
    if coordinates < grid.dimension:
        raise InputError("The points are 2D but the image is 3D. Give each point its x, y and z.")
    steps = np.round((predicted - fixed_points) @ np.linalg.inv(grid.axes).T[:coordinates])
    return fixed_points + steps @ grid.axes[:coordinates].T


def paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second = _checked(first), _checked(second)
    if len(first) != len(second):
        raise InputError(
            f"The point lists have different lengths, {len(first)} and {len(second)}. "
            "List the same landmarks, in the same order, in both."
        )
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"One point list is {first.shape[1]}D and the other {second.shape[1]}D. "
            "Give both the same number of coordinates as the images have."
        )
    return first, second


def _checked(points: np.ndarray) -> np.ndarray:
    points = np.asarray(points, float)
    if points.size == 0:
        raise InputError("A point list is empty. Give at least one pair of landmarks.")
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"A point list is shaped {points.shape}. Give one row of 2 or 3 coordinates for each point.")
    unusable = np.flatnonzero(~np.isfinite(points).all(axis=1))
    if len(unusable):
        raise InputError(
            f"Point {unusable[0] + 1} has a coordinate that is not a finite number. "
            "Correct it, or remove that landmark from both lists."
        )
    return points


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
