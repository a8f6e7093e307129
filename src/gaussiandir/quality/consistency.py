"""How far a registration disagrees with others of the same two images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import ndimage

from gaussiandir.geometry.grid import Volume

_MOST_PLACES = 5


class PointMapping(Protocol):
    def map_points(self, points: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Comparison:
    """A result beside repeats of it with other seeds, and a registration of its own in the other direction."""

    fixed_to_moving: PointMapping
    reseeded: Sequence[PointMapping] = ()
    moving_to_fixed: PointMapping | None = None

    def __len__(self) -> int:
        return len(self.reseeded) + (self.moving_to_fixed is not None)

    def round_trip(self, points: np.ndarray) -> np.ndarray:
        """How far from its start each fixed point ends, after the result and then the swapped registration."""
        assert self.moving_to_fixed is not None
        return np.linalg.norm(self.moving_to_fixed.map_points(self.fixed_to_moving.map_points(points)) - points, axis=1)

    def disagreement(self, points: np.ndarray) -> np.ndarray:
        """The root mean square of the round trip's miss, and of the distance to where each repeat puts a point."""
        moved = self.fixed_to_moving.map_points(points)
        distances = [np.linalg.norm(other.map_points(points) - moved, axis=1) for other in self.reseeded]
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
