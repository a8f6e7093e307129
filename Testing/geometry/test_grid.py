import numpy as np
from support import oblique_grid

from gaussiandir.geometry import grid
from gaussiandir.io.images.itk import grid_of, image_of


def test_indices_lie_where_itk_puts_them():
    ours = oblique_grid()
    image = image_of(grid.Volume(np.zeros(ours.shape, np.uint8), ours))
    np.testing.assert_allclose(ours.index_to_world([3, 5, 7]), image.TransformIndexToPhysicalPoint([7, 5, 3]))
    np.testing.assert_allclose(ours.world_to_index(image.TransformIndexToPhysicalPoint([7, 5, 3])), [3, 5, 7])
    assert grid_of(image).matches(ours)
    assert not ours.lattice((0, 0, 0.1), 1, ours.shape).matches(ours)
