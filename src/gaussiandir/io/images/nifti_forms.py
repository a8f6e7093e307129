"""NIfTI's two placements, the qform and the sform.

ITK and nibabel choose between them by different rules. A grid therefore remembers where each one puts it, and what is
written on that grid states both again. `Grid.nifti_forms` has, for each, its code and the top rows of the matrix from
our world to its own, both in LPS millimetres; and the header's unit.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.images.checks import unit_columns

FORMS = "qform", "sform"
MILLIMETRES = {"meter": 1e3, "mm": 1.0, "micron": 1e-3}
SCANNER = 1  # the code of the scanner's own frame

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_COLUMN_FIRST = [2, 1, 0, 3]
_NEGLIGIBLE_VOXELS = 0.1


def grid_of_affine(affine: np.ndarray, shape: tuple[int, ...], unit: str = "mm") -> Grid:
    matrix = (_RAS_TO_LPS @ affine)[:3, _COLUMN_FIRST] * MILLIMETRES[unit]
    return Grid(shape, matrix[:, :3], matrix[:, 3])


def affine_of(grid: Grid, unit: str) -> np.ndarray:
    affine = _RAS_TO_LPS @ grid.matrix[:, _COLUMN_FIRST]
    affine[:3] /= MILLIMETRES[unit]
    return affine


def with_forms(grid: Grid, qform: Grid, sform: Grid, codes: tuple[int, int], unit: str = "mm") -> Grid:
    """`grid`, which remembers the header's placements unless all readers agree with it anyway."""
    if unit == "mm" and any(codes) and grid.matches(qform) and grid.matches(sform):
        return grid
    forms: dict[str, Any] = {"unit": unit}
    for name, placed, code in zip(FORMS, (qform, sform), codes, strict=True):
        rows = (placed.matrix @ np.linalg.inv(grid.matrix))[:3]
        forms |= {name: rows.round(9).ravel().tolist(), f"{name}_code": code}
    return replace(grid, nifti_forms=forms)


def placed_by(name: str, grid: Grid) -> Grid:
    """Where the qform or the sform puts the grid."""
    if grid.nifti_forms is None:
        return grid
    return grid.moved(np.vstack([np.reshape(grid.nifti_forms[name], (3, 4)), [0, 0, 0, 1]]))


def onto_scan(grid: Grid, scan: Grid) -> Grid:
    """`scan`, if `grid` is its other placement, as for a mask from a program that saves only the one that it reads."""
    return scan if scan.nifti_forms and any(placed_by(name, scan).matches(grid) for name in FORMS) else grid


def without_shear(grid: Grid) -> Grid:
    """The nearest grid with orthogonal axes, the only kind that a qform holds and ITK takes from NIfTI."""
    left, _, right = np.linalg.svd(unit_columns(grid.axes))
    return replace(grid, axes=left @ right * grid.spacing)


def nearly_same(grid: Grid, other: Grid) -> bool:
    return bool(np.linalg.norm(grid.corners - other.corners, axis=1).max() <= _NEGLIGIBLE_VOXELS * grid.spacing.min())


def is_sheared(grid: Grid) -> bool:
    return not nearly_same(grid, without_shear(grid))


def fits_nifti(grid: Grid) -> bool:
    return not is_sheared(placed_by("qform", grid))
