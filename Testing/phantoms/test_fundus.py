import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from gaussiandir.phantoms.fundus import phantom, phantom_pair

SIZE = 384


@pytest.fixture(scope="module")
def views():
    return phantom_pair(3, SIZE, shift=0.4, turn=10)


@pytest.fixture(scope="module")
def eye():
    return phantom(3, SIZE)


def test_a_seed_gives_one_eye_and_another_seed_another(eye, views):
    assert eye.pixels.dtype == np.uint8 and eye.pixels.shape == (SIZE, SIZE, 3)
    np.testing.assert_array_equal(eye.pixels, views.fixed)
    assert phantom(4, SIZE).vessels[eye.vessels].mean() < 0.3


def test_the_masks_mark_dark_vessels_and_a_pale_disc(eye):
    green = eye.pixels[..., 1].astype(float)
    surroundings = cv2.medianBlur(eye.pixels[..., 1], 15)
    assert 0.05 < eye.vessels.mean() < 0.2
    assert (green < surroundings)[eye.vessels].mean() > 0.75
    assert np.median(green[eye.disc]) > 1.3 * np.median(green[green > 0])
    assert not eye.pixels[:20, :20].any()


def test_the_map_lines_the_photographs_up_better_than_any_map_half_a_pixel_off(views):
    fixed, moving = (p[..., 1] / (cv2.blur(p[..., 1], (11, 11)) + 1.0) for p in (views.fixed, views.moving))
    points = np.argwhere(np.ones((SIZE, SIZE)))[::3]
    mapped = views.fixed_to_moving(points)
    shared = (np.linalg.norm(np.stack([points, mapped]) - SIZE / 2, axis=2) < 0.44 * SIZE).all(axis=0)
    own = fixed[points[shared, 1], points[shared, 0]]
    exact, *others = (
        np.corrcoef(own, map_coordinates(moving, (mapped[shared] + offset).T[::-1]))[0, 1]
        for offset in ([0, 0], [0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5])
    )
    assert exact > max(0.9, *others)


def test_the_views_are_as_far_apart_as_asked_and_no_homography_joins_them(views):
    centre = np.full(2, SIZE / 2)
    assert np.linalg.norm(views.fixed_to_moving(centre) - centre) == pytest.approx(0.4 * SIZE, rel=0.1)
    assert views.fixed_points.shape == (12, 2)
    assert (np.linalg.norm(np.vstack([views.fixed_points, views.moving_points]) - centre, axis=1) < 0.45 * SIZE).all()
    flat = cv2.findHomography(views.fixed_points, views.moving_points)[0]
    assert np.abs(cv2.perspectiveTransform(views.fixed_points[None], flat)[0] - views.moving_points).max() > 0.3


def test_views_that_do_not_overlap_have_no_landmarks():
    assert phantom_pair(0, 64, shift=1.1).moving_points.shape == (0, 2)
