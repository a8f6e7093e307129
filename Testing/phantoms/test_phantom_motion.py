import numpy as np
import pytest

from gaussiandir.phantoms.chest import DEEPEST_BREATH, Breath

POINTS = np.random.default_rng(0).uniform((-160, -120, -200), (160, 120, 200), (60_000, 3)).T


@pytest.mark.parametrize("coronal", [False, True])
def test_the_deepest_breath_neither_folds_nor_loses_its_inverse(coronal):
    breath = Breath.of_depth(DEEPEST_BREATH, coronal=coronal)
    moved = breath.inhale_to_exhale(POINTS)
    jacobians = np.stack([breath.inhale_to_exhale(POINTS + step[:, None]) - moved for step in 1e-4 * np.eye(3)]) / 1e-4
    assert np.linalg.det(jacobians.T).min() > 0.2
    np.testing.assert_allclose(breath.exhale_to_inhale(moved[:, :2000]), POINTS[:, :2000], atol=1e-6)


@pytest.mark.parametrize("depth", [0, 14, 30])
def test_the_motion_peaks_at_depth_by_the_diaphragm_and_fades_to_the_apex(depth):
    lengths = np.linalg.norm(Breath.of_depth(depth).inhale_to_exhale(POINTS) - POINTS, axis=0)
    assert lengths.max() == pytest.approx(depth, rel=0.04, abs=1e-9)
    assert lengths[np.abs(POINTS[2] + 70) < 30].max() == pytest.approx(depth, rel=0.04, abs=1e-9)
    assert lengths[POINTS[2] > 105].max() <= 0.2 * depth + 1e-9


def test_the_lung_slides_along_a_still_wall():
    either_side = np.array([[-117.0, 0, -60], [-128.0, 0, -60]]).T
    lung, wall = (Breath.of_depth(14).inhale_to_exhale(either_side) - either_side).T
    assert lung[2] > 9
    assert np.linalg.norm(wall) < 0.5
