"""Runs that are refused, stopped or lost. Each must say why, and leave the scene as it was."""

import os
from pathlib import Path

import numpy as np
import pytest
import slicer
from panel_support import (
    add,
    add_linear,
    add_pair,
    add_segments,
    choose,
    choose_pair,
    load_logic,
    open_panel,
    press_register,
    settle,
    snapshot,
    substitute_worker,
    type_into,
)
from synthetic import QUICK

from gaussiandir import Cancelled, InputError, RegistrationWarning
from gaussiandir.scene import dependencies


def add_array(array, kind):
    node = add(kind, kind)
    slicer.util.updateVolumeFromArray(node, array)
    return node


def start_stalling(desktop, widget):
    widget.panel.run.register.click()
    desktop.wait_until(lambda: widget.panel.run.stage.text == "Thinking" and widget.panel.run.progress.value == 40)
    return widget.logic.running


def wait_for_the_end(desktop, tmp_path):
    process = Path("/proc", (tmp_path / "pid").read_text())
    desktop.wait_until(lambda: not process.exists() and not os.listdir(slicer.app.temporaryPath))  # noqa: PTH208
    settle(desktop)


def test_bad_input_is_refused_before_anything_starts(windowless, pair):
    logic, (fixed, moving) = load_logic(windowless), add_pair(pair)
    nothing = add_array(np.zeros((4, 4, 4), np.uint8), "LabelMapVolume")
    organs = add_segments(add_array(np.arange(27, dtype=np.uint8).reshape(3, 3, 3) % 3, "LabelMapVolume"))
    organs.GetSegmentation().AddEmptySegment("Blank")
    colours = add_array(np.ones((4, 4, 4, 3), np.uint8), "VectorVolume")
    parent = add_linear(np.eye(4), moving)
    cases = [
        ({"fixed": None, "moving": None}, "Choose a fixed and a moving volume"),
        ({"moving": "Daily"}, "not a node of the scene"),
        ({"moving": fixed}, "are the same"),
        ({"moving": colours}, "several values in each voxel"),
        ({"fixed": add("ScalarVolume")}, "has no voxels"),
        ({"fixed": organs}, "is not a volume"),
        ({"fixed_mask": nothing}, "fixed mask is empty"),
        ({"moving_mask": organs, "moving_segment": "Blank"}, "moving mask is empty"),
        ({"fixed_mask": add("Segmentation")}, "has no segments"),
        ({"fixed_mask": organs}, "Choose one segment"),
        ({"fixed_mask": moving}, "neither a segmentation nor a label map"),
        ({"initial_transform": fixed}, "is not a transform"),
        ({"initial_transform": parent}, "would count twice"),
        ({"initial_transform": add_linear(np.diag([-1.0, 1, 1, 1]))}, "mirrors or flattens"),
        ({"outputs": ["jacobean"]}, "no output called 'jacobean'"),
        ({"preset": "lungs"}, "no preset called"),
        ({"steps": -1}, "steps cannot be -1"),
        ({"stepz": 1}, "Did you mean steps"),
    ]
    before = snapshot()
    for arguments, message in cases:
        with pytest.raises(InputError, match=message):
            logic.start(**{"fixed": fixed, "moving": moving} | arguments)
            pytest.fail(f"not refused: {message}")
        assert snapshot() == before and logic.running is None


def test_register_is_disabled_and_says_why(desktop, pair):
    widget = open_panel(desktop)
    panel, (fixed, moving) = widget.panel, add_pair(pair)

    def obstacle():
        settle(desktop)
        assert panel.run.register.enabled != panel.run.obstacle.visible
        return panel.run.obstacle.text

    assert obstacle() == "Choose a fixed and a moving volume."
    choose(panel.volumes.fixed, fixed)
    choose(panel.volumes.moving, fixed)
    assert "are the same" in obstacle()
    choose(panel.volumes.moving, add_array(np.ones((4, 4, 4, 3), np.uint8), "VectorVolume"))
    assert "several values" in obstacle()
    choose(panel.volumes.moving, moving)
    assert obstacle() == ""
    type_into(panel.settings.fields["steps"], "many")
    assert "steps cannot be 'many'" in obstacle()
    type_into(panel.settings.fields["steps"], "10")
    slicer.mrmlScene.RemoveNode(moving)
    assert obstacle() == "Choose a moving volume."
    assert panel.volumes.moving.currentNode() is None


def test_a_missing_batch_module_is_explained(desktop, pair, monkeypatch):
    widget = open_panel(desktop)
    with monkeypatch.context() as patch:
        patch.delattr(slicer.modules, "dirworkflowscli")
        choose_pair(widget, pair)
        assert "Add the BatchModules folder" in widget.panel.run.obstacle.text


@pytest.mark.parametrize("case", ["empty mask", "declined install"])
def test_a_refusal_after_the_click_is_shown(desktop, pair, monkeypatch, tmp_path, case):
    widget = open_panel(desktop)
    choose_pair(widget, pair)
    if case == "empty mask":
        choose(widget.panel.options.masks["fixed"], add_array(np.zeros((4, 4, 4), np.uint8), "LabelMapVolume"))
    else:
        monkeypatch.setenv("GAUSSIANDIR_PACKAGES", str(tmp_path))
        monkeypatch.setattr(dependencies, "WORKER_REQUIREMENTS", ("not-installed",))
        desktop.dialogs.answer(False)
    before = snapshot()
    widget.panel.run.register.click()
    settle(desktop)
    assert ("mask is empty" if case == "empty mask" else "Nothing was installed") in widget.panel.run.message.text
    assert snapshot() == before and widget.panel.run.register.enabled and not desktop.pip_installs


def test_cancel_kills_a_worker_that_never_looks_up(desktop, pair, stalling_worker, tmp_path):
    widget = open_panel(desktop, stalling_worker)
    fixed, moving = choose_pair(widget, pair)
    before = snapshot()
    run = start_stalling(desktop, widget)
    assert not widget.panel.volumes.fixed.enabled
    with pytest.raises(InputError, match="running already"):
        widget.logic.start(fixed, moving)

    process = Path("/proc", (tmp_path / "pid").read_text())
    widget.panel.run.cancel.click()
    assert run.done and widget.panel.run.register.enabled and "cancelled" in widget.panel.run.message.text
    desktop.wait_until(lambda: not process.exists(), timeout=1)
    with pytest.raises(Cancelled):
        run.wait()
    wait_for_the_end(desktop, tmp_path)
    assert snapshot() == before


@pytest.mark.parametrize("moment", ["Scheduled", "Running", "Completing"])
def test_a_cancel_at_any_moment_keeps_the_earlier_result(windowless, pair, replaying_worker, moment):
    logic = load_logic(windowless, replaying_worker)
    result = logic.register(*add_pair(pair))
    before, field = snapshot(), result.transform.GetTransformFromParent()
    run = logic.start(result.fixed, result.moving, outputs=())
    (node,) = slicer.util.getNodesByClass("vtkMRMLCommandLineModuleNode")
    while moment == "Running" and node.GetStatus() == node.Scheduled:
        pass
    while moment == "Completing" and node.GetStatus() in (node.Scheduled, node.Running):
        pass
    run.cancel()
    with pytest.raises(Cancelled):
        run.wait()
    assert snapshot() == before and result.transform.GetTransformFromParent() is field
    assert logic.register(result.fixed, result.moving).transform.GetName() == f"{result.transform.GetName()} run 2"


def test_deleting_an_input_stops_the_run(desktop, pair, stalling_worker, tmp_path):
    widget = open_panel(desktop, stalling_worker)
    fixed, moving = choose_pair(widget, pair)
    before = snapshot()
    start_stalling(desktop, widget)
    slicer.mrmlScene.RemoveNode(moving)
    wait_for_the_end(desktop, tmp_path)
    desktop.wait_until(lambda: "moving volume was deleted" in widget.panel.run.message.text)
    desktop.wait_until(lambda: snapshot().keys() < before.keys())
    assert snapshot()[fixed.GetID()] == before[fixed.GetID()]


def test_closing_the_scene_stops_the_run_and_spares_the_next_scene(desktop, pair, stalling_worker, tmp_path):
    widget = open_panel(desktop, stalling_worker)
    choose_pair(widget, pair)
    run = start_stalling(desktop, widget)
    slicer.mrmlScene.Clear(0)
    # These take the IDs that the run's nodes had.
    newcomers = [*add_pair(pair), *add_pair(pair), *add_pair(pair), add("Transform")]
    before = snapshot()
    with pytest.raises(Cancelled, match="scene was closed"):
        run.wait()
    wait_for_the_end(desktop, tmp_path)
    desktop.wait_until(lambda: "scene was closed" in widget.panel.run.message.text)
    assert all(snapshot()[node.GetID()] == before[node.GetID()] for node in newcomers)
    assert widget.logic.selection.fixed is None


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("os.kill(os.getpid(), 9)", "stopped unexpectedly"),
        ("raise OSError('<b>disk</b> on fire')", "Its last message was: OSError: <b>disk</b> on fire"),
        ("sys.exit('error: The images do not overlap.')", "The images do not overlap."),
        ("pass", "could not read the result"),
    ],
)
def test_a_crashed_worker_is_reported(desktop, pair, tmp_path, code, message):
    widget = open_panel(desktop, substitute_worker(tmp_path, code))
    choose_pair(widget, pair)
    before = snapshot()
    assert press_register(desktop, widget).result is None
    assert message in widget.panel.run.message.text
    assert snapshot() == before and widget.panel.run.register.enabled


def test_a_failed_result_is_marked_wherever_it_shows(desktop, pair):
    widget = open_panel(desktop)
    fixed, moving = add_pair(pair)
    noise = slicer.util.arrayFromVolume(moving)
    noise[:] = np.random.default_rng(0).normal(size=noise.shape)
    with pytest.warns(RegistrationWarning) as caught:
        result = widget.logic.register(fixed, moving, **QUICK)
    settle(desktop)
    assert result.transform.GetName().endswith("(failed)") and result.warped.GetName().endswith("(failed)")
    verdict = widget.panel.result.verdict
    assert verdict.visible and verdict.text.startswith("FAILED") and str(caught[0].message) in verdict.text
