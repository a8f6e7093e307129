"""NIfTI holds no sheared grid, such as a tilted gantry gives, so a result's warped image is resampled for it."""

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.io import nifti
from gaussiandir.workflows.warp import default_fill


def upright(volume: Volume) -> Volume:
    """The same slices, each shifted within its plane. Where the shear is under half a voxel, the volume itself."""
    grid = volume.grid
    if nifti.drift(grid, nifti.without_shear(grid)) <= grid.spacing.min() / 2:
        return volume
    directions, parts = np.linalg.qr(grid.axes[:, ::-1])
    lattice = Grid((1, 1, 1), (directions * parts.diagonal())[:, ::-1], grid.origin, grid.dimension)
    reach = lattice.world_to_index(grid.corners)
    first, last = np.rint(reach.min(axis=0)), np.rint(reach.max(axis=0))
    return resampled(volume, lattice.lattice(first, 1, last - first + 1), fill=default_fill(volume.array, False))
