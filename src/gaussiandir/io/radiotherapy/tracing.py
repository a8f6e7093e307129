"""Drawing a solid's contours on the slices of another scan."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from contourpy import FillType, contour_generator
from scipy import ndimage

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.radiotherapy.contour_stack import ContourStack, plane_frame, slice_step
from gaussiandir.io.radiotherapy.polygons import filled, signed_distances, with_keyholes
from gaussiandir.io.radiotherapy.solid import subdivisions

_LEAST_PIXELS = 0.02
_ISLAND_MARGIN = 2
_LEVELS_A_SLICE = 32


@dataclass(frozen=True)
class Tracer:
    """Within a box of `grid`. `distances` gives, for a grid of one slice, values that are positive inside."""

    distances: Callable[[Grid], np.ndarray]
    grid: Grid
    start: np.ndarray
    counts: np.ndarray

    @property
    def slices(self) -> range:
        return range(self.start[0], self.start[0] + self.counts[0]) if self.counts.all() else range(0)

    def polygons(self, level: float) -> list[np.ndarray]:
        """In the plane at this slice index, as rows and columns of the grid. Holes are keyholes."""
        return self._traced(self._values(level))

    def widened(self, polygons: list[np.ndarray], spur: np.ndarray, reach: np.ndarray) -> list[np.ndarray]:
        """A slice's polygons, joined with what lies within `reach` pixels of a spur's indices, at their levels."""
        fine, corner = self._nodes
        shape, nodes = self.counts[1:] * fine, np.rint((spur[:, 1:] - corner) * fine).astype(int)
        values = np.full(shape, -1.0)
        if polygons:
            values = signed_distances([(each - corner) * fine for each in polygons], shape, np.ones(2)).clip(-1, 1)
        levels = np.round(spur[:, 0] * _LEVELS_A_SLICE) / _LEVELS_A_SLICE
        for level in np.unique(levels):
            near = np.zeros(shape, bool)
            near[tuple(nodes[levels == level].clip(0, shape - 1).T)] = True
            near = ndimage.maximum_filter(near, 2 * np.ceil(reach * fine).astype(int) + 1)
            values[near & (self._values(level) > 0)] = 1
        return self._traced(values)

    @property
    def _nodes(self) -> tuple[int, np.ndarray]:
        """How many samples a pixel has along each side, and the row and column of the first."""
        fine = subdivisions(self.counts.prod(dtype=float))
        return fine, self.start[1:] - 0.5 + 0.5 / fine

    def _values(self, level: float) -> np.ndarray:
        fine, corner = self._nodes
        plane = self.grid.lattice((level, *corner), (1, 1 / fine, 1 / fine), (1, *self.counts[1:] * fine))
        return self.distances(plane)[0]

    def _traced(self, values: np.ndarray) -> list[np.ndarray]:
        fine, corner = self._nodes
        if not (values > 0).any():
            return []
        # A mirrored border closes what reaches the scan's edge, on the edge.
        padded = -np.abs(np.pad(values, 1, "edge"))
        padded[1:-1, 1:-1] = values
        found = []
        pieces = contour_generator(z=padded, fill_type=FillType.OuterOffset).filled(0, np.inf)
        for vertices, offsets in zip(*pieces[:2], strict=True):
            rings = np.split((np.asarray(vertices)[:, ::-1] - 1) / fine + corner, np.asarray(offsets)[1:-1])
            if _area(rings[0]) >= _LEAST_PIXELS:
                outer, *holes = (ring[:-1] for ring in rings if _area(ring) >= _LEAST_PIXELS)
                found.append(with_keyholes(outer, holes))
        return found

    def keep(self, planes: dict[int, list[np.ndarray]], island: np.ndarray) -> bool:
        """Draw an island, given as indices of the grid, on its nearest slice if it has fallen between two."""
        low, high = island.min(0) - 1, island.max(0) + 1

        def is_near(polygon: np.ndarray) -> bool:
            return bool(np.all((polygon >= low[1:]) & (polygon <= high[1:]), axis=1).any())

        middle = island[np.linalg.norm(island - island.mean(0), axis=1).argmin()]
        for index in range(int(np.ceil(low[0])), int(high[0]) + 1):
            plane = planes.get(index, [])
            if any(map(is_near, plane)) or (plane and filled([each - middle[1:] for each in plane], (1, 1)).any()):
                return False
        nearest = int(np.clip(round(middle[0]), 0, self.grid.shape[0] - 1))
        # Only what lies wholly around the island, as the plane also cuts parts that are drawn already.
        found = [
            polygon
            for polygon in self.polygons(middle[0])
            if np.all((polygon >= low[1:] - _ISLAND_MARGIN) & (polygon <= high[1:] + _ISLAND_MARGIN))
        ]
        planes.setdefault(nearest, []).extend(found)
        return bool(found)

    def stack(self, planes: dict[int, list[np.ndarray]]) -> ContourStack | None:
        """Of the polygons on each slice; None if there are none."""
        drawn, step = sorted(index for index, plane in planes.items() if plane), slice_step(self.grid)
        frame = plane_frame(self.grid)
        drift = frame.world_to_index(self.grid.index_to_world([1, 0, 0]))[1:]  # Not zero under gantry tilt.
        placed = [[polygon + index * drift for polygon in planes[index]] for index in drawn]
        return ContourStack(frame, np.array(drawn) * step, placed, step, may_skip=False) if drawn else None


def _area(closed: np.ndarray) -> float:
    row, column = (closed - closed[0]).T
    return float(abs(row[:-1] @ column[1:] - row[1:] @ column[:-1]) / 2)
