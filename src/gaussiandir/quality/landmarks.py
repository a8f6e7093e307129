"""How far a registration puts landmarks from where they belong."""

from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid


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
