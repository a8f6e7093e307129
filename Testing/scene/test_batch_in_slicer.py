"""The batch module, run by Slicer's own CLI logic."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from batch_support import QUICK_PARAMETERS, RAS, SCRIPT, add_volume

from gaussiandir.settings import Settings

OUTPUT_CLASSES = {
    "outputTransform": "Transform",
    "outputVolume": "ScalarVolume",
    "outputJacobian": "ScalarVolume",
    "outputMagnitude": "ScalarVolume",
    "outputControlPoints": "MarkupsFiducial",
    "outputLandmarkErrors": "Table",
}


@pytest.fixture
def module(windowless):
    return windowless.load_cli(SCRIPT)


@pytest.fixture
def given(module, pair):
    return {
        "fixedVolume": add_volume(pair.fixed),
        "movingVolume": add_volume(pair.moving),
        "outputTransform": new_node("Transform"),
        **QUICK_PARAMETERS,
    }


def new_node(kind):
    return slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node")


def add_points(lps, names=()):
    node = new_node("MarkupsFiducial")
    slicer.util.updateMarkupsControlPointsFromArray(node, lps * RAS)
    for index, name in enumerate(names):
        node.SetNthControlPointLabel(index, name)
    return node


def returned(node, name):
    return float(node.GetParameterAsString(name))


def carried(transform, lps):
    return np.array([transform.GetTransformFromParent().TransformPoint(point) for point in lps * RAS]) * RAS


def test_every_output_reaches_the_scene(windowless, module, given, pair, tmp_path):
    true = pair.fixed_to_moving(pair.points)
    names = ["=SUM(A1)", "tab\there", "<b>é, ü</b>", 'the "apex" \\']
    outputs = {name: new_node(kind) for name, kind in OUTPUT_CLASSES.items()}
    files = {"outputReport": str(tmp_path / "a report.json"), "outputGaussians": str(tmp_path / "gaussians.npz")}
    landmarks = {"fixedPoints": add_points(pair.points, names), "movingPoints": add_points(true)}
    node = slicer.cli.createNode(module, given | outputs | files | landmarks)
    node.StartContinuousOutputUpdate()
    slicer.cli.run(module, node)
    windowless.wait_until(lambda: not node.IsBusy(), timeout=300)

    assert node.GetStatus() == node.Completed, node.GetErrorText()
    assert not node.GetErrorText()
    assert "Stage: Reading the images\n" in node.GetOutputText()
    errors = np.linalg.norm(carried(outputs["outputTransform"], pair.points) - true, axis=1)
    assert errors.mean() < 0.3
    assert given["movingVolume"].GetParentTransformNode() is None

    assert (node.GetParameterAsString("status"), node.GetParameterAsString("warnings")) == ("ok", "none")
    assert returned(node, "meanLandmarkError") == pytest.approx(errors.mean(), abs=0.02)
    assert returned(node, "meanLandmarkErrorBefore") == pytest.approx(np.linalg.norm(true - pair.points, axis=1).mean())
    assert returned(node, "similarityBefore") < 0.9 < returned(node, "similarityAfter")
    assert returned(node, "foldedPercent") == 0

    table = outputs["outputLandmarkErrors"]
    rows = [[table.GetCellText(row, column) for column in range(3)] for row in range(table.GetNumberOfRows())]
    by_number = sorted(rows, key=lambda row: int(row[0]))
    assert [float(row[2]) for row in by_number] == pytest.approx(errors, abs=0.05)
    assert [float(row[2]) for row in rows] == sorted((float(row[2]) for row in rows), reverse=True)
    assert [row[1] for row in by_number[:4]] == ["'=SUM(A1)", "tab here", "<b>é, ü</b>", "the 'apex' /"]

    fixed, warped = (slicer.util.arrayFromVolume(each) for each in (given["fixedVolume"], outputs["outputVolume"]))
    assert np.corrcoef(fixed.ravel(), warped.ravel())[0, 1] > 0.98
    for name in ("outputJacobian", "outputMagnitude"):
        assert outputs[name].GetOrigin() == pytest.approx(given["fixedVolume"].GetOrigin())
        assert slicer.util.arrayFromVolume(outputs[name]).shape == fixed.shape
    centres = slicer.util.arrayFromMarkupsControlPoints(outputs["outputControlPoints"]) * RAS
    assert centres == pytest.approx(np.load(files["outputGaussians"])["centres"])
    assert (
        len(centres)
        == returned(node, "gaussianCount")
        == json.loads(Path(files["outputReport"]).read_text())["gaussians"]
    )
    assert not list(Path(slicer.app.temporaryPath).iterdir())


def test_untouched_settings_are_the_presets(module, given, tmp_path):
    report = tmp_path / "report.json"
    changes = {"preset": "lung-ct", "sliding": "none", "intensityMin": -1e6, "intensityMax": 2000, "levels": 2}
    node = slicer.cli.runSync(module, None, given | changes | {"outputReport": str(report), "keepFailed": True})

    assert node.GetStatus() == node.Completed, node.GetErrorText()
    used = json.loads(report.read_text())["settings"]
    preset = Settings.from_preset("lung-ct")
    assert (preset.prealign, preset.slip) != (Settings().prealign, Settings().slip)
    assert (used["prealign"], used["slip"], used["spacing"]) == (preset.prealign, preset.slip, preset.spacing)
    assert (used["sliding"], used["intensity_min"], used["batch_size"]) == ("none", -1e6, given["batchSize"])


def test_a_mask_and_an_initial_transform_are_used(module, given, pair, tmp_path):
    far = np.array([400.0, -300.0, 0.0])
    given["movingVolume"].SetOrigin(given["movingVolume"].GetOrigin() + far * RAS)
    initial, matrix = new_node("LinearTransform"), np.eye(4)
    matrix[:3, 3] = -(far + pair.affine[:3, :3] @ pair.fixed_grid.centre + pair.affine[:3, 3]) * RAS
    matrix[:3, 3] += pair.fixed_grid.centre * RAS
    slicer.util.updateTransformMatrixFromArray(initial, matrix)
    mask = add_volume(pair.fixed > 100, "vtkMRMLLabelMapVolumeNode")
    report = tmp_path / "report.json"
    extra = {"initialTransform": initial, "fixedMask": mask, "prealign": "none", "outputReport": str(report)}
    node = slicer.cli.runSync(module, None, given | extra)

    assert node.GetStatus() == node.Completed, node.GetErrorText()
    errors = carried(given["outputTransform"], pair.points) - far - pair.fixed_to_moving(pair.points)
    assert np.linalg.norm(errors, axis=1).mean() < 0.4
    assert json.loads(report.read_text())["fixed"]["masked"]
    assert np.isnan(returned(node, "meanLandmarkError"))


def test_slicers_leftovers_are_replaced_but_the_users_files_are_not(module, given, tmp_path):
    report, points = tmp_path / "report.json", new_node("MarkupsFiducial")
    node = slicer.cli.createNode(module, given | {"outputReport": str(report), "outputControlPoints": points})
    slicer.cli.runSync(module, node, delete_temporary_files=False)
    assert list(Path(slicer.app.temporaryPath).glob("*.h5"))
    first = report.read_text()

    slicer.cli.runSync(module, node, {"spacing": 12}, delete_temporary_files=False)
    assert node.GetStatus() == node.CompletedWithErrors
    assert "already exists" in node.GetErrorText()
    assert report.read_text() == first

    slicer.cli.runSync(module, node, {"outputReport": str(tmp_path / "second.json")})
    assert node.GetStatus() == node.Completed, node.GetErrorText()
    assert points.GetNumberOfControlPoints() == returned(node, "gaussianCount")
    assert points.GetNumberOfControlPoints() != json.loads(first)["gaussians"]


def test_an_input_node_is_not_overwritten(module, given, pair):
    node = slicer.cli.runSync(module, None, given | {"outputVolume": given["movingVolume"]})
    assert node.GetStatus() == node.CompletedWithErrors
    assert node.GetErrorText().startswith("error: outputVolume would replace movingVolume.")
    assert np.array_equal(slicer.util.arrayFromVolume(given["movingVolume"]), sitk.GetArrayViewFromImage(pair.moving))


def test_a_failed_registration_loads_nothing_unless_it_is_kept(module, given):
    noise = slicer.util.arrayFromVolume(given["movingVolume"])
    noise[:] = np.random.default_rng(0).normal(size=noise.shape)
    node = slicer.cli.runSync(module, None, given)
    assert node.GetStatus() == node.CompletedWithErrors
    assert "THE REGISTRATION FAILED" in node.GetErrorText()
    assert given["outputTransform"].IsLinear()

    slicer.cli.runSync(module, node, {"keepFailed": True})
    assert node.GetStatus() == node.Completed
    assert node.GetParameterAsString("status") == "failed"
    assert "No position was found" in node.GetParameterAsString("warnings")
    assert not given["outputTransform"].IsLinear()


def test_cancelling_leaves_nothing(windowless, module, given, tmp_path):
    node = slicer.cli.createNode(module, given | {"steps": 100_000, "outputReport": str(tmp_path / "report.json")})
    node.StartContinuousOutputUpdate()
    slicer.cli.run(module, node)
    windowless.wait_until(lambda: "Stage: Fitting" in node.GetOutputText() and node.GetProgress() > 0, timeout=300)
    assert windowless.progress_message(node).startswith("Fitting")
    node.Cancel()
    windowless.wait_until(lambda: node.GetStatus() == node.Cancelled)
    windowless.wait_until(lambda: not list(Path(slicer.app.temporaryPath).iterdir()))
    assert given["outputTransform"].IsLinear()
    assert not list(tmp_path.iterdir())
