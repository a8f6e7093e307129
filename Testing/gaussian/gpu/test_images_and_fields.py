import numpy as np
import pytest
from support import oblique_grid

from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.geometry.transform import Transform

SHAPES = [(20, 26, 31), (1, 40, 33)]


def noise(shape, dtype=np.float32):
    return Volume(np.random.default_rng(0).uniform(0, 250, shape).astype(dtype), oblique_grid(shape))


def scattered(count):
    random = np.random.default_rng(0)
    return Gaussians.of(random.uniform(0, 80, (count, 3)), random.uniform(5, 9, count), random.normal(0, 2, (count, 3)))


@pytest.mark.parametrize(("total", "count"), [(1, 4), (24, 24), (301, 4), (301, 64)])
def test_neighbours_are_the_nearest(backend, total, count):
    centres, queries = scattered(total).centres, np.random.default_rng(1).uniform(-30, 110, (270, 3))
    found = backend.nearest(centres, queries, count)
    expected = np.argsort(np.linalg.norm(queries[:, None] - centres, axis=-1))[:, :count]
    assert found.dtype == np.int32
    np.testing.assert_array_equal(np.sort(found), np.sort(expected))


def test_neighbours_that_tie_are_each_taken_once(backend):
    centres = np.repeat(np.argwhere(np.ones((4, 4, 4))), 2, axis=0).astype(np.float32)
    found = backend.nearest(centres, centres, 9)
    assert all(len(set(row)) == 9 for row in found)
    assert np.linalg.norm(centres[found] - centres[:, None], axis=-1).max() < 1.5


@pytest.mark.parametrize(("total", "spread"), [(1, 3), (12, 3), (13, 3), (301, 3), (301, 0)])
def test_the_field_is_the_cpu_s_even_far_from_every_gaussian(backend, total, spread):
    random = np.random.default_rng(1)
    arguments = scattered(total), 12, random.uniform(-100, 180, (19, 3)), random.normal(0, spread, (16, 3))
    np.testing.assert_allclose(backend.blend(*arguments), NumbaBackend().blend(*arguments), atol=1e-3)


def test_no_points_have_no_field(backend):
    assert backend.blend(scattered(5), 4, np.empty((0, 3)), np.zeros((16, 3))).shape == (0, 3, 16)


def test_positions_that_are_not_numbers_are_refused(backend):
    with pytest.raises(FloatingPointError):
        backend.nearest(scattered(5).centres, np.full((1, 3), np.nan), 4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("blur", "dtype"), [(0, np.float32), (0.5, np.int16), (4, np.float32)])
def test_the_pyramid_is_the_host_s(backend, shape, blur, dtype):
    ours, expected = (each.coarsened(noise(shape, dtype), blur) for each in (backend, NumbaBackend()))
    assert ours.grid.matches(expected.grid) and ours.array.dtype == np.float32
    np.testing.assert_allclose(ours.array, expected.array, atol=1e-3)


def test_a_mask_is_blurred_into_shares(backend):
    mask = Volume(noise(SHAPES[0]).array > 100, oblique_grid(SHAPES[0]))
    np.testing.assert_allclose(backend.coarsened(mask, 3).array, NumbaBackend().coarsened(mask, 3).array, atol=1e-5)


@pytest.mark.parametrize(("shape", "dtype"), [(SHAPES[0], np.float64), (SHAPES[0], np.uint16), (SHAPES[1], np.int16)])
def test_the_warp_is_the_host_s(backend, shape, dtype):
    image, random = noise(shape, dtype), np.random.default_rng(2)
    grid, free = image.grid, image.grid.free_axes
    # The target reaches beyond the image, and the field covers only part of it.
    onto = grid.lattice(-2.3 * free, 1.3, shape)
    nodes = grid.lattice(1.1 * free, 2.7, np.array(shape) // 4 + 1)
    affine = np.eye(4)
    affine[:3, 3] = grid.axes @ (0.8 * free)
    field = Volume((random.normal(0, 0.2, (*nodes.shape, 3)) * free).astype(np.float32), nodes)
    ours, expected = (
        each.warped(image, onto, Transform(affine, field), 999).array for each in (backend, NumbaBackend())
    )
    assert ours.dtype == dtype and 0.1 < (expected == 999).mean() < 0.9
    difference = np.abs(ours.astype(float) - expected)
    assert difference.mean() < 1e-3 and difference.max() <= (1e-2 if dtype is np.float64 else 1)


def test_the_warp_by_a_linear_transform_is_the_host_s(backend):
    image, affine = noise(SHAPES[0]), np.eye(4)
    affine[:3] += np.random.default_rng(2).normal(0, 0.02, (3, 4))
    arguments = image, image.grid, Transform.linear(affine, image.grid), 999
    np.testing.assert_allclose(backend.warped(*arguments).array, NumbaBackend().warped(*arguments).array, atol=1e-2)


@pytest.mark.parametrize("shape", SHAPES)
def test_samples_fill_the_host_s_cells_and_repeat_with_the_seed(backend, shape):
    fine = noise(shape)
    image, region = NumbaBackend().coarsened(fine, 3), Volume(np.indices(shape).sum(axis=0) % 7 > 1, fine.grid)
    ours, again, expected = (
        each.draw_samples(image, region, 7.0, 500, np.random.default_rng(5))
        for each in (backend, backend, NumbaBackend())
    )
    np.testing.assert_array_equal(ours.bundles, again.bundles)
    np.testing.assert_array_equal(ours.cells, expected.cells)
    np.testing.assert_allclose(ours.cell_centres, expected.cell_centres, atol=1e-4)
    points = ours.bundles[:, :3].transpose(0, 2, 1)
    assert region.array[*np.rint(points / fine.grid.spacing).astype(int).T].all()
    indices = np.minimum(points / image.grid.spacing, np.array(image.grid.shape) - 1)
    np.testing.assert_allclose(ours.bundles[:, 3], values_at(image.array, indices, np.nan), atol=1e-2)
    offsets, host_offsets = (each.bundles[:, :3] - each.cell_centres[each.cells, :, None] for each in (ours, expected))
    assert np.abs(offsets).max() <= 3.501
    np.testing.assert_allclose(offsets.std(axis=2).mean(axis=0), host_offsets.std(axis=2).mean(axis=0), atol=0.06)
