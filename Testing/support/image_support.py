"""Volumes and checks that the image file tests share."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from support import oblique_grid

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.itk import volume_of


def noise_volume(grid=None, dtype="int16", components=()):
    grid = grid or oblique_grid()
    return Volume(np.random.default_rng(0).uniform(0, 120, (*grid.shape, *components)).astype(dtype), grid)


def flat_grid():
    """A rotated, anisotropic 2D grid."""
    return Grid((1, 9, 12), np.array([[0, -1.2, 0.4], [0, 1.6, 0.3], [1, 0, 0]]), np.array([7.0, -3, 0]), dimension=2)


def left_handed_grid():
    grid = oblique_grid()
    return replace(grid, axes=grid.axes * [-1, 1, 1])


def sheared_grid(shear):
    grid = oblique_grid()
    return replace(grid, axes=grid.axes @ [[1, 0, 0], [shear, 1, 0], [0, 0, 1]])


def read_with_itk(path):
    return volume_of(sitk.ReadImage(str(path)))


def assert_same_volume(found, expected):
    np.testing.assert_array_equal(found.array, expected.array, strict=True)
    np.testing.assert_allclose(found.grid.matrix, expected.grid.matrix, atol=1e-4)
    assert (found.grid.shape, found.grid.dimension) == (expected.grid.shape, expected.grid.dimension)
