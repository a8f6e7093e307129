import numpy as np
import pytest
import SimpleITK as sitk
from dense_scoring import correlation_and_folds
from support import oblique_grid
from synthetic import random_field

from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of


def test_scoring_in_slabs_gives_what_the_whole_volume_does(tmp_path):
    grid = oblique_grid((33, 12, 14))
    in_voxels = random_field(grid, 2).array.astype(float)
    transform = sitk.DisplacementFieldTransform(image_of(Volume(in_voxels @ grid.axes.T, grid)))
    image = image_of(Volume(random_field(grid, 1, seed=1).array[..., 0], grid))
    sitk.WriteImage(image, tmp_path / "image.nrrd")

    found = correlation_and_folds(tmp_path / "image.nrrd", tmp_path / "image.nrrd", transform)
    pair = [sitk.GetArrayFromImage(each).ravel() for each in (image, sitk.Resample(image, transform))]
    determinants = np.linalg.det(np.eye(3) + np.stack(np.gradient(in_voxels, axis=(0, 1, 2)), axis=-1))
    assert found["correlation"] == pytest.approx(np.corrcoef(*pair)[0, 1])
    assert found["folded voxels"] == np.count_nonzero(determinants <= 0) > 0
