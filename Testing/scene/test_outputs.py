"""What a result puts in the scene, and what it carries."""

import numpy as np
import pytest
import slicer
import vtk
from batch_support import RAS
from panel_support import (
    add,
    add_linear,
    add_pair,
    add_points,
    add_segments,
    distances,
    node_ids,
    snapshot,
    through,
    true_landmarks,
    voxel_centres,
    world_points,
)
from synthetic import rigid

from gaussiandir import InputError
from gaussiandir.geometry.transform import apply
from gaussiandir.scene.core.result import VERSION


@pytest.fixture
def result(logic, pair):
    return logic.register(*add_pair(pair), outputs=("warped", "jacobian", "magnitude"))


def test_outputs_are_named_and_agree_with_the_transform(result):
    nodes = result.transform, result.warped, result.jacobian, result.magnitude, result.gaussians
    suffixes = "", " warped", " Jacobian", " displacement", " Gaussians"
    assert [node.GetName() for node in nodes] == [f"Daily to Planning{suffix}" for suffix in suffixes]
    points = voxel_centres(result.fixed)[::4, ::4, ::4].reshape(-1, 3)
    lengths = distances(through(result.transform.GetTransformFromParent(), points), points)
    assert np.abs(slicer.util.arrayFromVolume(result.magnitude)[::4, ::4, ::4].ravel() - lengths).max() < 0.2
    assert result.moving.GetParentTransformNode() is None
    # SlicerRT's exporter looks for these.
    assert result.transform.GetNodeReference(result.transform.GetFixedNodeReferenceRole()) is result.fixed
    assert result.transform.GetNodeReference(result.transform.GetMovingNodeReferenceRole()) is result.moving


def test_the_gaussians_table_moves_as_the_transform_does(result):
    column = lambda name: slicer.util.arrayFromTableColumn(result.gaussians, name)  # noqa: E731
    centres, motion = (np.column_stack([column(prefix + axis) for axis in "ras"]) for prefix in ("", "motion_"))
    assert np.median(distances(through(result.transform.GetTransformFromParent(), centres), centres + motion)) < 1


def test_a_rerun_keeps_the_earlier_result_and_leaves_no_files(logic, result, pair):
    nodes = result.transform, result.warped, result.jacobian, result.magnitude, result.gaussians
    points, before = true_landmarks(pair)[0], snapshot()
    places = through(result.transform.GetTransformFromParent(), points)
    again = logic.register(result.fixed, result.moving, outputs=())
    after = snapshot()
    assert [after[node.GetID()] for node in nodes] == [before[node.GetID()] for node in nodes]
    assert np.array_equal(through(result.transform.GetTransformFromParent(), points), places)
    assert again.transform.GetName() == "Daily to Planning run 2" and logic.result == again != result
    assert (again.warped, again.jacobian, again.magnitude) == (None, None, None)
    assert after["files"] == []


def test_the_displays_of_a_rerun_reuse_their_nodes(logic, result, pair):
    logic.displays.set_control_points(True)
    logic.displays.set_field_arrows(True)
    logic.displays.set_landmark_errors(True, *map(add_points, true_landmarks(pair)))
    before = node_ids()
    again = logic.register(result.fixed, result.moving, outputs=())
    added = [slicer.mrmlScene.GetNodeByID(each) for each in node_ids() - before]
    assert {node for node in added if node.IsA("vtkMRMLStorableNode")} == {again.transform, again.gaussians}


def test_a_renamed_result_is_kept(logic, result):
    result.transform.SetName("Approved")
    kept = result.transform, result.warped
    again = logic.register(result.fixed, result.moving)
    assert again.transform is not kept[0] and again.warped is not kept[1]
    assert (result.transform.GetName(), result.warped) == ("Approved", kept[1])


@pytest.mark.parametrize("use", ["parent", "initial transform"])
def test_a_result_that_a_run_starts_from_is_kept(logic, result, use):
    if use == "parent":
        result.moving.SetAndObserveTransformNodeID(result.transform.GetID())
    initial = result.transform if use == "initial transform" else None
    again = logic.register(result.fixed, result.moving, initial_transform=initial)
    assert again.transform is not result.transform
    assert again.transform.GetName() != result.transform.GetName()
    assert again.report["moving"]["under_transform"] == (use == "parent")


def test_points_and_models_are_carried_from_where_they_are_displayed(logic, result, pair):
    start, true = true_landmarks(pair)
    placement = rigid((20, 0, -35), (9, 9, 9))
    own = apply(np.linalg.inv(placement), true)
    points, model, mesh = add_points(own, "Marks"), add("Model", "Mesh"), vtk.vtkPolyData()
    mesh.SetPoints(vtk.vtkPoints())
    for point in own:
        mesh.GetPoints().InsertNextPoint(point)
    model.SetAndObservePolyData(mesh)
    add_linear(placement, points, model)

    carried = logic.carry_to_fixed(points)
    assert carried.GetName() == "Marks on Planning"
    assert distances(world_points(carried), start).mean() < 0.4
    assert distances(slicer.util.arrayFromModelPoints(logic.carry_to_fixed(model)), start).mean() < 0.4
    assert np.allclose(world_points(points), true, atol=1e-3)
    assert np.allclose(slicer.util.arrayFromModelPoints(model), own, atol=1e-3)


@pytest.mark.parametrize("kind", ["label map", "plain volume", "segmentation"])
def test_contours_are_carried_onto_the_fixed_anatomy(logic, result, pair, kind):
    centre = pair.fixed_to_moving(pair.fixed_grid.centre + np.array([6, -4, 3]))
    ball = lambda lps: (distances(lps, centre) < 13).astype(np.uint8) * 7  # noqa: E731
    labels = add("ScalarVolume" if kind == "plain volume" else "LabelMapVolume", "Tumour")
    labels.CopyOrientation(result.moving)
    slicer.util.updateVolumeFromArray(labels, ball(voxel_centres(result.moving) * RAS))
    wanted = ball(pair.fixed_to_moving(voxel_centres(result.fixed) * RAS)) > 0

    if kind != "segmentation":
        carried = slicer.util.arrayFromVolume(logic.carry_to_fixed(labels))
        assert set(np.unique(carried)) == {0, 7}
    else:
        original = add_segments(labels)
        segment = original.GetSegmentation().GetNthSegmentID(0)
        voxels = lambda node, on: slicer.util.arrayFromSegmentBinaryLabelmap(node, segment, on)  # noqa: E731
        carried = voxels(logic.carry_to_fixed(original), result.fixed)
        assert np.array_equal(voxels(original, result.moving) > 0, slicer.util.arrayFromVolume(labels) > 0)
    assert 2 * (wanted & (carried > 0)).sum() / (wanted.sum() + (carried > 0).sum()) > 0.92


def test_a_carried_volume_is_the_warped_one(logic, result):
    carried, warped = (slicer.util.arrayFromVolume(n) for n in (logic.carry_to_fixed(result.moving), result.warped))
    assert np.corrcoef(carried.ravel(), warped.ravel())[0, 1] > 0.995


def test_what_cannot_be_carried_is_refused(logic, result):
    under = add_points([[0, 0, 0]])
    under.SetAndObserveTransformNodeID(result.transform.GetID())
    cases = {
        "Choose a segmentation": [None, "Daily", result.transform],
        "already on the fixed": [under, result.fixed, result.warped],
        "is empty": [add("Model"), add("ScalarVolume")],
    }
    before = snapshot()
    for message, nodes in cases.items():
        for node in nodes:
            with pytest.raises(InputError, match=message):
                logic.carry_to_fixed(node)
    assert snapshot() == before
    logic.result = None
    with pytest.raises(InputError, match="Register two volumes first"):
        logic.carry_to_fixed(under)


def test_a_result_from_a_newer_version_is_refused(logic, result):
    result.transform.SetAttribute(VERSION, "99")
    with pytest.raises(InputError, match="newer GaussianDIR"):
        logic.carry_to_fixed(result.moving)
