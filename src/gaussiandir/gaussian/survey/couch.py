"""Telling the patient in a CT from the couch, which differs from scan to scan."""

import numpy as np

from gaussiandir.gaussian.anatomy.lungs import PURE_AIR_HU, axial_axis
from gaussiandir.geometry.components import labelled
from gaussiandir.geometry.filters import blurred
from gaussiandir.geometry.grid import Volume

_TISSUE_ABOVE_HU = -500
# Shells and straps are thinner than this, and a body is not.
_THIN_MM = 5.0


def _between(marked: np.ndarray, axis: int) -> np.ndarray:
    before, after = np.cumsum(marked, axis), np.flip(np.cumsum(np.flip(marked, axis), axis), axis)
    return (before > 0) & (after > 0)


def around_patient(ct: Volume, shown: np.ndarray) -> np.ndarray:
    """True within the patient's outline as seen from the feet, for a CT with voxels of a few millimetres.

    The outline is that of all slices together, so that a lung behind a thin chest wall is never taken for air.
    """
    grid, axial = ct.grid, axial_axis(ct.grid)
    solid = blurred(Volume(shown & (ct.array > _TISSUE_ABOVE_HU), grid), _THIN_MM).array > 0.65
    pieces, _ = labelled(solid.max(axis=axial, keepdims=True))
    sizes = np.bincount(pieces.ravel()) * (np.arange(pieces.max() + 1) > 0)
    outline = (sizes > 0.03 * sizes.max())[pieces]
    outline = np.logical_or.reduce([_between(outline, axis) for axis in range(3)])
    grown = blurred(Volume(outline, grid.lattice((0, 0, 0), 1, outline.shape)), _THIN_MM).array > 0.08
    inside = np.broadcast_to(grown, grid.shape)
    beyond = ct.array[shown & ~inside]
    # What lies around a crop of the chest is lung.
    is_air = np.count_nonzero(beyond < PURE_AIR_HU) > 0.35 * len(beyond)
    return inside if is_air and grown.any() else np.ones(grid.shape, bool)
