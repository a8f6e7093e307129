import numpy as np
import pytest
import SimpleITK as sitk
from support import oblique_grid
from synthetic import QUICK, KnownPair, rigid

import gaussiandir
from gaussiandir.gaussian.similarity.measures import descriptors
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of, volume_of


def other_contrast(image):
    """Mid-grey becomes bright, and both extremes dim: no correlation undoes that."""
    volume = volume_of(image)
    return image_of(Volume(np.minimum(volume.array / 300, 1) * (2 + np.cos((volume.array - 600) / 170)), volume.grid))


@pytest.mark.parametrize(("shape", "channels"), [((9, 10, 11), 12), ((1, 20, 21), 6)])
def test_descriptors_ignore_gain_offset_and_inversion(shape, channels):
    grid = oblique_grid(shape, (2.0, 1.0, 1.5))
    values = np.random.default_rng(0).random(shape, np.float32)
    found = descriptors(Volume(values, grid))
    assert found.shape == (channels, *shape)
    assert found.std() > 0.1
    np.testing.assert_allclose(descriptors(Volume(7 - 30 * values, grid)), found, atol=1e-3)


def test_a_pattern_is_most_like_itself_along_its_stripes():
    k, j, i = np.indices((12, 12, 12))
    found = descriptors(Volume(np.sin(j - i + 0.37 * k, dtype=np.float32), oblique_grid((12, 12, 12), (1, 1, 1))))
    # Two of the twelve pairs lie along the diagonal on which the pattern is constant.
    assert np.count_nonzero(found[:, 4:8, 4:8, 4:8].min(axis=(1, 2, 3)) > 0.999) == 2


@pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")
def test_the_multimodal_preset_registers_what_correlation_cannot():
    pair = KnownPair(affine=rigid((8, -5, 12), (9, -6, 4)))
    moving = other_contrast(pair.moving)
    error = pair.error(gaussiandir.register(pair.fixed, moving, preset="multimodal", **QUICK))
    assert error < 0.8
    assert error < 0.5 * pair.error(gaussiandir.register(pair.fixed, moving, similarity="local-ncc", **QUICK))


@pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")
def test_single_slices_of_opposite_contrast():
    grid = oblique_grid((1, 130, 140), (2.0, 0.6, 0.6))
    pair = KnownPair(grid, grid)
    inverted = sitk.Cast(pair.moving > 0, sitk.sitkFloat32) * (1300 - pair.moving)
    assert pair.error(gaussiandir.register(pair.fixed, inverted, preset="multimodal", **QUICK)) < 0.6
