import numpy as np
import pytest
from support import oblique_grid

from gaussiandir.geometry.grid import Volume
from gaussiandir.quality.region import worst_places
from gaussiandir.results.pictures.planes import planes_through


@pytest.mark.parametrize("degrees", [(14, -9, 21), (100, 170, -60)])
def test_planes_are_radiological_whatever_the_grid(degrees):
    grid = oblique_grid(degrees=degrees)
    planes = planes_through(grid.centre, grid, grid.points().reshape(-1, 3))
    left, posterior, inferior = [1, 0, 0], [0, 1, 0], [0, 0, -1]
    for plane, axes in zip(planes, [(left, posterior), (left, inferior), (posterior, inferior)], strict=True):
        points = plane.shaped(plane.points)
        steps = np.array([points[0, 1], points[1, 0]]) - points[0, 0]
        np.testing.assert_allclose(steps / np.linalg.norm(steps[0]), axes, atol=1e-9)
        np.testing.assert_allclose((plane.points - grid.centre) @ np.cross(*axes), 0, atol=1e-9)


def test_worst_places_come_largest_first_with_their_peaks():
    grid = oblique_grid((10, 10, 20))
    distances = np.zeros(grid.shape)
    distances[:, :, 10:] = np.nan
    distances[1, 1, 1], distances[5:7, 5:7, 5:7], distances[6, 5, 6] = 9, 3, 4
    large, small = worst_places(Volume(distances, grid), 2)
    assert (large["peak"], large["percent"], small["peak"]) == (4, 0.8, 9)
    np.testing.assert_allclose(large["point"], grid.index_to_world([6, 5, 6]))
