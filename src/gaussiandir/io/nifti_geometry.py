"""Between a grid and the two placements in a NIfTI header: the sform, a matrix, and the qform, a rotation."""

from collections.abc import Sequence

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.image_checks import checked_grid, spatial_size, unit_columns

_FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0])
_SCANNER_FRAME = 1
_METRES, _MILLIMETRES, _MICROMETRES = 1, 2, 3
_ORTHOGONAL_WITHIN = 1e-4  # As in ITK.


@np.errstate(invalid="ignore")  # A header's NaN or infinity is refused by name in checked_grid.
def stored_grid(header: np.ndarray, size: Sequence[int]) -> Grid:
    """The header's grid. Of two placements that differ, ITK takes the sform only if it is in the scanner's frame."""
    dimension = len(spatial_size(size))
    spacing = header["pixdim"][1:4].astype(float)  # A negative one flips its axis, as in ITK.
    if dimension == 3 and size[2] == 1 and spacing[2] == 0:
        spacing[2] = 1
    has_qform, has_sform = header["qform_code"] > 0, header["sform_code"] > 0
    if has_sform and (header["sform_code"] == _SCANNER_FRAME or not has_qform or _placements_agree(header)):
        matrix = header["srow"].astype(float)
        direction, origin = unit_columns(matrix[:, :3]), matrix[:, 3]
        if not np.allclose(direction.T @ direction, np.eye(3), rtol=0, atol=_ORTHOGONAL_WITHIN):
            spacing = np.linalg.norm(matrix[:, :3], axis=0)
    elif has_qform:
        direction, origin = _qform_direction(header), header["qoffset"].astype(float)
    else:
        direction, origin = _FLIP_RAS_LPS, np.zeros(3)
    millimetres = {_METRES: 1e3, _MICROMETRES: 1e-3}.get(int(header["xyzt_units"]) & 7, 1.0)
    direction = unit_columns((_FLIP_RAS_LPS @ direction)[:dimension, :dimension])
    return checked_grid(size, spacing * millimetres, direction, _FLIP_RAS_LPS @ origin * millimetres)


def store_grid(grid: Grid, header: np.ndarray) -> None:
    """Put the grid in the sform, and its nearest orthogonal one in the qform for readers that refuse shear."""
    axes, origin = _FLIP_RAS_LPS @ grid.axes[:, ::-1], _FLIP_RAS_LPS @ grid.origin
    rotation = _nearest_orthogonal(axes)
    handedness = np.sign(np.linalg.det(rotation))
    header["srow"], header["qoffset"] = np.column_stack([axes, origin]), origin
    header["quatern"] = _quaternion(rotation * [1, 1, handedness])[1:]
    header["pixdim"] = (handedness, *grid.spacing[::-1], 1, 1, 1, 1)
    header["qform_code"] = header["sform_code"] = _SCANNER_FRAME
    header["xyzt_units"] = _MILLIMETRES


def drift_without_shear(grid: Grid) -> float:
    """At most how many millimetres a voxel moves if the grid's axes are made orthogonal."""
    change = (_nearest_orthogonal(grid.axes) * grid.spacing - grid.axes) * (np.array(grid.shape) - 1)
    corners = np.indices((2, 2, 2)).reshape(3, -1)
    return float(np.linalg.norm(change @ corners, axis=0).max())


def _placements_agree(header: np.ndarray) -> bool:
    """Whether the qform only repeats the sform, which is then the more precise of the two."""
    qform = np.column_stack([_qform_direction(header) * np.abs(header["pixdim"][1:4]), header["qoffset"]])
    return bool(np.allclose(qform, header["srow"], rtol=0, atol=1e-4))


def _qform_direction(header: np.ndarray) -> np.ndarray:
    vector = header["quatern"].astype(float)
    scalar_squared = 1 - vector @ vector
    if scalar_squared < 1e-7:  # A half turn, up to single precision.
        scalar_squared, vector = 0.0, vector / np.linalg.norm(vector)
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * np.sqrt(scalar_squared) * cross + 2 * cross @ cross
    return rotation * [1, 1, -1 if header["pixdim"][0] < 0 else 1]


def _quaternion(rotation: np.ndarray) -> np.ndarray:
    """The rotation's unit quaternion, with its scalar part first and not negative."""
    trace, skew = np.trace(rotation), rotation - rotation.T
    products = np.empty((4, 4))  # Four times the quaternion's outer product with itself.
    products[0] = products[:, 0] = (1 + trace, skew[2, 1], skew[0, 2], skew[1, 0])
    products[1:, 1:] = rotation + rotation.T + (1 - trace) * np.eye(3)
    row = products[np.argmax(products.diagonal())]
    return row / np.linalg.norm(row) * (-1 if row[0] < 0 else 1)


def _nearest_orthogonal(axes: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(unit_columns(axes))
    return left @ right
