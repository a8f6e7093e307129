import numpy as np
from scipy import ndimage
from support import oblique_grid

from gaussiandir.gaussian.sampling import draw_samples
from gaussiandir.geometry.grid import Volume


def test_bundles_lie_in_the_region_and_in_their_cell_and_hold_the_image_s_values():
    grid, random = oblique_grid(), np.random.default_rng(0)
    image, region = random.random(grid.shape, np.float32), np.linalg.norm(grid.points() - grid.centre, axis=-1) < 14
    samples = draw_samples(Volume(image, grid), Volume(region, grid), 6.0, 3000, random)
    points = samples.bundles[:, :3].transpose(0, 2, 1)
    indices = (points / grid.spacing).reshape(-1, 3).T
    hit = np.zeros_like(region)
    hit[tuple(np.rint(indices).astype(int))] = True
    np.testing.assert_array_equal(hit, region)
    assert np.abs(points - samples.cell_centres[samples.cells, None]).max() <= 3.001
    np.testing.assert_allclose(
        samples.bundles[:, 3].ravel(), ndimage.map_coordinates(image, indices, order=1), atol=1e-4
    )
    assert len(np.unique(samples.batches(200, 1600, random))) > 2950
