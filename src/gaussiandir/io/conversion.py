"""Between SimpleITK's images, whose axes run (column, row, slice), and our grids and volumes."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.image_errors import is_lack_of_memory
from gaussiandir.io.nifti_forms import SCANNER, grid_of_affine, with_forms
from gaussiandir.io.stated_content import CONTENT_KEY, keyed_content

_FORMS_KEY = "gaussiandir_nifti_forms"


def keys_of(header: sitk.Image | sitk.ImageFileReader) -> dict[str, str]:
    names = (name for name in header.GetMetaDataKeys() if name.isascii())  # SimpleITK cannot be asked for others.
    return {name: header.GetMetaData(name) for name in names}


def with_keyed_forms(grid: Grid, keys: dict[str, str]) -> Grid:
    """With the NIfTI placements that `image_of` or ITK's reader has left among an image's keys."""
    with suppress(KeyError, ValueError):
        if _FORMS_KEY in keys:
            return replace(grid, nifti_forms=json.loads(keys[_FORMS_KEY]))
        codes, corner = (int(keys["qform_code"]), int(keys["sform_code"])), [keys[f"qoffset_{axis}"] for axis in "xyz"]
        # The keys outlive a change of the image's origin.
        is_by_qform = np.allclose(np.array(corner, float) * (-1, -1, 1), grid.origin, atol=0.01)
        if codes[0] > 0 and codes[1] > SCANNER and is_by_qform:
            rows = np.array([*(keys[f"srow_{axis}"].split() for axis in "xyz"), [0, 0, 0, 1]], float)
            return with_forms(grid, grid, grid_of_affine(rows, grid.shape), codes)
    return grid


def grid_of(image: sitk.Image) -> Grid:
    dimension = image.GetDimension()
    axes, origin = np.eye(3), np.zeros(3)
    axes[:dimension, :dimension] = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    origin[:dimension] = image.GetOrigin()
    shape = (*image.GetSize(), 1)[2::-1]
    return with_keyed_forms(Grid(shape, axes[:, ::-1].copy(), origin, dimension), keys_of(image))


def volume_of(image: sitk.Image) -> Volume:
    array = sitk.GetArrayFromImage(image)
    return Volume(array[None] if image.GetDimension() == 2 else array, grid_of(image), keyed_content(keys_of(image)))


def image_of(volume: Volume) -> sitk.Image:
    grid, dimension = volume.grid, volume.grid.dimension
    array = volume.array[0] if dimension == 2 else volume.array
    try:
        image = sitk.GetImageFromArray(array, isVector=volume.array.ndim == 4)
    except RuntimeError as error:
        if is_lack_of_memory(error):
            raise MemoryError from error
        raise
    image.SetOrigin(grid.origin[:dimension].tolist())
    image.SetSpacing(grid.spacing[::-1][:dimension].tolist())
    image.SetDirection((grid.axes / grid.spacing)[:, ::-1][:dimension, :dimension].ravel().tolist())
    if grid.nifti_forms:
        image.SetMetaData(_FORMS_KEY, json.dumps(grid.nifti_forms, separators=(",", ":")))
    if volume.content.kind == "labels" or (volume.content.kind and volume.array.ndim == 4):
        image.SetMetaData(CONTENT_KEY, volume.content.kind)
    return image
