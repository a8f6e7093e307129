"""The paper's start: as many Gaussians along each axis, in a frame stretched so that the region's box is a cube."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gaussiandir.geometry.grid import Volume


@dataclass(frozen=True)
class LatticeStart:
    stretch: np.ndarray
    centres: np.ndarray  # in the stretched frame
    spacing: float

    @classmethod
    def over(cls, region: Volume, count: int) -> Self:
        free, voxel = region.grid.free_axes, region.grid.spacing
        used = [np.flatnonzero(region.array.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        first, last = np.array([(each[0], each[-1]) for each in used]).T * voxel
        sides = np.maximum(last - first, voxel)
        side = float(np.exp(np.log(sides[free]).mean()))
        stretch, spacing = np.where(free, side / sides, 1), side / (count - 1)
        return cls(stretch, first * stretch + np.argwhere(np.ones(np.where(free, count, 1))) * spacing, spacing)

    def stretched(self, volume: Volume) -> Volume:
        return Volume(volume.array, replace(volume.grid, axes=volume.grid.axes * self.stretch))
