import numpy as np
import pytest
from support import oblique_grid

from gaussiandir import InputError
from gaussiandir.dense.random_warp import random_warp, tissue_mask
from gaussiandir.geometry.grid import Volume

GRID = oblique_grid((40, 46, 51))
OFFSETS = np.moveaxis(np.indices(GRID.shape), 0, -1) - np.array([19, 23, 25])
BALL = np.linalg.norm(OFFSETS, axis=-1) < 12


@pytest.mark.parametrize(("voxels", "sigma"), [(1, None), (3, None), (3, 4.0)])
def test_the_tissue_moves_as_far_as_stated_and_nothing_folds(voxels, sigma):
    warp = random_warp(GRID, BALL, voxels, sigma=sigma)
    mapped = warp.fixed_to_moving.map_grid(GRID, GRID)
    lengths = np.linalg.norm(mapped - np.moveaxis(np.indices(GRID.shape), 0, -1), axis=-1)[BALL]
    assert lengths.mean() == pytest.approx(voxels, rel=1e-4)
    assert warp.errors(warp.points).mean() == pytest.approx(voxels, rel=1e-4)
    assert np.linalg.det(np.stack(np.gradient(mapped, axis=(0, 1, 2)), axis=-1)).min() > 0.1


def test_the_seed_decides_the_warp():
    first, again, other = (random_warp(GRID, BALL, 2, seed=seed) for seed in (5, 5, 6))
    assert first.errors(again.fixed_to_moving.map_points(first.points)).max() == 0
    assert first.errors(other.fixed_to_moving.map_points(first.points)).mean() > 1


def test_the_deformed_image_holds_each_value_where_the_warp_takes_it():
    warp = random_warp(GRID, BALL, 3)
    sources = np.stack([warp.deformed(Volume(ramp, GRID)).array for ramp in np.indices(GRID.shape, np.float32)], -1)
    there = GRID.world_to_index(warp.fixed_to_moving.map_points(GRID.index_to_world(sources[BALL])))
    np.testing.assert_allclose(there, np.argwhere(BALL), atol=0.01)


def test_tissue_is_found_despite_noise_and_a_few_blazing_voxels():
    image = np.random.default_rng(0).normal(100 + 50 * BALL, 10)
    image[19, 23, 25:27] = 60_000
    found = tissue_mask(Volume(image, GRID))
    assert 2 * (found & BALL).sum() / (found.sum() + BALL.sum()) > 0.9


def test_a_blank_volume_and_too_large_a_warp_are_refused():
    with pytest.raises(InputError, match="No tissue"):
        random_warp(GRID, tissue_mask(Volume(np.full(GRID.shape, 7.0), GRID)), 2)
    with pytest.raises(InputError, match="out of the volume"):
        random_warp(GRID, BALL, 60)
