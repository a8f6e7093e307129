"""Finding the lungs in a chest CT."""

import numpy as np

from gaussiandir.geometry.components import labelled
from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled

_AIR_BELOW_HU = -400
# Pure air, as in a hollow couch, is darker than any lung's average.
_LUNG_ABOVE_HU = -975
_LEAST_LUNG_MM3 = 50_000
_VOXEL_MM = 2.0
_CLOSING_MM = 6.0


def _enclosed(air: np.ndarray, axial: int) -> np.ndarray:
    """The air that, within its axial slice, reaches no corner. A lung cut off by the image's side counts."""
    pieces, count = labelled(air, apart=axial)
    inner = np.arange(count + 1) > 0
    inner[np.moveaxis(pieces, axial, 0)[:, [0, 0, -1, -1], [0, -1, 0, -1]]] = False
    return inner[pieces]


def _closed(air: Volume) -> Volume:
    """With the vessels and tumours that the air surrounds, for they move with the lung."""
    coarse = coarsened(air, _CLOSING_MM)
    grown = Volume(coarse.array > 0.1, coarse.grid)
    # A hole that is left is a large mass.
    background, _ = labelled(
        np.pad(~grown.array, air.grid.free_axes[:, None].repeat(2, 1).astype(int), constant_values=True)
    )
    inner = tuple(slice(1, -1) if free else slice(None) for free in air.grid.free_axes)
    shrunk = blurred(Volume(background[inner] != background[0, 0, 0], coarse.grid), _CLOSING_MM)
    return Volume(air.array | (resampled(shrunk, air.grid).array > 0.9), air.grid)


def find_lungs(ct: Volume) -> Volume | None:
    """A mask of the lungs on a grid of about 2 mm, or None if the image has none."""
    steps = np.clip(np.rint(_VOXEL_MM / ct.grid.spacing).astype(int), 1, np.array(ct.grid.shape))
    small = blurred(ct, np.where(steps > 1, 0.5 * _VOXEL_MM, 0), steps)
    grid = small.grid
    axial = int(np.argmax(np.abs(grid.axes[2]) / grid.spacing) if grid.free_axes.all() else np.argmin(grid.free_axes))
    pieces, _ = labelled(_enclosed(small.array < _AIR_BELOW_HU, axial))
    where = np.flatnonzero(pieces)
    numbers = pieces.ravel()[where]
    sizes = np.bincount(numbers, minlength=1)
    sizes[np.bincount(numbers, small.array.ravel()[where], minlength=1) < _LUNG_ABOVE_HU * sizes] = 0
    least = _LEAST_LUNG_MM3 ** (grid.free_axes.sum() / 3) / grid.spacing[grid.free_axes].prod()
    if sizes.max() < least:
        return None
    return _closed(Volume((sizes > 0.15 * sizes.max())[pieces], grid))
