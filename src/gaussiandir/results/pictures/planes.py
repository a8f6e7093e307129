"""The patient's axial, coronal and sagittal planes through a volume, whatever its own axes are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.results.pictures.sections import VIEWS, View

_MOST_PIXELS = 420
_RIGHTWARD_AND_DOWNWARD = np.diag([1.0, 1.0, -1.0])  # how x, y and z run on paper
_MARGIN = 0.04


@dataclass(frozen=True, eq=False)
class Plane:
    """One slice, whose columns run across the paper and whose rows run down it. A 2D image has no `view`."""

    grid: Grid
    view: View | None

    @cached_property
    def points(self) -> np.ndarray:
        return self.grid.points().reshape(-1, 3)

    @property
    def size(self) -> np.ndarray:
        """Width and height."""
        return (self.grid.spacing * self.grid.shape)[:0:-1]

    @property
    def directions(self) -> np.ndarray:
        """Rightward and downward, as columns."""
        return (self.grid.axes / self.grid.spacing)[:, :0:-1]

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """One value or vector for each of `points`, in rows and columns."""
        return values.reshape(*self.grid.shape[1:], *values.shape[1:])


def planes_through(point: np.ndarray, grid: Grid, anatomy: np.ndarray) -> list[Plane]:
    """Three planes that show all the points of `anatomy`. A single slice gets its own, turned to the nearest view."""
    if grid.free_axes.all():
        return [_plane(point, _RIGHTWARD_AND_DOWNWARD[[v.across, v.down]], v, grid, anatomy) for v in VIEWS]
    normal = np.cross(*grid.axes[:, np.argsort(grid.shape)[1:]].T)
    normal /= np.linalg.norm(normal)
    view = max(VIEWS, key=lambda each: abs(normal[each.normal]))
    across, down = _RIGHTWARD_AND_DOWNWARD[[view.across, view.down]]
    across = across - (across @ normal) * normal
    across /= np.linalg.norm(across)
    other = np.cross(normal, across)
    directions = np.array([across, other * np.sign(other @ down)])
    return [_plane(grid.origin, directions, view if grid.dimension == 3 else None, grid, anatomy)]


def _plane(point: np.ndarray, directions: np.ndarray, view: View | None, grid: Grid, anatomy: np.ndarray) -> Plane:
    places = (anatomy - point) @ directions.T
    finest = grid.spacing[grid.free_axes].min()
    margin = max(_MARGIN * np.ptp(places, axis=0).max(), 4 * finest)
    low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
    pixel = max(finest / 2, (high - low).max() / _MOST_PIXELS)
    columns, rows = np.ceil((high - low) / pixel).astype(int).tolist()
    axes = pixel * np.column_stack([np.cross(*directions), directions[1], directions[0]])
    return Plane(Grid((1, rows, columns), axes, point + low @ directions, grid.dimension), view)


def middle_of(points: np.ndarray) -> np.ndarray:
    """The one nearest to their mean, which itself may lie between two legs or two lobes."""
    return points[np.argmin(np.square(points - points.mean(axis=0)).sum(axis=1))]
