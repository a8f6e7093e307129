import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from support import oblique_grid
from synthetic import QUICK, KnownPair, rigid, texture

import gaussiandir
from gaussiandir.gaussian.linear.search import all_turns
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import linear_motion
from gaussiandir.io.images.itk import image_of, volume_of

pytestmark = pytest.mark.filterwarnings("error::gaussiandir.RegistrationWarning", "error::RuntimeWarning")
ROOMY = oblique_grid((46, 54, 52), (1.9, 1.6, 1.7), (-8, 12, 3))


def folded_contrast(image):
    volume = volume_of(image)
    return image_of(Volume(np.minimum(volume.array / 300, 1) * (2 + np.cos((volume.array - 600) / 170)), volume.grid))


def test_no_turn_is_far_from_one_that_is_tried():
    turns = all_turns(np.ones(3, bool), 2500)
    np.testing.assert_allclose(turns @ turns.transpose(0, 2, 1), np.broadcast_to(np.eye(3), turns.shape), atol=1e-9)
    tried = Rotation.from_matrix(turns)
    gaps = [(tried * turn.inv()).magnitude().min() for turn in Rotation.random(50, rng=0)]
    assert np.degrees(max(gaps)) < 16


@pytest.mark.parametrize("degrees", [(0, 0, 180), (0, 180, 0), (50, -130, 35)], ids=["prone", "feet first", "any"])
def test_any_turn_is_found(degrees):
    pair = KnownPair(moving_grid=ROOMY, affine=rigid(degrees), bend=0)
    result = gaussiandir.register(pair.fixed, pair.moving, transform="rigid")
    assert pair.error(result) < 0.1
    assert result.report["search"]["tried"] != "headers"


def test_convincing_headers_skip_the_search():
    pair = KnownPair(affine=rigid((2, 0, -3), (1, 2, 0)), bend=0)
    result = gaussiandir.register(pair.fixed, pair.moving, transform="rigid")
    assert result.report["search"]["tried"] == "headers"
    assert result.report["linear"]["rotation"] == pytest.approx([2, 0, -3], abs=0.1)
    assert result.report["linear"]["shift"] == pytest.approx([1, 2, 0], abs=0.1)


def test_a_limb_that_fits_all_along_itself_is_doubted_without_trying_every_turn():
    across = (ROOMY.points() - ROOMY.centre) * [1.3, 1.3, 0]
    limb, random = texture(across), np.random.default_rng(0)
    scans = [image_of(Volume(limb + random.normal(0, 250, limb.shape) * (limb > 0), ROOMY)) for _ in range(2)]
    with pytest.warns(gaussiandir.RegistrationWarning, match="Another position"):
        result = gaussiandir.register(*scans, transform="rigid")
    assert result.report["search"]["tried"] == "square turns"


@pytest.mark.parametrize("similarity", ["auto", "mi", "mind"])
def test_a_turn_is_found_in_another_contrast(similarity):
    pair = KnownPair(moving_grid=ROOMY, affine=rigid((0, 90, 170), (3, 0, -4)), bend=0)
    result = gaussiandir.register(pair.fixed, folded_contrast(pair.moving), transform="rigid", similarity=similarity)
    assert pair.error(result) < 0.3


def test_two_halves_are_joined_where_they_overlap():
    pair = KnownPair(affine=rigid((0, 0, 8), (150, 0, 0)), bend=0)
    assert pair.error(gaussiandir.register(pair.fixed[:, :, :24], pair.moving[:, :, 15:], transform="rigid")) < 0.2


def test_a_single_slice_may_be_upside_down():
    grid = oblique_grid((1, 90, 110), (3, 1, 0.8), (0, 0, 20))
    pair = KnownPair(grid, grid, rigid((0, 0, 165)), bend=0)
    assert pair.error(gaussiandir.register(pair.fixed, pair.moving, transform="rigid")) < 0.1


def test_a_mirrored_scan_is_named_and_fails():
    pair = KnownPair()
    with pytest.warns(gaussiandir.RegistrationWarning) as caught:
        result = gaussiandir.register(pair.fixed, image_of(mirrored(volume_of(pair.moving))), **QUICK)
    assert result.status == "failed"
    assert "is mirrored" in str(caught[0].message)


def mirrored(volume):
    return Volume(volume.array[:, :, ::-1].copy(), volume.grid)


def test_an_affine_result_scales_and_a_rigid_one_never_does():
    pair = KnownPair(affine=rigid((4, 0, 6)) @ np.diag([1.06, 0.96, 1.02, 1]), bend=0)
    assert pair.error(gaussiandir.register(pair.fixed, pair.moving, transform="affine")) < 0.1
    transform = gaussiandir.register(pair.fixed, pair.moving, transform="rigid").transform
    matrix = np.reshape(sitk.AffineTransform(transform).GetMatrix(), (3, 3))
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(3), atol=1e-9)


def test_a_wrong_voxel_size_is_found_and_named():
    affine = np.diag([2.0, 2, 2, 1])
    pair = KnownPair(moving_grid=ROOMY.moved(affine), affine=affine, bend=0)
    with pytest.warns(gaussiandir.RegistrationWarning, match="voxel sizes"):
        assert pair.error(gaussiandir.register(pair.fixed, pair.moving, transform="affine")) < 0.3


def test_a_growing_lesion_does_not_pull_a_rigid_result():
    offsets, shift = ROOMY.points() - ROOMY.centre, np.array([3.0, -2, 1])
    fixed, moving = (
        image_of(Volume(texture(offsets - by) + 900 * (np.linalg.norm(offsets - by - size, axis=-1) < 2 * size), ROOMY))
        for by, size in ((0, 3), (shift, 6))
    )
    points = KnownPair().points
    moved = gaussiandir.register(fixed, moving, transform="rigid").fixed_to_moving(points)
    assert np.abs(moved - points - shift).max() < 0.15


@pytest.mark.parametrize("degrees", [(10, -20, 130), (25, 90, 0)])
def test_shifts_and_rotations_are_scipy_s(degrees):
    motion = linear_motion(rigid(degrees, (1, 2, 3), about=(5, 6, 7)), np.array([5.0, 6, 7]))
    assert motion.degrees == pytest.approx(degrees, abs=1e-4)
    assert motion.shift == pytest.approx([1, 2, 3])
