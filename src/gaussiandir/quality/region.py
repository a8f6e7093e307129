"""Where a report measures: the fixed anatomy that has a motion, and a counterpart in the moving image."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import slabs
from gaussiandir.quality.scans import Scan, marks
from gaussiandir.results.result import Geometry, Result, geometry_of, mapping_of, undefined_at

PointValues = Callable[[np.ndarray], np.ndarray]
_MOST_PROBES = 300_000


@dataclass(frozen=True)
class DefinedMapping:
    """Fixed points to moving points. NaN stays NaN, and a point without a defined motion becomes NaN."""

    result: Result

    def map_points(self, points: np.ndarray) -> np.ndarray:
        known, moved = np.isfinite(points).all(axis=1), np.full(points.shape, np.nan)
        known[known] = ~undefined_at(self.result, points[known])
        if known.any():
            moved[known] = mapping_of(self.result, "fixed")[0].map_points(points[known])
        return moved


@dataclass(frozen=True)
class Region:
    """`within` marks it in the fixed image, and `target` where it has to land. None is the whole image."""

    result: Result
    name: str
    within: Volume | None = None
    target: Volume | None = None

    @classmethod
    def of(cls, result: Result, scans: Mapping[str, Scan | None], mask: Volume | None, is_flat: bool) -> "Region":
        """A photograph, which `is_flat`, shows nothing outside its field of view."""
        fixed, moving = (scan.shown if scan else None for scan in scans.values())
        choices = [cls(result, "the fixed mask", mask)] * bool(mask)
        choices += [cls(result, "the fixed anatomy", fixed, moving if is_flat else None)] * bool(fixed)
        return next((choice for choice in choices if len(choice.points)), cls(result, "the whole fixed image"))

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.result)

    @cached_property
    def lattice(self) -> Grid:
        """Every so many voxels, about as far apart along each axis."""
        grid = self.geometry.fixed
        step = np.ones(3, int)
        while math.prod(shape := ((np.array(grid.shape) - 1) // step + 1).tolist()) > _MOST_PROBES:
            step[np.argmin(np.where(np.array(shape) > 1, step * grid.spacing, np.inf))] += 1
        return grid.lattice((0, 0, 0), step, shape)

    @cached_property
    def _on_lattice(self) -> np.ndarray:
        return self.contains(self.lattice.points().reshape(-1, 3)).reshape(self.lattice.shape)

    @cached_property
    def points(self) -> np.ndarray:
        return self.lattice.index_to_world(np.argwhere(self._on_lattice))

    def contains(self, points: np.ndarray) -> np.ndarray:
        moved = DefinedMapping(self.result).map_points(points)
        inside = self.geometry.fixed.contains(points) & self.geometry.moving.contains(moved)
        for mask, places in ((self.within, points), (self.target, moved)):
            inside &= marks(mask, places) if mask else True
        return inside

    def as_volume(self, values: np.ndarray) -> Volume:
        """A value for each of `points`, with NaN around them."""
        array = np.full(self.lattice.shape, np.nan)
        array[self._on_lattice] = values
        return Volume(array, self.lattice)

    def measured(self, measure: PointValues, points: np.ndarray) -> np.ndarray:
        """NaN for the points outside."""
        values, inside = np.full(len(points), np.nan), self.contains(points)
        values[inside] = measure(points[inside])
        return values


def on_every_voxel(measure: PointValues, grid: Grid, least_unknown: float, reach: Callable[[float], None]) -> Volume:
    """Where nothing is known, the largest value or `least_unknown`: ITK would read a NaN back as 0."""
    array = np.empty(grid.shape, np.float32)
    for where, piece, _ in slabs(grid):
        array[where] = measure(piece.points().reshape(-1, 3)).reshape(piece.shape)
        reach(where.stop / grid.shape[0])
    return Volume(np.nan_to_num(array, copy=False, nan=max(float(np.nanmax(array)), least_unknown)), grid)
