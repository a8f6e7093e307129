"""ITK takes no sheared grid, such as a tilted gantry gives, from NIfTI. So what is warped for it gets another."""

from dataclasses import replace

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.io.nifti_forms import fits_nifti
from gaussiandir.workflows.warp import default_fill


def upright_grid(grid: Grid) -> Grid:
    """The same slices, each shifted within its plane and widened to cover it. Without shear, the grid itself."""
    if fits_nifti(grid):
        return grid
    directions, parts = np.linalg.qr(grid.axes[:, ::-1])
    lattice = replace(grid, axes=(directions * parts.diagonal())[:, ::-1])
    reach = lattice.world_to_index(grid.corners)
    first, last = np.rint(reach.min(axis=0)), np.rint(reach.max(axis=0))
    return lattice.lattice(first, 1, last - first + 1)


def upright(volume: Volume) -> Volume:
    if (grid := upright_grid(volume.grid)) is volume.grid:
        return volume
    labels = volume.content.kind == "labels"
    return replace(
        resampled(volume, grid, nearest=labels, fill=default_fill(volume.array, labels)), content=volume.content
    )
