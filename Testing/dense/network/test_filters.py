import numpy as np
import pytest
import torch
from scipy import ndimage

from gaussiandir.dense.network import tensors

SHAPES = [(7, 10, 9), (2, 6, 3)]


def noise(shape):
    return torch.from_numpy(np.random.default_rng(0).normal(size=(1, 1, *shape)))


def binomial(values, step):
    for axis in (2, 3, 4):
        values = ndimage.correlate1d(
            values, [0.25, *[0] * (step - 1), 0.5, *[0] * (step - 1), 0.25], axis, mode="nearest"
        )
    return values


@pytest.mark.parametrize("shape", SHAPES)
def test_smoothing_and_halving_are_scipy_s(shape):
    values = noise(shape)
    np.testing.assert_allclose(tensors.smoothed(values, 1, 3), binomial(binomial(values.numpy(), 1), 3))
    np.testing.assert_allclose(tensors.halved(values), binomial(values.numpy(), 1)[..., ::2, ::2, ::2])


@pytest.mark.parametrize("shape", SHAPES)
def test_doubling_interpolates_between_every_second_voxel(shape):
    nodes = noise([(size + 1) // 2 for size in shape])
    expected = ndimage.map_coordinates(nodes[0, 0].numpy(), np.indices(shape) / 2, order=1, mode="nearest")
    np.testing.assert_allclose(tensors.doubled(nodes, shape)[0, 0], expected)


def test_slopes_are_central_differences():
    values, inner = noise((5, 6, 7)), np.s_[:, 1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(tensors.slopes(values)[0][inner], np.array(np.gradient(values[0, 0].numpy()))[inner])


def test_the_symmetric_solver_is_numpy_s():
    random = np.random.default_rng(0)
    roots, right = random.normal(size=(20, 3, 3)), random.normal(size=(20, 3))
    matrices = roots @ roots.transpose(0, 2, 1) + 0.1 * np.eye(3)
    six = torch.from_numpy(matrices[:, [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]])
    expected = np.linalg.solve(matrices, right[..., None])[..., 0]
    np.testing.assert_allclose(tensors.symmetric_solve(six, torch.from_numpy(right)), expected)
