"""Finding the lungs in a chest CT."""

import numpy as np

from gaussiandir.geometry.filters import blurred, coarsened, labelled
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled

_AIR_BELOW_HU = -400
# Pure air, as in a hollow couch, is darker than any lung's average.
PURE_AIR_HU = -975
_LEAST_LUNG_MM3 = 50_000
_VOXEL_MM = 2.0
_CLOSING_MM = 6.0


def axial_axis(grid: Grid) -> int:
    return int(np.argmax(np.abs(grid.axes[2]) / grid.spacing) if grid.free_axes.all() else np.argmin(grid.free_axes))


def _outside_air(ct: np.ndarray, air: np.ndarray, axial: int, rim: np.ndarray | None) -> np.ndarray:
    """The air around the body, slice by slice. A lung that the image's side cuts open is not pure enough to count."""
    pieces, count = labelled(air, apart=axial)
    slices, needed = np.moveaxis(pieces, axial, 0), np.full(count + 1, np.inf)
    needed[slices[:, [0, -1]]] = needed[slices[:, :, [0, -1]]] = 0.6
    if rim is not None:
        needed[pieces[rim]] = 0.6
    needed[slices[:, [0, 0, -1, -1], [0, -1, 0, -1]]] = 0.12
    some = pieces[air]
    purity = np.bincount(some, ct[air] < PURE_AIR_HU, count + 1) / np.maximum(np.bincount(some, None, count + 1), 1)
    return (purity > needed)[pieces]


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


def find_lungs(ct: Volume, field_of_view: Volume | None = None) -> Volume | None:
    """A mask of the lungs on a grid of about 2 mm, or None if the image has none."""
    steps = np.clip(np.rint(_VOXEL_MM / ct.grid.spacing).astype(int), 1, np.array(ct.grid.shape))
    small = blurred(ct, np.where(steps > 1, 0.5 * _VOXEL_MM, 0), steps)
    grid = small.grid
    air, rim = small.array < _AIR_BELOW_HU, None
    if field_of_view:
        shown = field_of_view.array[:: steps[0], :: steps[1], :: steps[2]]
        air, rim = air & shown, blurred(Volume(shown, grid), grid.spacing).array < 0.9
    pieces, _ = labelled(air & ~_outside_air(small.array, air, axial_axis(grid), rim))
    where = np.flatnonzero(pieces)
    numbers = pieces.ravel()[where]
    sizes = np.bincount(numbers, minlength=1)
    sizes[np.bincount(numbers, small.array.ravel()[where], minlength=1) < PURE_AIR_HU * sizes] = 0
    least = _LEAST_LUNG_MM3 ** (grid.free_axes.sum() / 3) / grid.spacing[grid.free_axes].prod()
    if sizes.max() < least:
        return None
    return _closed(Volume((sizes > 0.15 * sizes.max())[pieces], grid))
