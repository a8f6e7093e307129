import numpy as np
from scipy import ndimage
from support import oblique_grid

from gaussiandir.geometry.filters import blurred, doubled
from gaussiandir.geometry.grid import Volume


def test_blurring_and_shrinking_match_scipy_and_keep_positions():
    grid = oblique_grid()
    array = np.random.default_rng(0).random(grid.shape)
    small = blurred(Volume(array, grid), 3.0, (1, 2, 3))
    radii = np.ceil(2.5 * 3 / grid.spacing).astype(int).tolist()
    expected = ndimage.gaussian_filter(array, 3 / grid.spacing, mode="nearest", radius=radii)
    np.testing.assert_allclose(small.array, expected[:, ::2, ::3], atol=1e-5)
    np.testing.assert_allclose(small.grid.points(), grid.points()[:, ::2, ::3])


def test_doubling_interpolates_linearly():
    assert doubled(np.array([[0.0, 2, 6]]), 1).tolist() == [[0, 1, 2, 4, 6]]
