import numpy as np
import pytest
from scipy import ndimage
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.phantoms.chest import breathing_phantom
from gaussiandir.phantoms.chest_anatomy import Label

SECTION = Grid((1, 140, 160), np.array([[0, 0, 2.1], [0, 1.9, 0], [1, 0, 0]]), np.array([5.0, -40, 0]), 2)


@pytest.fixture(scope="module", params=[oblique_grid((70, 84, 104), (4.0, -3.0, 3.2)), SECTION], ids=["3D", "2D"])
def phantom(request):
    return breathing_phantom(request.param)


def sample(volume, points, order=1):
    indices = volume.grid.world_to_index(points).T
    return ndimage.map_coordinates(volume.array.astype(float), indices, order=order, mode="nearest")


def points_of(labels, *wanted):
    return labels.grid.index_to_world(np.argwhere(np.isin(labels.array, wanted)))


def test_the_true_motion_aligns_the_lungs(phantom):
    points = points_of(phantom.fixed_labels, Label.RIGHT_LUNG, Label.LEFT_LUNG)
    fixed, moved = sample(phantom.fixed, points), phantom.fixed_to_moving(points)
    assert np.corrcoef(fixed, sample(phantom.moving, points))[0, 1] < 0.6
    assert np.corrcoef(fixed, sample(phantom.moving, moved))[0, 1] > 0.9
    assert np.mean(sample(phantom.fixed_labels, points, 0) == sample(phantom.moving_labels, moved, 0)) > 0.95


def test_landmarks_follow_the_motion_and_lie_on_vessels(phantom):
    assert 80 <= len(phantom.fixed_points) <= 200
    np.testing.assert_allclose(phantom.fixed_to_moving(phantom.fixed_points), phantom.moving_points, atol=1e-9)
    assert np.linalg.norm(phantom.moving_points - phantom.fixed_points, axis=1).mean() > 5
    assert np.percentile(sample(phantom.fixed, phantom.fixed_points), 10) > -720
    assert np.percentile(sample(phantom.moving, phantom.moving_points), 10) > -720


def test_breathing_out_shrinks_the_lungs_makes_them_denser_and_leaves_bone_still(phantom):
    inhale = phantom.fixed.array[phantom.fixed_labels.array == Label.RIGHT_LUNG]
    exhale = phantom.moving.array[phantom.moving_labels.array == Label.RIGHT_LUNG]
    assert inhale.dtype == exhale.dtype == np.int16
    assert exhale.size < 0.96 * inhale.size
    assert -870 < np.median(inhale) < np.median(exhale) - 10 < -780
    bone = points_of(phantom.fixed_labels, Label.BONE)
    assert np.median(sample(phantom.fixed, bone)) > 200
    assert np.linalg.norm(phantom.fixed_to_moving(bone) - bone, axis=1).mean() < 0.5


def test_the_default_chest_has_its_organs_where_a_person_does():
    phantom = breathing_phantom()
    centre = {label: points_of(phantom.fixed_labels, label).mean(axis=0) for label in Label}
    assert centre[Label.RIGHT_LUNG][0] < 0 < centre[Label.HEART][0] < centre[Label.LEFT_LUNG][0]
    assert centre[Label.LIVER][0] < 0
    assert centre[Label.LIVER][2] < centre[Label.TUMOUR][2] < centre[Label.RIGHT_LUNG][2]
    assert centre[Label.HEART][1] < 0 < centre[Label.BONE][1]
    assert len(phantom.fixed_points) == 200


def test_a_seed_repeats_and_each_scan_has_its_own_noise():
    first, again, other = (breathing_phantom(SECTION, seed=seed, depth=0) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.fixed.array, again.fixed.array)
    assert not np.array_equal(first.fixed_points[:20], other.fixed_points[:20])
    assert np.std(first.fixed.array - first.moving.array) == pytest.approx(12 * 2**0.5, rel=0.05)


@pytest.mark.parametrize("settings", [{"depth": -1}, {"depth": 41}, {"depth": np.nan}, {"seed": -1}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError, match="Choose"):
        breathing_phantom(**settings)
