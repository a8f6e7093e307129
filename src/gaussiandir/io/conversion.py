"""Between SimpleITK's images, whose axes run (column, row, slice), and our grids and volumes."""

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume


def grid_of(image: sitk.Image) -> Grid:
    dimension = image.GetDimension()
    axes, origin = np.eye(3), np.zeros(3)
    axes[:dimension, :dimension] = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    origin[:dimension] = image.GetOrigin()
    shape = (*image.GetSize(), 1)[2::-1]
    return Grid(shape, axes[:, ::-1].copy(), origin, dimension)


def volume_of(image: sitk.Image) -> Volume:
    array = sitk.GetArrayFromImage(image)
    return Volume(array[None] if image.GetDimension() == 2 else array, grid_of(image))


def image_of(volume: Volume) -> sitk.Image:
    grid, dimension = volume.grid, volume.grid.dimension
    array = volume.array[0] if dimension == 2 else volume.array
    image = sitk.GetImageFromArray(array, isVector=volume.array.ndim == 4)
    image.SetOrigin(grid.origin[:dimension].tolist())
    image.SetSpacing(grid.spacing[::-1][:dimension].tolist())
    image.SetDirection((grid.axes / grid.spacing)[:, ::-1][:dimension, :dimension].ravel().tolist())
    return image
