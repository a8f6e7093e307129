import cv2
import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from gaussiandir.errors import NoReliableMatch
from gaussiandir.photograph import Matches
from gaussiandir.retina.pipelines.matches import Frame, Homography, Polynomial, ThinPlateSpline, consensus, trimmed

FRAME = Frame(np.array([310.0, 240]), 220)
MATRIX = np.array([[0.9, -0.3, 40], [0.25, 1.05, -17], [1e-4, -2e-4, 1]])
POINTS, ELSEWHERE = np.random.default_rng(0).uniform([90, 20], [530, 460], (2, 200, 2))


def projected(points):
    return cv2.perspectiveTransform(points[None], MATRIX)[0]


def cubic(points):
    x, y = points.T / 300
    return points + np.column_stack([5 * x * x * y - 3 * y**3 + 20, 4 * x * y + 2 * x**3])


def test_a_homography_maps_as_opencv_does_and_inverts():
    assert np.allclose(Homography(MATRIX)(POINTS), projected(POINTS))
    assert np.allclose(Homography(MATRIX).inverse()(projected(POINTS)), POINTS)


def test_a_cubic_is_recovered_and_a_quadratic_cannot_hold_it():
    quadratic, exact = (Polynomial.fit(Matches(POINTS, cubic(POINTS)), FRAME, degree) for degree in (2, 3))
    assert np.allclose(exact(ELSEWHERE), cubic(ELSEWHERE))
    assert np.abs(quadratic(ELSEWHERE) - cubic(ELSEWHERE)).max() > 0.5


@pytest.mark.parametrize("stiffness", [0, 1])
def test_the_spline_is_scipys(stiffness):
    moving = cubic(POINTS) + np.random.default_rng(1).normal(0, 1, POINTS.shape)
    wanted = RBFInterpolator(FRAME.unit(POINTS), moving, smoothing=stiffness)(FRAME.unit(ELSEWHERE))
    assert np.allclose(ThinPlateSpline.fit(Matches(POINTS, moving), FRAME, stiffness)(ELSEWHERE), wanted, atol=1e-4)


def test_consensus_keeps_just_the_true_matches():
    model, kept = consensus(Matches(POINTS, np.vstack([projected(POINTS[:60]), ELSEWHERE[60:]])), "homography", 1)
    assert np.array_equal(kept.fixed, POINTS[:60])
    assert np.abs(model(ELSEWHERE) - projected(ELSEWHERE)).max() < 0.05


@pytest.mark.parametrize("moving", [ELSEWHERE, 100 + ELSEWHERE / 1000], ids=["random", "collapsed"])
def test_consensus_refuses_matches_that_mean_nothing(moving):
    with pytest.raises(NoReliableMatch, match="8 are needed"):
        consensus(Matches(POINTS, moving), "similarity", 3)


def test_trimming_wins_back_matches_that_the_start_missed():
    matches = Matches(POINTS, np.vstack([cubic(POINTS[:150]), ELSEWHERE[150:] + 500]))
    start = Homography.affine(matches[:150])
    assert (matches[:150].misses(start) > 2).any()
    _, kept = trimmed(matches, start, lambda some: Polynomial.fit(some, FRAME, 3), [2, 0.1])
    assert len(kept) == 150
