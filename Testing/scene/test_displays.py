"""The displays as a whole: following results, saved scenes, and bad input."""

import numpy as np
import pytest
import slicer
from display_support import add, add_points, copies, look_from_the_front, shown
from known_scene import CENTRE, ERRORS, KnownScene, field, motion

from gaussiandir.errors import InputError
from gaussiandir.scene.displays.shapes import watch_loading
from gaussiandir.scene.displays.switchboard import Displays

SWITCHES = "control_points", "field_arrows", "landmark_errors", "intensity_error"
MODES = "before", "after", "overlay", "checkerboard"


def node_ids():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def switched_on(displays):
    return [name for name in SWITCHES if displays.is_on(name)]


def test_a_new_result_in_the_same_node_reuses_the_displays_nodes(desktop):
    known = KnownScene()
    bare = node_ids()
    known.switch_all_on()
    full = node_ids()
    known.transform.SetAndObserveTransformFromParent(field(np.zeros_like))
    known.result.gaussians.GetTable().SetNumberOfRows(7)
    known.displays.follow(known.result)
    assert node_ids() == full and switched_on(known.displays) == list(SWITCHES)
    assert [row.error for row in known.displays.landmark_rows()] == [
        pytest.approx(row.before) for row in known.displays.landmark_rows()
    ]
    assert shown("control points").GetNumberOfControlPoints() == 7
    assert not slicer.util.arrayFromModelPointData(shown("field arrows"), "Length").any()
    known.displays.follow(None)
    assert node_ids() == bare and switched_on(known.displays) == [] and known.displays.landmark_rows() == []


def test_the_users_nodes_are_left_as_they_were(desktop):
    known = KnownScene(warped=False)
    theirs = [known.fixed, known.moving, known.transform, known.result.gaussians, *known.landmarks]
    theirs += [node.GetDisplayNode() for node in (known.fixed, known.moving, *known.landmarks)]
    times = [node.GetMTime() for node in theirs]
    known.switch_all_on()
    known.displays.set_field_arrows(True, anchors=known.landmarks[0])
    for mode in MODES:
        known.displays.compare(mode)
    known.displays.follow(None)
    assert [node.GetMTime() for node in theirs] == times
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(known.fixed), known.fixed_voxels)


@pytest.mark.parametrize("last", ["intensity_error", "overlay"])
def test_a_saved_scene_reopens_with_its_displays(desktop, tmp_path, last):
    known = KnownScene()
    look_from_the_front(CENTRE, 300)
    known.switch_all_on()
    known.displays.set_field_arrows(True, density=6, scale=1.5)
    if last == "overlay":
        known.displays.compare(last)
    known.displays.jump_to_landmark(0)
    rows, on = known.displays.landmark_rows(), switched_on(known.displays)
    pictures = {view: desktop.render(view).astype(int) for view in ("Red", "3D")}
    watch_loading()
    desktop.reopen_scene(tmp_path / "scene.mrb")

    displays = Displays(slicer.util.getNode("Owner"))
    assert (switched_on(displays), displays.arrow_density, displays.arrow_scale) == (on, 6, 1.5)
    assert displays.comparison == ("overlay" if last == "overlay" else "")
    assert displays.landmark_rows() == [pytest.approx(row, abs=1e-4) for row in rows]
    for view, picture in pictures.items():
        assert (np.abs(desktop.render(view) - picture).max(axis=-1) > 30).mean() < 0.002, view
    reopened = node_ids()
    displays.follow(type(known.result)(slicer.util.getNode("Result")))
    assert node_ids() == reopened and switched_on(displays) == on
    displays.follow(None)
    assert not slicer.util.getNodes("GaussianDIR *")


def test_everything_works_without_a_main_window(windowless):
    known = KnownScene()
    known.switch_all_on()
    known.displays.jump_to_landmark(len(ERRORS) - 1)
    for mode in MODES:
        known.displays.compare(mode)
        assert known.displays.comparison == mode


def test_arrow_options_are_kept_while_the_arrows_are_off(windowless):
    displays = KnownScene().displays
    assert (displays.arrow_density, displays.arrow_scale) == (16, 1)
    displays.set_field_arrows(False, density=5)
    displays.set_field_arrows(True, scale=2)
    displays.set_field_arrows(True, anchors=shown("arrow anchors"))
    assert (displays.arrow_density, displays.arrow_scale) == (5, 2)
    assert shown("arrow anchors").GetNumberOfControlPoints() == 5 * 4 * 4


def test_deleted_display_nodes_come_back(desktop):
    known = KnownScene()
    known.switch_all_on()
    for name in ("control point motion", "landmark errors", "arrow anchors"):
        slicer.mrmlScene.RemoveNode(shown(name))
    assert known.displays.landmark_rows() == []
    known.displays.follow(known.result)
    assert len(known.displays.landmark_rows()) == len(ERRORS)
    centres = known.centres[:40]
    np.testing.assert_allclose(copies("control point motion", 40)[:, -1], centres + motion(centres), atol=1e-4)


@pytest.mark.parametrize(
    ("deleted", "left"),
    [
        ("Gaussians", ["field_arrows", "landmark_errors", "intensity_error"]),
        ("exhale", ["control_points", "field_arrows", "intensity_error"]),
        ("anchors", ["control_points", "landmark_errors", "intensity_error"]),
        ("moving", ["control_points", "field_arrows", "landmark_errors"]),
        ("fixed", ["control_points"]),
        ("Result", []),
    ],
)
def test_following_switches_off_what_has_lost_a_node(desktop, deleted, left):
    known = KnownScene(warped=False)
    known.switch_all_on()
    known.displays.set_field_arrows(True, anchors=add_points([CENTRE], "anchors"))
    slicer.mrmlScene.RemoveNode(slicer.util.getNode(deleted))
    known.displays.follow(known.result)
    assert switched_on(known.displays) == left
    groups = {node.GetAttribute("GaussianDIR.Display") for node in slicer.mrmlScene.GetNodes()}
    assert groups == {None, *left}


def test_nothing_can_be_shown_without_a_result(windowless):
    displays = Displays(add("vtkMRMLScriptedModuleNode"))
    for name in SWITCHES:
        with pytest.raises(InputError, match="no result"):
            getattr(displays, f"set_{name}")(True)
        getattr(displays, f"set_{name}")(False)
    with pytest.raises(InputError, match="no result"):
        displays.compare("after")
    with pytest.raises(InputError, match="Switch on the landmark"):
        displays.jump_to_landmark(0)


def test_bad_input_is_refused_before_anything_changes(windowless):
    known = KnownScene()
    known.switch_all_on()
    displays, (fixed, moving) = known.displays, known.landmarks
    short, empty = add_points(known.true[:3], "short"), add_points([], "empty")
    unplaced, shuffled, gone = (add_points(known.true, name) for name in ("unplaced", "shuffled", "gone"))
    unplaced.UnsetNthControlPointPosition(2)
    shuffled.SwapControlPoints(0, 1)
    slicer.mrmlScene.RemoveNode(gone)
    refusals = {
        "different lengths, 8 and 3": lambda: displays.set_landmark_errors(True, fixed, short),
        '"empty", is empty': lambda: displays.set_landmark_errors(True, empty, moving),
        'Point 3 of "unplaced"': lambda: displays.set_landmark_errors(True, fixed, unplaced),
        "different orders": lambda: displays.set_landmark_errors(True, fixed, shuffled),
        "no list of moving": lambda: displays.set_landmark_errors(True, fixed, gone),
        "no list of fixed": lambda: displays.set_landmark_errors(True),
        "same list": lambda: displays.set_landmark_errors(True, fixed, fixed),
        "error map itself": lambda: displays.set_landmark_errors(True, shown("errors 0 to 1 mm"), short),
        "arrow anchors": lambda: displays.set_field_arrows(True, density=9, anchors=empty),
        "from 4 to 40": lambda: displays.set_field_arrows(True, density=41),
        "above 0": lambda: displays.set_field_arrows(True, scale=float("nan")),
        "no comparison called": lambda: displays.compare("flicker"),
        "no row 8": lambda: displays.jump_to_landmark(8),
        "no display called": lambda: displays.is_on("arrows"),
    }
    times = {node.GetID(): node.GetMTime() for node in slicer.mrmlScene.GetNodes()}
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()
    assert {node.GetID(): node.GetMTime() for node in slicer.mrmlScene.GetNodes()} == times
