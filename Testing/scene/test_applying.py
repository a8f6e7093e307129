"""The output selectors, and the button that applies a result to the moving volume."""

import json

import numpy as np
import pytest
import slicer
from panel_support import (
    add,
    add_linear,
    add_pair,
    add_points,
    choose,
    choose_pair,
    distances,
    landmark_error,
    open_panel,
    press_register,
    settle,
    snapshot,
    true_landmarks,
    world_points,
)
from synthetic import rigid

from gaussiandir import InputError
from gaussiandir.errors import FailedResult
from gaussiandir.scene.core.result import REPORT


def test_chosen_outputs_are_filled_applied_and_filled_again(desktop, replaying_worker, pair, tmp_path):
    widget = open_panel(desktop, replaying_worker)
    panel, (start, true) = widget.panel, true_landmarks(pair)
    _, moving = choose_pair(widget, pair)
    choose(panel.guidance.lists["fixed"], add_points(start[:1]))
    choose(panel.guidance.lists["moving"], guidance := add_points(true[:1]))
    transform, volume = panel.outputs.transform.addNode(), panel.outputs.volume.addNode()
    assert "replacing the output transform and the output volume" in panel.outputs.widget.text
    result = press_register(desktop, widget).result
    assert (result.transform, result.warped) == (transform, volume) and landmark_error(result, start, true) < 0.5
    assert slicer.util.arrayFromVolume(volume).shape == pair.fixed_grid.shape

    panel.result.apply.click()
    assert moving.GetParentTransformNode() is transform and distances(world_points(guidance), start[:1]) < 1
    assert not panel.run.register.enabled and "moving volume lies under" in panel.run.obstacle.text
    desktop.reopen_scene(tmp_path / "scene.mrb")
    settle(desktop)
    assert panel.result.apply.text.startswith("Undo")
    panel.result.apply.click()
    np.testing.assert_allclose(world_points(widget.logic.selection.moving_guidance), true[:1], atol=1e-3)
    earlier = widget.logic.result
    again = press_register(desktop, widget).result
    assert again == earlier and again.transform.GetName() == "Registration transform"
    assert panel.result.result.nodeCount() == 1
    panel.result.apply.click()
    assert again.moving.GetParentTransformNode() is again.transform


def test_a_replaced_volume_leaves_its_earlier_result_and_a_reused_transform_its_earlier_nodes(logic, pair):
    volumes = add_pair(pair)
    first = logic.register(*volumes, outputs=["warped", "jacobian"])
    warped = first.warped
    second = logic.register(*volumes, outputs=[], output_volume=warped)
    assert first.warped is None and second.warped is warped
    first.transform.SetName("Mine (failed)")
    third = logic.register(*volumes, output_transform=first.transform)
    assert third.jacobian is None and third.transform.GetName() == "Mine"


def test_an_output_never_replaces_an_input_or_a_scan(logic, pair):
    (fixed, moving), (other, _) = add_pair(pair), add_pair(pair)
    initial, parent, child = (add("Transform") for _ in range(3))
    for node in (fixed, child):
        node.SetAndObserveTransformNodeID(parent.GetID())
    refusals = {
        "is an input": {"output_volume": moving},
        "would be lost": {"output_volume": other},
        "not a plain volume": {"output_volume": add("LabelMapVolume")},
        "is the initial transform": {"output_transform": initial, "initial_transform": initial},
        "fixed volume lies under": {"output_transform": parent},
        "under another transform": {"output_transform": child},
        "cannot hold a deformation": {"output_transform": add("LinearTransform")},
        "not a transform": {"output_transform": other},
    }
    before = snapshot()
    for message, options in refusals.items():
        with pytest.raises(InputError, match=message):
            logic.start(fixed, moving, **options)
    assert snapshot() == before


def test_applying_keeps_the_parent_that_was_registered_and_replaces_any_other(logic, pair):
    (fixed, moving), (start, true) = add_pair(pair), true_landmarks(pair)
    plain = logic.register(fixed, moving)
    # The stand-in's transform is that of the unmoved pair, so the parent has to display the marks at their true places.
    marks = add_points(true - [5, 0, 0])
    parent = add_linear(rigid(shift=(5, 0, 0)), moving, marks)
    logic.register(fixed, moving)
    logic.apply_to_moving()
    assert moving.GetParentTransformNode() is parent and distances(world_points(marks), start).mean() < 0.5
    logic.apply_to_moving(False)
    np.testing.assert_allclose(world_points(marks), true, atol=1e-4)

    fixed.SetAndObserveTransformNodeID(parent.GetID())
    with pytest.raises(InputError, match="holds the fixed volume"):
        logic.apply_to_moving()
    moving.SetAndObserveTransformNodeID(add("Transform").GetID())
    with pytest.raises(InputError, match="the same one"):
        logic.apply_to_moving()
    logic.result = plain
    logic.apply_to_moving()
    assert moving.GetParentTransformNode() is plain.transform


def test_a_failed_or_hardened_result_is_not_applied(logic, pair):
    result = logic.register(*add_pair(pair))
    result.transform.SetAttribute(REPORT, json.dumps(result.report | {"status": "failed"}))
    with pytest.raises(FailedResult):
        logic.apply_to_moving()
    add_linear(rigid(shift=(5, 0, 0)), result.moving)
    result.moving.HardenTransform()
    with pytest.raises(InputError, match="has moved since"):
        logic.apply_to_moving(use_failed=True)
    slicer.util.arrayFromVolume(result.moving)[0] += 1
    with pytest.raises(InputError, match="has changed since"):
        logic.apply_to_moving(use_failed=True)
    assert result.moving.GetParentTransformNode() is None
