"""Transforms as plain ITK objects and files: an affine transform, alone or composed with a displacement field."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import SimpleITK as sitk

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.image_files import has_image_suffix, read_image
from gaussiandir.io.images.itk import image_of, silenced, volume_of
from gaussiandir.io.images.text_headers import checked_reader

TransformSource: TypeAlias = str | os.PathLike[str] | sitk.Transform
TransformChain: TypeAlias = TransformSource | Sequence[TransformSource]


class _Complaints(sitk.LoggerBase):
    """SimpleITK reads only the first transform of a file, and says so nowhere but in ITK's log."""

    text = ""

    def DisplayText(self, text: str) -> None:
        self.text += text

    DisplayErrorText = DisplayWarningText = DisplayGenericOutputText = DisplayDebugText = DisplayText

    def __enter__(self) -> Self:
        self._usual, self._was_shown = self.SetAsGlobalITKLogger(), sitk.ProcessObject.GetGlobalWarningDisplay()
        sitk.ProcessObject.GlobalWarningDisplayOn()
        return self

    def __exit__(self, *_: object) -> None:
        sitk.ProcessObject.SetGlobalWarningDisplay(self._was_shown)
        self._usual.SetAsGlobalITKLogger()


def read_itk_transform(source: TransformChain, role: str) -> sitk.Transform:
    """Of a list, one transform that takes a point through each in turn."""
    if isinstance(source, sitk.Transform):
        return source
    if isinstance(source, list | tuple):
        parts = [read_itk_transform(each, role) for each in source]
        if len({part.GetDimension() for part in parts}) != 1:
            raise InputError(f"Give one or more {role}s, all 2D or all 3D.")
        return parts[0] if len(parts) == 1 else sitk.CompositeTransform(parts[::-1])  # ITK applies the last one first.
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {role} must be a path or a SimpleITK transform, not a {type(source).__name__}.")
    if not Path(source).is_file():
        raise InputError(f"The {role} {source} is not a file. Check the path.")
    if has_image_suffix(source):
        return _field_transform(source, role)
    try:
        with silenced(), _Complaints() as log:
            transform = sitk.ReadTransform(os.fspath(source))
    except RuntimeError as error:
        raise InputError(
            f"The {role} {source} cannot be read. Give an ITK transform (.h5, .tfm or .mat) or a displacement field, "
            "not an inverted grid."
        ) from error
    if "more than one" in log.text:
        raise InputError(
            f"The {role} {source} holds several transforms, and does not say in which order they apply. Save them as "
            "one composite transform, or each in a file of its own, and give `initial_transform` for each."
        )
    return transform


def _field_transform(path: str | os.PathLike[str], role: str) -> sitk.Transform:
    field = read_image(path, role, vectors=True)
    if field.array.shape[3:] != (field.grid.dimension,) or field.array.dtype.kind != "f":
        raise InputError(
            f"The {role} {path} is an image, but not a displacement field. Give one with a vector in millimetres at "
            "each voxel, as ANTs and `gaussiandir export` write it."
        )
    if not np.isfinite(field.array).all():
        raise InputError(f"The {role} {path} is undefined (NaN) in places. Give a field that is whole.")
    if not _is_in_millimetres(path, field.grid):
        raise InputError(
            f"The {role} {path} measures its voxels in another unit than millimetres, and does not say which its "
            "vectors have. Save both in millimetres."
        )
    size, to_lps = field.grid.dimension, field.content.to_lps
    vectors = field.array.astype(float) if to_lps is None else field.array @ to_lps[:size, :size].T.astype(float)
    return sitk.DisplacementFieldTransform(image_of(Volume(vectors, field.grid)))


def _is_in_millimetres(path: str | os.PathLike[str], grid: Grid) -> bool:
    if os.fspath(path).lower().endswith((".nii", ".nii.gz")):
        return bool((grid.nifti_forms or {}).get("unit", "mm") == "mm")
    reader = checked_reader(Path(path), whole=False)  # ITK passes over the units of NRRD and MetaImage.
    return bool(np.isclose(reader.GetSpacing()[0], grid.spacing[2], rtol=1e-3))


def linear_matrix(transform: sitk.Transform) -> np.ndarray:
    """The 4×4 matrix of a linear transform."""
    size, matrix = transform.GetDimension(), np.eye(4)
    matrix[:size, 3] = transform.TransformPoint([0.0] * size)
    matrix[:size, :size] = (
        np.array([transform.TransformPoint(unit) for unit in np.eye(size).tolist()]) - matrix[:size, 3]
    ).T
    return matrix


def is_rigid(matrix: np.ndarray) -> bool:
    """As far as a file with six decimals can say so."""
    linear = matrix[:3, :3]
    return bool(np.allclose(linear.T @ linear, np.eye(3), rtol=0, atol=1e-5) and np.linalg.det(linear) > 0)


def itk_displacements(transform: sitk.Transform, grid: Grid) -> np.ndarray:
    """The motion of each voxel, shaped (*grid.shape, 3)."""
    sampler = sitk.TransformToDisplacementFieldFilter()
    sampler.SetReferenceImage(image_of(Volume(np.zeros(grid.shape, np.uint8), grid)))
    return np.pad(volume_of(sampler.Execute(transform)).array, [(0, 0)] * 3 + [(0, 3 - grid.dimension)])


def to_itk(transform: Transform) -> sitk.Transform:
    assert not transform.backward, "ITK needs an explicit field"
    grid = transform.field.grid
    size = grid.dimension
    affine = sitk.AffineTransform(transform.affine[:size, :size].ravel().tolist(), transform.affine[:size, 3].tolist())
    if transform.is_linear:
        return affine
    vectors = (transform.field.array.reshape(-1, 3) @ grid.axes[:size].T).reshape(*grid.shape, size)
    # ITK applies the last one first.
    return sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(image_of(Volume(vectors, grid)))])


def write_transform(transform: Transform, path: Path) -> None:
    try:
        sitk.WriteTransform(to_itk(transform), str(path))
    except RuntimeError as error:
        raise InputError(
            f"Cannot write {path}. Check the free space and permissions, or choose another place."
        ) from error


def read_transform(path: Path) -> Transform:
    """A transform as `write_transform` leaves it."""
    try:
        stored = sitk.ReadTransform(str(path))
        if stored.GetName() == "AffineTransform":
            return Transform.linear(
                linear_matrix(stored), Grid((1, 1, 1), np.eye(3), np.zeros(3), stored.GetDimension())
            )
        composite = sitk.CompositeTransform(stored)
        if composite.GetNumberOfTransforms() != 2:
            raise RuntimeError("not an affine transform and a field")
        linear = sitk.AffineTransform(composite.GetNthTransform(0))
        field = volume_of(sitk.DisplacementFieldTransform(composite.GetNthTransform(1)).GetDisplacementField())
    except RuntimeError as error:
        raise InputError(
            f"{path} is missing, damaged, or not GaussianDIR's. Copy it again, or register again."
        ) from error
    size = field.grid.dimension
    in_nodes = field.array.reshape(-1, size) @ np.linalg.inv(field.grid.axes)[:, :size].T
    return Transform(
        linear_matrix(linear), Volume(in_nodes.astype(np.float32).reshape(*field.grid.shape, 3), field.grid)
    )
