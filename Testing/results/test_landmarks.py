import json

import numpy as np
import pytest
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.results.landmarks import landmark_error, snap_to_voxels


def test_summary_of_known_distances_survives_json():
    true = np.array([[5, 5, 5], [1, 2, 3], [-4, 0, 9]], np.float32)
    result = json.loads(json.dumps(landmark_error(true + np.float32([[3, 4, 0], [0, 0, -1], [2, 4, 4]]), true)))
    assert result.pop("per_point") == [5, 1, 6]
    assert result == pytest.approx({"mean": 4, "std": (14 / 3) ** 0.5, "median": 5, "p95": 5.9, "max": 6, "count": 3})


def test_unsigned_pixel_coordinates_do_not_wrap():
    assert landmark_error(np.uint8([[0, 0]]), np.uint8([[3, 4]]))["mean"] == 5


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (np.zeros((3, 3)), "different lengths, 3 and 2"),
        (np.zeros((2, 2)), "2D and the other 3D"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros(3), "one row"),
        (np.array([[0, 0, 0], [0, np.nan, 0]]), "Point 2"),
    ],
)
def test_unusable_lists_are_refused(predicted, message):
    with pytest.raises(InputError, match=message):
        landmark_error(predicted, np.zeros((2, 3)))


def test_snapping_rounds_the_displacement_and_not_the_position():
    grid, start = oblique_grid(spacing=(2.5, -1.5, 1.2)), np.array([[3.3, 4.4, 5.1]])
    end = start + np.array([1.4, -2.6, 0.4])
    snapped = snap_to_voxels(grid.index_to_world(start), grid.index_to_world(end), grid)
    np.testing.assert_allclose(grid.world_to_index(snapped), [[4.3, 1.4, 5.1]])


def test_2d_points_snap_to_pixels_but_not_to_voxels():
    grid = Grid((1, 9, 9), np.array([[0, 0, 0.5], [0, 2.0, 0], [1, 0, 0]]), np.zeros(3), 2)
    start, end = np.array([[0.1, 0.1]]), np.array([[1.2, 3.3]])
    np.testing.assert_allclose(snap_to_voxels(start, end, grid), [[1.1, 4.1]])
    with pytest.raises(InputError, match="image is 3D"):
        snap_to_voxels(start, end, oblique_grid())
