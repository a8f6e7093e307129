"""Where points of the reference phase lie in every phase."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.points.point_files import PointList, read_points
from gaussiandir.io.tables import write_spreadsheet
from gaussiandir.results.landmarks import PointSource
from gaussiandir.results.warp import carried_points


def read_starts(source: PointSource, grid: Grid) -> PointList:
    names: tuple[str, ...] = ()
    if isinstance(source, str | os.PathLike):
        given = read_points(source, grid=grid)
        source, names = given.coordinates, given.names
    unmoved = Transform.linear(np.eye(4), grid)
    points = carried_points(source, unmoved, grid).reshape(-1, grid.dimension)
    if not len(points):
        raise InputError("There are no points to follow. Give some, or leave them out.")
    return PointList(points, names or ("",) * len(points))


def trajectories(starts: PointList, reference_to_phases: Mapping[str, Transform], grid: Grid) -> np.ndarray:
    """Shaped (points, phases, coordinates)."""
    return np.stack([carried_points(starts.coordinates, each, grid) for each in reference_to_phases.values()], axis=1)


def write_trajectories(starts: PointList, statuses: Mapping[str, str], places: np.ndarray, path: Path) -> None:
    """`statuses` are by phase. A place that is NaN leaves its cells empty."""
    axes = list("xyz"[: places.shape[-1]])
    columns = ["point", "name", "phase", *axes, *(f"d{axis}" for axis in axes), "distance", "status"]
    motion = places - starts.coordinates[:, None]
    numbers = np.round(np.dstack([places, motion, np.linalg.norm(motion, axis=-1)]), 4) + 0.0  # without -0.0
    cells = np.where(np.isnan(numbers), np.array(None), numbers)
    rows = (
        dict(zip(columns, [point, name, phase, *values.tolist(), statuses[phase]], strict=True))
        for point, (name, trajectory) in enumerate(zip(starts.names, cells, strict=True), 1)
        for phase, values in zip(statuses, trajectory, strict=True)
    )
    write_spreadsheet(rows, columns, path)
