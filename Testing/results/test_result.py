import json

import numpy as np
import pytest
import SimpleITK as sitk
from synthetic import QUICK

import gaussiandir
from gaussiandir.geometry.transform import apply
from gaussiandir.io.images.itk import volume_of


@pytest.fixture
def folder(registered, tmp_path):
    registered.save(tmp_path / "résultat 结果")
    return tmp_path / "résultat 结果"


def values(image):
    return sitk.GetArrayFromImage(image)


def test_the_saved_transform_reproduces_the_saved_image_in_plain_itk(pair, folder):
    lowest = float(values(pair.moving).min())
    expected = sitk.Resample(
        pair.moving, pair.fixed, sitk.ReadTransform(folder / "transform.h5"), sitk.sitkLinear, lowest
    )
    warped = sitk.ReadImage(folder / "warped.nii.gz")
    np.testing.assert_allclose(values(warped), values(expected), atol=0.01)
    assert volume_of(warped).grid.matches(pair.fixed_grid)


def test_a_loaded_result_is_whole_and_can_be_saved_over_itself(pair, registered, folder):
    gaussiandir.load(folder).save(folder, overwrite=True)
    loaded = gaussiandir.load(folder)
    assert loaded.report == registered.report
    np.testing.assert_allclose(loaded.fixed_to_moving(pair.points), registered.fixed_to_moving(pair.points), atol=1e-5)
    np.testing.assert_array_equal(values(loaded.warped), values(registered.warped))
    np.testing.assert_array_equal(loaded.gaussians.centres, registered.gaussians.centres)


def test_a_report_repeats_its_registration(pair, registered, folder):
    again = gaussiandir.register(pair.fixed, pair.moving, settings=folder / "report.json")
    np.testing.assert_array_equal(again.fixed_to_moving(pair.points), registered.fixed_to_moving(pair.points))


def test_the_gaussians_are_in_the_world_s_frame(pair):
    # Only narrow, gently fitted Gaussians each move as the field does at their centre.
    options = {"spacing": 6.75, "smoothness": 0.15, "translation_rate": 0.015}
    gaussians = gaussiandir.register(pair.fixed, pair.moving, **QUICK, **options).gaussians
    inside = np.linalg.norm(gaussians.centres - pair.fixed_grid.centre, axis=1) < 20
    moved = apply(gaussians.affine, gaussians.centres + gaussians.translations)[inside]
    assert np.linalg.norm(moved - pair.fixed_to_moving(gaussians.centres[inside]), axis=1).mean() < 0.5


def test_points_and_images_go_back_the_right_way(pair, registered):
    true = pair.fixed_to_moving(pair.points)
    assert np.linalg.norm(registered.moving_to_fixed(true) - pair.points, axis=1).mean() < 0.3
    back = registered.warp_image(pair.fixed, to="moving")
    assert np.corrcoef(values(back).ravel(), values(pair.moving).ravel())[0, 1] > 0.99


def test_the_inverse_is_a_result_of_its_own(pair, registered, tmp_path):
    registered.inverse().save(tmp_path)
    itk = sitk.ReadTransform(tmp_path / "transform.h5")
    back = [itk.TransformPoint(point.tolist()) for point in registered.fixed_to_moving(pair.points)]
    assert np.linalg.norm(back - pair.points, axis=1).mean() < 0.03
    assert volume_of(gaussiandir.load(tmp_path).warped).grid.matches(pair.moving_grid)


def test_fields_come_on_the_user_s_grids(pair, registered):
    field, inverse = (volume_of(registered.displacement_field(on=space)) for space in ("fixed", "moving"))
    for volume, grid, carry in (
        (field, pair.fixed_grid, registered.fixed_to_moving),
        (inverse, pair.moving_grid, registered.moving_to_fixed),
    ):
        assert volume.grid.matches(grid)
        np.testing.assert_allclose(grid.points() + volume.array, carry(grid.points()), atol=0.005)


def test_an_image_from_elsewhere_is_refused_rather_than_warped_to_nothing(pair, registered):
    elsewhere = sitk.Image(pair.moving)
    elsewhere.SetOrigin((5000, 0, 0))
    with pytest.raises(gaussiandir.InputError, match="No part of this image"):
        registered.warp_image(elsewhere)


@pytest.mark.parametrize("name", ["transform.h5", "gaussians.npz", "report.json"])
def test_a_damaged_result_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(gaussiandir.InputError, match=name):
        gaussiandir.load(folder)


def test_pickled_gaussians_are_not_opened(folder):
    with np.load(folder / "gaussians.npz") as stored:
        arrays = dict(stored)
    np.savez(folder / "gaussians.npz", **arrays | {"parts": np.array([{}], object)})
    with pytest.raises(gaussiandir.InputError, match="damaged"):
        gaussiandir.load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "report.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(gaussiandir.InputError, match="Upgrade"):
        gaussiandir.load(folder)
