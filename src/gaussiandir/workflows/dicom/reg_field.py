"""Another system's vector grid as a transform, and where that grid says nothing."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.jacobian import jacobian_determinants
from gaussiandir.geometry.transform import Transform, slabs
from gaussiandir.io.dicom.slices import corners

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
        if self.gaps is None or (to_fixed is None and not self.gaps.array.any() and self._holds(grid)):
            return excluded
        for where, piece, _ in slabs(grid):
            excluded[where] = self.excludes(to_fixed.map_grid(piece) if to_fixed else piece.points())
        return excluded

    def _holds(self, grid: Grid) -> bool:
        return self.gaps is None or bool(self.gaps.grid.contains(corners(grid)).all())


def transform_of(affine: np.ndarray, offsets: Volume | None, fixed: Grid) -> tuple[Transform, Domain]:
    """Where nothing is defined, the transform continues with the nearest vector that is. The others are untouched."""
    if offsets is None:
        return Transform.linear(affine, fixed), Domain(None)
    nodes, vectors = offsets.grid, offsets.array
    gaps = ~np.isfinite(vectors).all(axis=-1)
    if gaps.all():
        raise InputError("Every vector in this REG file is undefined. Export the registration again.")
    if gaps.any():
        nearest = ndimage.distance_transform_edt(gaps, nodes.spacing, return_distances=False, return_indices=True)
        vectors = vectors[tuple(nearest)]
    field = (vectors.reshape(-1, 3) @ np.linalg.inv(nodes.axes).T.astype(np.float32)).reshape(vectors.shape)
    return Transform(affine, _padded(Volume(field, nodes), fixed)), Domain(Volume(gaps, nodes))


def defined_jacobian(transform: Transform, grid: Grid, excluded: np.ndarray) -> np.ndarray:
    """NaN where a difference would reach an undefined voxel."""
    determinants = jacobian_determinants(transform, grid).array
    if excluded.any():
        determinants[ndimage.binary_dilation(excluded)] = np.nan
    return determinants


def _padded(field: Volume, fixed: Grid) -> Volume:
    """Beyond its nodes a field is zero, and that step would pass for a fold and stop the inverse from converging."""
    reach, shape = field.grid.world_to_index(corners(fixed)), np.array(field.grid.shape)
    before, after = (np.ceil(np.maximum(gap, 0)) + 1 for gap in (-reach.min(axis=0), reach.max(axis=0) - shape + 1))
    if math.prod(shape + before + after) > _MOST_PADDED_NODES:
        before = after = np.ones(3)
    widths = [*np.column_stack([before, after]).astype(int).tolist(), [0, 0]]
    return Volume(np.pad(field.array, widths, "edge"), field.grid.lattice(-before, 1, shape + before + after))
