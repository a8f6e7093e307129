"""Checked grids and volumes from SimpleITK's images and readers."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.image_checks import UnusableImage, check_components, checked_grid, complex_voxels


def checked_grid_of(header: sitk.Image | sitk.ImageFileReader) -> Grid:
    if header.GetPixelID() in (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64):
        raise complex_voxels()
    size = header.GetSize()
    direction = np.reshape(header.GetDirection(), (len(size), len(size)))
    return checked_grid(size, header.GetSpacing(), direction, header.GetOrigin())


def checked_volume(image: sitk.Image, *, vectors: bool) -> Volume:
    """A copy of `image` that shares no memory with it."""
    grid, components = checked_grid_of(image), image.GetNumberOfComponentsPerPixel()
    if image.GetPixelID() in (sitk.sitkLabelUInt8, sitk.sitkLabelUInt16, sitk.sitkLabelUInt32, sitk.sitkLabelUInt64):
        raise UnusableImage("is a run-length label map. Convert it with SimpleITK.LabelMapToLabel.")
    check_components(components, vectors=vectors)
    shape = grid.shape if components == 1 else (*grid.shape, components)
    return Volume(sitk.GetArrayFromImage(image).reshape(shape), grid)


def file_reader(path: Path, image_io: str) -> sitk.ImageFileReader:
    if re.search("[\ud800-\udfff]", str(path)):  # Python's stand-ins for undecodable bytes, which ITK cannot take.
        raise UnusableImage("has a path that is not valid Unicode. Rename it.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    return reader


def reason(error: RuntimeError) -> str:
    """The last line of an ITK exception, without the names of the code that raised it."""
    line = str(error).strip().rpartition("\n")[2]
    return re.sub(r"^(\[nrrd\] \w+:|ITK ERROR: \w+\(\w+\):|sitk::ERROR:)", "", line).strip(" .")[:160]
