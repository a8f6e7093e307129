import numpy as np
import pytest
from scipy import ndimage

from gaussiandir.geometry.components import labelled


@pytest.mark.parametrize("apart", [None, 0, 1, 2])
@pytest.mark.parametrize("share", [0.0, 0.25, 0.45, 1.0])
@pytest.mark.parametrize("shape", [(13, 17, 19), (1, 30, 31)])
def test_pieces_are_scipy_s(shape, share, apart):
    mask = np.random.default_rng(0).random(shape) < share
    structure = ndimage.generate_binary_structure(3, 1)
    if apart is not None:
        np.moveaxis(structure, apart, 0)[[0, 2]] = False
    (found, count), expected = labelled(mask, apart), ndimage.label(mask, structure)
    assert count == expected[1]
    np.testing.assert_array_equal(found, expected[0])
