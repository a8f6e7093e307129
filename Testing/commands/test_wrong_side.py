"""Files that were given for the other scan."""

import numpy as np
import pytest
import SimpleITK as sitk

import gaussiandir
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.itk import volume_of
from gaussiandir.registration.inputs import read_inputs
from gaussiandir.results.report import Report, describe_scan

pytestmark = pytest.mark.usefixtures("workplace")
LABELS = "--fixed-labels {}_labels.nrrd --moving-labels {}_labels.nrrd"
POINTS = "--fixed-points {}.csv --moving-points {}.csv"


@pytest.mark.parametrize(("to", "other"), [("fixed", "moving"), ("moving", "fixed")])
def test_warp_warns_of_a_file_that_lies_on_the_scan_that_it_goes_to(run, to, other):
    assert "WARNING" not in run(f"warp result {other}_labels.nrrd --to {to} --out right.nrrd").err
    wrong = run(f"warp result {to}_labels.nrrd --to {to} --out wrong.nrrd")
    assert wrong.status == 0 and f"lies on the {to} scan's voxels" in wrong.err and f"--to {other}" in wrong.err


def test_on_one_grid_the_scan_is_known_by_its_voxels(run, pair):
    images = {"a.nrrd": pair.fixed, "b.nrrd": sitk.Resample(pair.moving, pair.fixed)}
    for name, image in images.items():
        sitk.WriteImage(image, name)
    scans = [describe_scan(name, pair.fixed_grid, volume_of(image)) for name, image in images.items()]
    gaussiandir.Result(Transform.linear(np.eye(4), pair.fixed_grid), Report.of("gaussian", *scans).entries).save("ab")
    assert "This image is the fixed scan" in run("warp ab a.nrrd --out wrong.nrrd").err
    for name in ("b.nrrd", "fixed_labels.nrrd"):
        assert "WARNING" not in run(f"warp ab {name} --out right.nrrd --overwrite").err


def test_evaluate_warns_of_swapped_labels_and_landmarks(run):
    command = f"evaluate result {LABELS} {POINTS}"
    assert "WARNING" not in run(command.format(*["fixed", "moving"] * 2)).err
    warned = run(command.format(*["moving", "fixed"] * 2)).err
    assert "fixed label map lies on the moving scan's" in warned and "the two lists are swapped" in warned


def test_landmarks_that_merely_fit_badly_are_not_called_swapped(pair):
    scores = gaussiandir.evaluate("result", fixed_points=pair.points, moving_points=pair.points + 0.1)
    assert scores["landmark_error"]["mean"] > scores["landmark_error_before"]["mean"] and not scores["warnings"]


def test_swapped_masks_are_noticed(pair):
    assert not read_inputs(pair.fixed, pair.moving, "fixed_labels.nrrd", "moving_labels.nrrd").notes
    with pytest.warns(gaussiandir.RegistrationWarning, match="fixed mask lies on the moving scan's voxels"):
        gaussiandir.register(pair.fixed, pair.moving, fixed_mask="moving_labels.nrrd", transform="rigid")


def test_python_takes_a_folder_for_a_result():
    with pytest.warns(gaussiandir.RegistrationWarning, match="to='moving'"):
        gaussiandir.warp_file("result", "fixed_labels.nrrd", "wrong.nrrd")
    with pytest.raises(gaussiandir.InputError, match="not a DICOM series"):
        gaussiandir.export_dicom("result", "dicom")
