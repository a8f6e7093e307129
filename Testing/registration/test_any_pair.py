"""Pairs that need no setting: what is chosen for them, and what it achieves."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support import oblique_grid
from synthetic import KnownPair, rigid, texture

import gaussiandir
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.phantoms.chest import breathing_phantom

pytestmark = pytest.mark.filterwarnings("error::gaussiandir.RegistrationWarning", "error::RuntimeWarning")
GRID = oblique_grid((40, 60, 64), (2.2, 1.5, 1.4))
OFFSETS = GRID.points() - GRID.centre


def image(values, grid=GRID):
    return image_of(Volume(values.astype(np.float32), grid))


def noisy(values, seed):
    return values + np.random.default_rng(seed).normal(0, 12, values.shape)


def motion(result):
    return sitk.GetArrayFromImage(result.displacement_field())


def test_an_image_against_itself_does_not_move_at_all(pair):
    assert np.abs(motion(gaussiandir.register(pair.fixed, pair.fixed))).max() < 0.01


def test_a_ct_without_air_is_not_rescaled_to_meet_its_untagged_copy():
    scan = image(texture(OFFSETS) / 4)
    result = gaussiandir.register(scan, scan, fixed_modality="ct")
    assert result.status == "ok"
    assert np.abs(motion(result)).max() < 0.1


def test_a_solid_scanned_twice_comes_out_rigid():
    pair = KnownPair(affine=rigid((3, -2, 5), (2, 1, -3)), bend=0)
    scans = volume_of(pair.fixed), volume_of(pair.moving)
    result = gaussiandir.register(*(image(noisy(scan.array, n), scan.grid) for n, scan in enumerate(scans)))
    assert result.transform.IsLinear()
    assert pair.error(result) < 0.1
    assert "no deformation" in result.report["choices"]["motion"]


def test_a_small_bump_in_a_noisy_solid_is_kept():
    bump = np.exp(-np.square(OFFSETS).sum(axis=-1, keepdims=True) / 2 / 9**2) * (3, 0, 0)
    result = gaussiandir.register(image(noisy(texture(OFFSETS + bump), 0)), image(noisy(texture(OFFSETS), 1)))
    assert (result.fixed_to_moving(GRID.centre) - GRID.centre)[0] > 1.8


def test_one_patient_is_not_scaled_and_two_subjects_are():
    pair = KnownPair(affine=np.diag([1.07, 1, 0.95, 1]), bend=1)
    same, different = (gaussiandir.register(pair.fixed, pair.moving, subjects=whose) for whose in ("same", "different"))
    assert same.report["linear"]["stretches"] == pytest.approx([1, 1, 1])
    assert different.report["linear"]["stretches"] == pytest.approx([1.07, 1, 0.95], abs=0.03)
    assert pair.error(different) < 0.35


def test_bone_stays_rigid_where_the_images_would_bend_it():
    pair, bone = KnownPair(GRID, GRID), np.linalg.norm(OFFSETS, axis=-1) < 13
    distance = np.linalg.norm(pair.fixed_to_moving(GRID.points()) - GRID.centre, axis=-1)
    scans = [
        image(np.where(values > 0, values / 4 - 150, -1000) + 700 * inside)
        for values, inside in zip(
            map(sitk.GetArrayFromImage, (pair.fixed, pair.moving)), (distance < 13, bone), strict=True
        )
    ]
    points = GRID.points()[distance < 9][::20]

    def bending(**settings):
        moved = gaussiandir.register(*scans, **settings).fixed_to_moving(points)
        lengths = [np.linalg.norm(each[:, None] - each, axis=-1) for each in (points, moved)]
        return np.abs(lengths[1] - lengths[0]).mean()

    assert bending() < 0.4 * bending(bone_stiffness=0)


@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_a_resection_does_not_drag_its_surroundings(role):
    pair = KnownPair(GRID, GRID, bend=1.5)
    distance = np.linalg.norm(OFFSETS - (8, -5, 4), axis=-1)
    images = {"fixed": pair.fixed, "moving": pair.moving}
    images[role] = image(np.where(distance < 11, 30, sitk.GetArrayFromImage(images[role])))
    result, around = gaussiandir.register(**images), GRID.points()[(distance > 13) & (distance < 17)]
    errors = np.linalg.norm(result.fixed_to_moving(around) - pair.fixed_to_moving(around), axis=1)
    assert np.quantile(errors, 0.95) < 0.8
    assert "one scan only" in result.report["choices"]["left_out"]


def test_empty_space_past_a_cut_does_not_pull_the_other_half_in(pair):
    half = image(np.where(np.arange(62) < 40, sitk.GetArrayFromImage(pair.fixed), 0), pair.fixed_grid)
    near_cut = pair.fixed_grid.points()[10:26, 15:40, 36].reshape(-1, 3)
    moved = gaussiandir.register(half, pair.moving).fixed_to_moving(near_cut)
    assert np.linalg.norm(moved - pair.fixed_to_moving(near_cut), axis=1).mean() < 0.6


@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_a_skull_in_one_scan_does_no_harm(role):
    pair = KnownPair(GRID, GRID, bend=1.5)
    images = {"fixed": pair.fixed, "moving": pair.moving}
    values = sitk.GetArrayFromImage(images[role])
    outside = ndimage.distance_transform_edt(values == 0, GRID.spacing)
    images[role] = image(values + 900 * ((outside > 2) & (outside < 9)))
    result, rind = gaussiandir.register(**images), GRID.points()[np.abs(np.linalg.norm(OFFSETS, axis=-1) - 25) < 1]
    assert np.linalg.norm(result.fixed_to_moving(rind) - pair.fixed_to_moving(rind), axis=1).mean() < 0.6
    assert "more tissue" in result.report["choices"]["left_out"]


@pytest.mark.parametrize("similarity", ["auto", "ssd"])
def test_gain_and_shading_do_no_harm(pair, similarity):
    moving = volume_of(pair.moving)
    shaded = image(1.7 * moving.array * np.exp(np.linspace(-0.4, 0.4, moving.grid.shape[2])), moving.grid)
    plain, spoilt = (gaussiandir.register(pair.fixed, each, similarity=similarity) for each in (pair.moving, shaded))
    assert pair.error(spoilt) < pair.error(plain) + 0.08


@pytest.mark.parametrize("similarity", ["auto", "mi"])
def test_another_contrast_is_recognised_and_followed(pair, similarity):
    moving = volume_of(pair.moving)
    result = gaussiandir.register(
        pair.fixed, image(np.where(moving.array > 0, 1300 - moving.array, 0), moving.grid), similarity=similarity
    )
    assert "two contrasts" in result.report["choices"]["scans"]
    assert pair.error(result) < 0.6


def test_two_masks_are_judged_by_their_overlap():
    x, y, z = np.moveaxis(OFFSETS, -1, 0)
    fixed = (x / 24) ** 2 + ((y - x**2 / 60) / 8) ** 2 + (z / 7) ** 2 < 1
    moving = ((x - 3) / 26) ** 2 + ((y - x**2 / 40 + 3) / 7) ** 2 + ((z - 2) / 8) ** 2 < 1
    result = gaussiandir.register(image(fixed), image(moving))
    carried = sitk.GetArrayFromImage(result.warp_labels(image_of(Volume(moving.astype(np.uint8), GRID)))) > 0
    assert 2 * (carried & fixed).sum() / (carried.sum() + fixed.sum()) > 0.92
    assert result.status == "ok"


def test_a_chest_gets_sliding_lungs_unasked_and_its_report_repeats_it():
    phantom = breathing_phantom(oblique_grid((60, 56, 76), (5, 4.5, 4.5), (0, 0, 0)))
    images = image_of(phantom.fixed), image_of(phantom.moving)
    result = gaussiandir.register(*images, effort="fast")
    assert set(result.gaussians.parts) == {"lungs", "body"}
    assert result.report["choices"]["scans"] == "fixed CT, moving CT; one contrast, one patient"
    again = gaussiandir.register(*images, settings=result.report["settings"])
    np.testing.assert_array_equal(motion(again), motion(result))
    assert set(gaussiandir.register(*images, effort="fast", sliding="none").gaussians.parts) == {"image"}


@pytest.mark.parametrize("shift", [0, 30])
def test_a_cine_pair_gets_its_heart_unasked(shift):
    grid = oblique_grid((8, 120, 130), (10, 2.2, 2.2))
    offsets = (grid.points() - grid.centre) @ (grid.axes / grid.spacing) * (0.2, 1, 1)
    radius = np.linalg.norm(offsets[..., 1:] - 20, axis=-1)
    diastole, systole = (
        image(noisy(np.where(radius < pool, 1100, np.where(radius < 36, 150, texture(offsets / 3.8))), pool), grid)
        for pool in (28, 19)
    )
    systole.SetOrigin(np.add(systole.GetOrigin(), (shift, 0, 0)))
    result = gaussiandir.register(diastole, systole)
    assert set(result.gaussians.parts) == {"heart", "body"}
    assert np.median(sitk.GetArrayFromImage(result.jacobian())[radius < 24]) < 0.65


def test_the_discrete_search_finds_motion_that_the_levels_miss():
    grid = oblique_grid((50, 70, 74), (1.8, 1.3, 1.3))
    fine = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 1.6 / grid.spacing)
    indices = np.indices(grid.shape, float)
    wave = 7 + np.sin(indices[1] * (2 * np.pi / 70))
    fixed = ndimage.map_coordinates(fine, [indices[0], indices[1], indices[2] + wave], order=1, mode="mirror")

    def error(**settings):
        result = gaussiandir.register(
            image(fixed, grid), image(fine, grid), prealign="none", subjects="same", levels=2, **settings
        )
        return np.linalg.norm(motion(result) - wave[..., None] * grid.axes[:, 2], axis=-1)[8:-8, 8:-8, 12:-12].mean()

    assert error() < 0.6
    with pytest.warns(gaussiandir.RegistrationWarning):
        assert error(discrete_search="off") > 2


@pytest.mark.parametrize("given", ["refine", "initial_transform"])
def test_a_linear_result_cannot_be_asked_of_what_bends(pair, registered, given):
    guides = {"fixed_guidance": pair.points[:1], "moving_guidance": pair.points[:1]}
    with pytest.raises(gaussiandir.InputError, match="deformable"):
        gaussiandir.register(pair.fixed, pair.moving, transform="rigid", **guides, **{given: registered.transform})


def test_a_rigid_result_cannot_start_from_a_scaling(pair):
    with pytest.raises(gaussiandir.InputError, match="scales or shears"):
        gaussiandir.register(
            pair.fixed, pair.moving, transform="rigid", initial_transform=sitk.ScaleTransform(3, (1.1, 1, 1))
        )


@pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")
def test_a_mask_on_one_slice_of_many_is_used():
    grid = oblique_grid((200, 40, 44), (0.4, 2, 2))
    pair, mask = KnownPair(grid, affine=rigid(shift=(2, 0, 0)), bend=0), np.zeros(grid.shape)
    mask[100, 8:32, 8:36] = 1
    assert (
        pair.error(gaussiandir.register(pair.fixed, pair.moving, fixed_mask=image(mask, grid), transform="rigid")) < 0.5
    )


def test_a_sagittal_slice_is_no_mask():
    grid = oblique_grid((90, 110, 1), (1, 0.8, 3))
    pair = KnownPair(grid, grid)
    assert gaussiandir.register(pair.fixed, pair.moving).report["settings"]["fixed_modality"] == "other"


def test_an_inverse_swaps_the_modalities_too(pair):
    result = gaussiandir.register(pair.fixed, pair.moving, transform="rigid", fixed_modality="mr")
    settings = result.inverse().report["settings"]
    assert (settings["fixed_modality"], settings["moving_modality"]) == ("other", "mr")
