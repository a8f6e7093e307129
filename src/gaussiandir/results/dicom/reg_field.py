"""Another system's vector grid as a transform, and where that grid says nothing."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.jacobian import jacobian_determinants
from gaussiandir.geometry.transform import Transform, apply, slabs

_MOST_PADDED_NODES = 2**25


@dataclass(frozen=True, eq=False)
class Domain:
    """The fixed points at which a registration is defined. `gaps` is True at its undefined nodes."""

    gaps: Volume | None

    def excludes(self, points: np.ndarray) -> np.ndarray:
        """True for each point beyond the grid, or that an undefined vector has a part in."""
        if self.gaps is None:
            return np.zeros(points.shape[:-1], bool)
        excluded = ~self.gaps.grid.contains(points)
        if self.gaps.array.any():
            indices = self.gaps.grid.world_to_index(points[~excluded]).T
            shares = ndimage.map_coordinates(self.gaps.array, indices, np.float32, order=1, mode="nearest")
            excluded[~excluded] = shares > 1e-3
        return excluded

    def excluded_voxels(self, grid: Grid, to_fixed: Transform | None = None) -> np.ndarray:
        excluded = np.zeros(grid.shape, bool)
        if self.gaps is None:
            return excluded
        if to_fixed is None and not self.gaps.array.any() and self.gaps.grid.contains(grid.corners).all():
            return excluded
        for where, piece, _ in slabs(grid):
            excluded[where] = self.excludes(to_fixed.map_grid(piece) if to_fixed else piece.points())
        return excluded


def transform_of(affine: np.ndarray, offsets: Volume | None, fixed: Grid) -> tuple[Transform, Domain]:
    """Where nothing is defined, the transform continues from the nearest vector that is. The others are kept."""
    if offsets is None:
        return Transform.linear(affine, fixed), Domain(None)
    nodes, vectors = offsets.grid, offsets.array
    gaps = ~np.isfinite(vectors).all(axis=-1)
    if gaps.all():
        raise InputError("Every vector in this REG file is undefined. Export the registration again.")
    if gaps.any():
        nearest = ndimage.distance_transform_edt(gaps, nodes.spacing, return_distances=False, return_indices=True)
        vectors = vectors[tuple(nearest)]
    trend, field = _without_trend(Volume(vectors, nodes))
    return Transform(affine @ trend, _padded(field, fixed)), Domain(Volume(gaps, nodes))


def defined_jacobian(transform: Transform, grid: Grid, excluded: np.ndarray) -> np.ndarray:
    """NaN where a difference would reach an undefined voxel."""
    determinants = jacobian_determinants(transform, grid).array
    if excluded.any():
        determinants[ndimage.binary_dilation(excluded)] = np.nan
    return determinants


def _without_trend(offsets: Volume) -> tuple[np.ndarray, Volume]:
    """The same mapping as a matrix after a field in node units. An inverse is sought near where the matrix points."""
    nodes, trend = offsets.grid, np.eye(4)
    steps = np.array(nodes.shape) // 16 + 1
    motion = offsets.array[:: steps[0], :: steps[1], :: steps[2]]
    places = nodes.lattice((0, 0, 0), steps, motion.shape[:3]).points().reshape(-1, 3)
    centre, motion = places.mean(axis=0), motion.reshape(-1, 3).astype(float)
    linear = np.eye(3) + np.linalg.lstsq(places - centre, motion, rcond=1e-6)[0].T
    if np.linalg.det(linear) > 0.01:
        trend[:3, :3] = linear
    trend[:3, 3] = centre + motion.mean(axis=0) - apply(trend, centre)
    field, moved = np.empty(offsets.array.shape, np.float32), nodes.moved(trend)
    for where, piece, _ in slabs(nodes):
        points = piece.points()
        field[where] = moved.world_to_index(points + offsets.array[where]) - nodes.world_to_index(points)
    return trend, Volume(field, nodes)


def _padded(field: Volume, fixed: Grid) -> Volume:
    """Beyond its nodes a field is zero, and that step would pass for a fold and stop the inverse from converging."""
    reach, shape = field.grid.world_to_index(fixed.corners), np.array(field.grid.shape)
    longest = np.array([np.abs(field.array[..., axis]).max() for axis in range(3)])
    gaps = -reach.min(axis=0), reach.max(axis=0) - shape + 1
    before, after = (np.ceil(np.maximum(gap, longest)) + 1 for gap in gaps)
    while math.prod(shape + before + after) > max(_MOST_PADDED_NODES, 2 * math.prod(shape + 2.0)):
        before, after = np.ceil(before / 2), np.ceil(after / 2)
    widths = [*np.column_stack([before, after]).astype(int).tolist(), [0, 0]]
    return Volume(np.pad(field.array, widths, "edge"), field.grid.lattice(-before, 1, shape + before + after))
