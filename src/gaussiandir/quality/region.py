"""Where a report measures, and how far a registration disagrees there with others of the same two images."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import slabs
from gaussiandir.quality.scans import FoundScan, marks
from gaussiandir.results.result import Result

PointValues = Callable[[np.ndarray], np.ndarray]
_MOST_PROBES = 300_000
_MOST_PLACES = 5


@dataclass(frozen=True)
class Region:
    """The fixed anatomy that has a motion, and a counterpart in the moving image.

    `within` marks it in the fixed image, and `target` where it has to land. None is the whole image.
    """

    result: Result
    name: str
    within: Volume | None = None
    target: Volume | None = None

    @classmethod
    def of(cls, result: Result, scans: Mapping[str, FoundScan | None], mask: Volume | None) -> "Region":
        """A photograph shows nothing outside its field of view."""
        fixed, moving = (scan.shown if scan else None for scan in scans.values())
        choices = [cls(result, "the fixed mask", mask)] * bool(mask)
        choices += [cls(result, "the fixed anatomy", fixed, moving if result.medium.in_pixels else None)] * bool(fixed)
        return next((choice for choice in choices if len(choice.points)), cls(result, "the whole fixed image"))

    @property
    def grid(self) -> Grid:
        return self.result.mapping.start.grid

    @cached_property
    def lattice(self) -> Grid:
        """Every so many voxels, about as far apart along each axis."""
        grid, step = self.grid, np.ones(3, int)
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
        moved = self.result.mapping.map_where_defined(points)
        inside = self.grid.contains(points) & self.result.mapping.end.grid.contains(moved)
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


@dataclass(frozen=True)
class Comparison:
    """A result beside repeats of it with other seeds, and a registration of its own in the other direction."""

    fixed_to_moving: PointValues
    reseeded: Sequence[PointValues] = ()
    moving_to_fixed: PointValues | None = None

    def __len__(self) -> int:
        return len(self.reseeded) + (self.moving_to_fixed is not None)

    def round_trip(self, points: np.ndarray) -> np.ndarray:
        """How far from its start each fixed point ends, after the result and then the swapped registration."""
        assert self.moving_to_fixed is not None
        return np.linalg.norm(self.moving_to_fixed(self.fixed_to_moving(points)) - points, axis=1)

    def disagreement(self, points: np.ndarray) -> np.ndarray:
        """The root mean square of the round trip's miss, and of the distance to where each repeat puts a point."""
        moved = self.fixed_to_moving(points)
        distances = [np.linalg.norm(other(points) - moved, axis=1) for other in self.reseeded]
        if self.moving_to_fixed is not None:
            distances.append(self.round_trip(points))
        return np.sqrt(np.mean(np.square(distances), axis=0))


def distance_summary(distances: np.ndarray, tolerance: float | None) -> dict[str, Any]:
    return {
        "mean": float(distances.mean()),
        "median": float(np.median(distances)),
        "p95": float(np.percentile(distances, 95)),
        "max": float(distances.max()),
        "percent_beyond": None if tolerance is None else float(100 * np.mean(distances > tolerance)),
    }


def worst_places(distances: Volume, limit: float) -> list[dict[str, Any]]:
    """The largest patches beyond `limit`: each one's share of the voxels that are numbers, and its peak."""
    known, values = np.isfinite(distances.array), np.nan_to_num(distances.array)
    patches = ndimage.label(values > limit, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(patches.ravel())[1:]
    places = []
    for number in np.argsort(-sizes, kind="stable")[:_MOST_PLACES]:
        peak = np.unravel_index(np.argmax(values * (patches == number + 1)), values.shape)
        point = distances.grid.index_to_world(peak)[: distances.grid.dimension]
        share = float(100 * sizes[number] / known.sum())
        places.append({"point": point.tolist(), "peak": float(values[peak]), "percent": share})
    return places
