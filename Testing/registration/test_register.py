from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from support import oblique_grid
from synthetic import QUICK, KnownPair, rigid, texture

import gaussiandir
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.itk import image_of, volume_of

pytestmark = pytest.mark.filterwarnings("error::gaussiandir.RegistrationWarning", "error::RuntimeWarning")


def register(pair, fixed=None, moving=None, **options):
    return gaussiandir.register(
        pair.fixed if fixed is None else fixed, pair.moving if moving is None else moving, **QUICK | options
    )


def changed(image, change):
    volume = volume_of(image)
    return image_of(Volume(change(volume.array), volume.grid))


def ball(grid, centre, radius):
    return image_of(Volume((np.linalg.norm(grid.points() - centre, axis=-1) < radius).astype(np.uint8), grid))


def test_a_known_deformation_is_recovered_between_different_oblique_grids(pair, registered):
    assert pair.error(registered) < 0.3
    assert registered.report["similarity"]["before"] < 0.5 < 0.95 < registered.report["similarity"]["after"]
    assert (registered.status, registered.warnings, registered.report["jacobian"]["folded_percent"]) == ("ok", [], 0)


@pytest.mark.parametrize("similarity", ["ncc", "ssd"])
def test_the_other_similarities_work(pair, similarity):
    assert pair.error(register(pair, similarity=similarity, smoothness=0.01)) < 0.5


@pytest.mark.parametrize("prealign", ["rigid", "affine"])
@pytest.mark.parametrize("degrees", [(0, 0, 0), (10, -5, 40)])
def test_images_may_start_far_apart(degrees, prealign):
    pair = KnownPair(affine=rigid(degrees, (400, -250, 900)))
    assert pair.error(register(pair, prealign=prealign)) < 0.35


def test_a_small_field_of_view_is_found_in_a_large_one():
    affine = rigid(shift=(300, 0, 0))
    pair = KnownPair(moving_grid=oblique_grid((70, 75, 80), (2.2, 2, 2), centre=(365, -30, 95)), affine=affine)
    assert pair.error(register(pair)) < 0.4


@pytest.mark.parametrize("scale", [0.01, 30])
def test_defaults_follow_the_images_scale(scale):
    fixed, moving = (oblique_grid((36, 54, 62), np.multiply((2.2, 1.5, 1.4), scale), (turn, 5, 9)) for turn in (3, -11))
    pair = KnownPair(fixed, moving, scale=scale)
    assert pair.error(register(pair)) < 0.3


def test_left_handed_and_sheared_grids_work():
    fixed = oblique_grid((36, 54, 62), (-2.2, 1.5, 1.4))
    pair = KnownPair(replace(fixed, axes=fixed.axes + 0.01 * np.eye(3)))
    assert pair.error(register(pair)) < 0.3


@pytest.mark.parametrize(
    "grid",
    [
        Grid((1, 90, 110), np.array([[0, -0.2, 0.8], [0, 1.0, 0.16], [1, 0, 0]]), np.array([5.0, -9, 0]), dimension=2),
        oblique_grid((1, 90, 110), (3, 1, 0.8)),
        oblique_grid((90, 110, 1), (1, 0.8, 3)),
    ],
)
def test_a_single_slice_takes_the_same_path(grid, tmp_path):
    shift = np.eye(4)
    shift[:3, 3] = grid.axes @ (np.array([3, 4, -5]) * grid.free_axes)
    pair = KnownPair(grid, grid, shift)
    register(pair).save(tmp_path)
    result = gaussiandir.load(tmp_path)
    assert result.transform.GetDimension() == result.warped.GetDimension() == grid.dimension
    assert pair.error(result) < 0.3
    points = pair.points[:, : grid.dimension]
    np.testing.assert_allclose(result.inverse().fixed_to_moving(result.fixed_to_moving(points)), points, atol=0.1)


def speckled(value, share):
    return lambda array: np.where(np.random.default_rng(0).random(array.shape) < share, np.float32(value), array)


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array.astype(np.float64) * 1e-9,
        lambda array: array * np.float32(1e12) - np.float32(4e14),
        lambda array: np.clip(array / 5, 0, 255).astype(np.uint8),
        lambda array: np.where(array == 0, np.nan, array),
        speckled(np.nan, 0.02),
        speckled(np.inf, 0.001),
        speckled(1e9, 0.0005),
    ],
    ids=["tiny", "huge", "bytes", "nan background", "nan speckles", "infinities", "hot voxels"],
)
def test_awkward_intensities_just_work(pair, change):
    result = register(pair, changed(pair.fixed, change), changed(pair.moving, change))
    assert pair.error(result) < 0.35
    assert np.isfinite(sitk.GetArrayFromImage(result.warped)).all()


@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_a_lone_mask_hides_what_would_mislead(role):
    """Outside a ball, the images agree on no motion at all; inside it they agree on a shift."""
    grid = oblique_grid((36, 54, 62), (2.2, 1.5, 1.4))
    offsets, shift = grid.points() - grid.centre, np.array([3.0, 0, 0])
    inside = np.linalg.norm(offsets, axis=-1) < 16
    fixed, moving = (image_of(Volume(texture(offsets - inside[..., None] * by), grid)) for by in (0, shift))
    mask = ball(oblique_grid((30, 30, 30), (1, 1, 1), (50, 0, 0)), grid.centre, 12)
    with pytest.warns(gaussiandir.RegistrationWarning, match="counterpart") if role == "moving" else nullcontext():
        result = gaussiandir.register(fixed, moving, prealign="rigid", **QUICK, **{f"{role}_mask": mask})
    far_out = grid.centre + np.array([0, 24, 0])
    np.testing.assert_allclose(result.fixed_to_moving(grid.centre) - grid.centre, shift, atol=0.4)
    assert (result.fixed_to_moving(far_out) - far_out)[0] > 2


def test_masks_that_start_without_overlap_are_brought_together():
    pair = KnownPair(affine=rigid(shift=(200, 0, 0)))
    masks = {
        f"{role}_mask": ball(grid, grid.centre, 28)
        for role, grid in (("fixed", pair.fixed_grid), ("moving", pair.moving_grid))
    }
    assert pair.error(register(pair, **masks)) < 0.35


@pytest.mark.parametrize("linear", [True, False])
def test_an_initial_transform_is_the_start_and_is_part_of_the_result(linear):
    pair = KnownPair(affine=rigid((0, 0, 130), (60, 0, 0)))
    rough = rigid((0, 0, 128), (61, 1, 0))
    initial = sitk.AffineTransform(rough[:3, :3].ravel().tolist(), rough[:3, 3].tolist())
    if not linear:
        bump = sitk.BSplineTransformInitializer(pair.fixed, (2, 2, 2))
        bump.SetParameters(np.random.default_rng(0).normal(0, 2, bump.GetNumberOfParameters()).tolist())
        initial = sitk.CompositeTransform([initial, bump])
    result = register(pair, initial_transform=initial, prealign="none")
    assert pair.error(result) < 0.35
    assert result.report["jacobian"]["folded_percent"] == 0


def test_the_seed_alone_decides_the_result_even_in_two_threads_at_once(pair, registered):
    with ThreadPoolExecutor(2) as pool:
        same, other = pool.map(lambda seed: register(pair, seed=seed).fixed_to_moving(pair.points), (0, 1))
    np.testing.assert_array_equal(same, registered.fixed_to_moving(pair.points))
    assert 0 < np.abs(other - same).mean() < 0.2


def test_an_image_against_itself_stays_put(pair):
    assert np.abs(register(pair, moving=pair.fixed).fixed_to_moving(pair.points) - pair.points).max() < 0.15


def test_progress_rises_to_one_and_cancelling_stops_the_work(pair):
    fractions = []
    result = register(pair, threads=1, progress=lambda fraction, stage: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1], result.report["threads"]) == (0, 1, 1)
    assert len(set(fractions)) >= 10
    fractions = [0]
    with pytest.raises(gaussiandir.Cancelled):
        register(pair, progress=lambda fraction, stage: fractions.append(fraction), cancel=lambda: fractions[-1] > 0.3)
    assert fractions[-1] < 0.7


def test_unrelated_images_fail_loudly(pair):
    noise = changed(pair.moving, lambda array: np.random.default_rng(0).random(array.shape))
    with pytest.warns(gaussiandir.RegistrationWarning) as caught:
        result = register(pair, moving=noise)
    assert result.status == "failed"
    assert "No position was found" in str(caught[0].message)
    assert result.report["jacobian"]["folded_percent"] == 0


def test_images_left_apart_fail_loudly():
    with pytest.warns(gaussiandir.RegistrationWarning):
        assert register(KnownPair(affine=rigid(shift=(500, 0, 0))), prealign="none").status == "failed"


def test_the_caller_s_images_are_not_changed(pair):
    before = sitk.Hash(pair.fixed), sitk.Hash(pair.moving)
    register(pair, sharpen=1)
    assert (sitk.Hash(pair.fixed), sitk.Hash(pair.moving)) == before


def test_a_range_that_leaves_everything_dark_is_refused(pair):
    with pytest.raises(gaussiandir.InputError, match="left to compare"):
        gaussiandir.register(pair.fixed, pair.moving, intensity_min=0, intensity_max=65535)


def test_gaps_in_the_fixed_image_do_not_switch_the_heart_off(pair):
    fixed = sitk.Image(pair.fixed)
    fixed[:8, :, :] = float("nan")
    result = gaussiandir.register(fixed, pair.moving, preset="cardiac-mri", **QUICK)
    assert set(result.gaussians.parts) == {"heart", "body"}
