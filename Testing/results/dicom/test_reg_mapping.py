from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from reg_support import deformable_item, field_transform, frame_of, inner_points, linear_item, moved_by, write_reg
from support import oblique_grid
from synthetic import rigid, texture

import gaussiandir
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import apply
from gaussiandir.io.images.image_files import read_image
from gaussiandir.io.images.itk import image_of, volume_of

GRID = oblique_grid((6, 14, 17), (3.0, 2.0, 1.6))
NODES = oblique_grid((15, 13, 17), (4.0, 4.5, 3.5), (70, 20, -35))
VECTORS = 2 * np.sin(NODES.points()[..., [1, 2, 0]] / 11)
PRE, POST = rigid((5, -8, 12), (3, 1, -2)), rigid((-3, 2, 4), (-1, 2, 1)) @ np.diag([1.02, 1, 0.99, 1])
POINTS = inner_points(GRID)


def offsets_at(points):
    return moved_by(field_transform(image_of(Volume(VECTORS, NODES))), points) - points


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """`phase` shares the fixed scan's frame of reference; `moving` and `third` have their own."""
    folder, volume = tmp_path_factory.mktemp("scans"), Volume(texture((GRID.points() - GRID.centre) * 2) + 5, GRID)
    made = {name: write_series(volume, folder / name) for name in ("fixed", "moving", "third")}
    frame = frame_of(made["fixed"])
    phases = {name: write_series(volume, folder / name, FrameOfReferenceUID=frame) for name in ("phase", "next_phase")}
    return SimpleNamespace(**made, **phases, frame=frame, source=frame_of(made["moving"]))


@pytest.fixture
def deformable(scans, tmp_path):
    def write(vectors=VECTORS, nodes=NODES, frame=scans.source, **more):
        return write_reg(tmp_path / "REG0001", scans.frame, [deformable_item(frame, nodes, vectors, **more)])

    return write


def test_matrices_and_an_oblique_grid_follow_the_standards_equation(scans, deformable):
    result = gaussiandir.load(deformable(pre=PRE, post=POST), fixed=scans.fixed, moving=scans.moving)
    expected = apply(POST, apply(PRE, POINTS) + offsets_at(POINTS))
    np.testing.assert_allclose(result.fixed_to_moving(POINTS), expected, atol=1e-3)
    np.testing.assert_allclose(moved_by(result.transform, POINTS), expected, atol=1e-3)
    np.testing.assert_allclose(result.moving_to_fixed(expected), POINTS, atol=2e-3)
    assert (result.report["method"], result.status, result.warnings) == ("dicom-reg", "ok", [])


def test_images_are_warped_as_by_itk(scans, deformable):
    result = gaussiandir.load(deformable(), fixed=scans.fixed, moving=scans.moving)
    moving = image_of(read_image(scans.moving, "image"))
    transform = field_transform(image_of(Volume(VECTORS, NODES)))
    expected = sitk.Resample(moving, moving, transform, sitk.sitkLinear, 5, sitk.sitkFloat32)
    np.testing.assert_allclose(volume_of(result.warped).array, volume_of(expected).array, atol=0.6)
    with pytest.raises(InputError, match="not in the moving scan's frame"):
        result.warp_image(scans.fixed)


def test_rigid_matrices_run_from_moving_to_fixed_and_the_first_acts_first(scans, tmp_path):
    items = [linear_item(scans.frame, np.eye(4)), linear_item(scans.source, PRE, POST)]
    path = write_reg(tmp_path / "rigid.dcm", scans.frame, items)
    result = gaussiandir.load(path, fixed=scans.fixed, moving=scans.moving)
    np.testing.assert_allclose(result.moving_to_fixed(POINTS), apply(POST, apply(PRE, POINTS)), atol=1e-4)
    assert result.warnings == []
    with pytest.raises(InputError, match="`fixed`"):
        gaussiandir.load(path).warp_image(scans.moving)


def test_several_rigid_registrations_in_one_file(scans, tmp_path):
    items = [linear_item(scans.source, PRE), linear_item(frame_of(scans.third), POST)]
    path = write_reg(tmp_path / "rigid.dcm", scans.frame, items)
    with pytest.raises(InputError, match=r"holds 2 registrations.*`moving`"):
        gaussiandir.load(path)
    carried = gaussiandir.load(path, moving=scans.third).moving_to_fixed(POINTS)
    np.testing.assert_allclose(carried, apply(POST, POINTS), atol=1e-4)
    carried = gaussiandir.load(path, fixed=scans.moving, moving=scans.third).fixed_to_moving(POINTS)
    np.testing.assert_allclose(apply(POST, carried), apply(PRE, POINTS), atol=1e-4)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"fixed": "moving", "moving": "fixed"}, "runs the other way"),
        ({"fixed": "moving"}, "runs the other way"),
        ({"moving": "fixed"}, "runs the other way"),
        ({"fixed": "third"}, "fixed scan's frame of reference is not"),
        ({"fixed": "fixed", "moving": "third"}, "moving scan's frame of reference is not"),
    ],
)
def test_swapped_or_foreign_scans_are_refused(scans, deformable, tmp_path, roles, message):
    linear = write_reg(tmp_path / "rigid.dcm", scans.frame, [linear_item(scans.source, PRE)])
    for path in (deformable(), linear):
        with pytest.raises(InputError, match=message):
            gaussiandir.load(path, **{role: getattr(scans, name) for role, name in roles.items()})


def test_phases_in_one_frame_are_told_apart_by_their_slices(scans, deformable):
    path = deformable(frame=scans.frame, images=scans.phase)
    assert gaussiandir.load(path, fixed=scans.fixed, moving=scans.phase).warnings == []
    with pytest.raises(InputError, match="runs the other way"):
        gaussiandir.load(path, fixed=scans.phase, moving=scans.fixed)
    assert "another series" in gaussiandir.load(path, fixed=scans.fixed, moving=scans.next_phase).warnings[0]


def test_a_direction_that_cannot_be_checked_is_said(scans, deformable):
    assert "no DICOM scan was given" in gaussiandir.load(deformable()).warnings[0]
    result = gaussiandir.load(deformable(frame=scans.frame), fixed=scans.fixed, moving=scans.phase)
    assert "share one frame" in result.warnings[0]
    result = gaussiandir.load(deformable(frame=scans.frame, images=scans.phase), fixed=scans.phase, moving=scans.phase)
    assert "share one frame" in result.warnings[0]


def test_nothing_is_made_up_where_vectors_are_undefined(scans, deformable, tmp_path):
    vectors = np.ones((*GRID.shape, 3)) * GRID.axes[:, 2]
    vectors[:, :, :5] = np.nan
    result = gaussiandir.load(deformable(vectors, GRID), fixed=scans.fixed, moving=scans.moving)
    assert result.status == "doubtful" and "no motion in 29.4% of the fixed scan" in result.warnings[0]
    np.testing.assert_allclose(
        GRID.world_to_index(result.fixed_to_moving(GRID.index_to_world([2, 3, 5]))), [2, 3, 6], atol=1e-4
    )
    for undefined in ([2, 3, 4.5], [2, 3, 17]):
        with pytest.raises(InputError, match="1 of 2 points, such as number 2"):
            result.fixed_to_moving(GRID.index_to_world([[2, 3, 9], undefined]))
    with pytest.raises(InputError, match="defines no motion"):
        result.moving_to_fixed(GRID.index_to_world([2, 3, 3]))
    warped = volume_of(result.warp_image(scans.moving, fill=-7)).array
    assert (warped[:, :, :5] == -7).all()
    np.testing.assert_array_equal(warped[:, :, 5:-1], read_image(scans.moving, "image").array[:, :, 6:])
    np.testing.assert_array_equal(np.isnan(volume_of(result.displacement_field()).array), np.isnan(vectors))
    labels = image_of(Volume(np.ones(GRID.shape, np.uint8), GRID))
    scores = gaussiandir.evaluate(result, fixed_labels=labels, moving_labels=labels)
    assert scores["overlap"]["mean_dice"] == pytest.approx(2 * 11 / (11 + 17))
    assert scores["jacobian"] == pytest.approx({"min": 1, "max": 1, "folded_percent": 0}, abs=1e-4)
    with pytest.raises(InputError, match="undefined in places"):
        result.save(tmp_path / "saved")


def test_folds_are_reported_and_kept(scans, deformable):
    vectors = np.zeros((*GRID.shape, 3))
    vectors[:, :, 8] = 4 * GRID.axes[:, 2]
    result = gaussiandir.load(deformable(vectors, GRID), fixed=scans.fixed)
    assert result.status == "doubtful" and "folds" in result.warnings[0]
    assert gaussiandir.evaluate(result)["jacobian"]["folded_percent"] == pytest.approx(100 / 17)
    with pytest.raises(InputError, match="no inverse"):
        result.inverse()


def test_saved_as_an_ordinary_result(scans, deformable, tmp_path):
    gaussiandir.load(deformable(), fixed=scans.fixed, moving=scans.moving).save(tmp_path / "saved")
    carried = gaussiandir.load(tmp_path / "saved").fixed_to_moving(POINTS)
    np.testing.assert_allclose(carried, POINTS + offsets_at(POINTS), atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"GridDimensions": [4000, 4000, 4000]}, "more than the limit"),
        ({"GridDimensions": [17, 13, 14]}, "3,315 vectors for 3,094 nodes"),
        ({"GridDimensions": [17, 13]}, "part of its grid"),
        ({"GridResolution": [0.0, 1.0, 1.0]}, "spacing of 0"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "not perpendicular"),
        ({"ImagePositionPatient": None}, "part of its grid"),
        ({"VectorGridData": np.full(VECTORS.shape, np.nan, "<f4").tobytes()}, "Every vector"),
    ],
)
def test_impossible_grid(deformable, changes, message):
    dataset = pydicom.dcmread(path := deformable())
    dataset.DeformableRegistrationSequence[0].DeformableRegistrationGridSequence[0].update(changes)
    dataset.save_as(path)
    with pytest.raises(InputError, match=message):
        gaussiandir.load(path)


def test_files_that_are_no_whole_registration(scans, deformable):
    with pytest.raises(InputError, match="DICOM file of CT, not REG"):
        gaussiandir.load(scans.fixed / "IM00000")
    with pytest.raises(InputError, match="singular"):
        gaussiandir.load(deformable(pre=np.diag([1, 1, 0, 1])))
    whole = (path := deformable()).read_bytes()
    for length in (*range(132, 900, 37), len(whole) - 4):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            gaussiandir.load(path)
