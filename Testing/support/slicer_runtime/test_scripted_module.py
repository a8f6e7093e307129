from pathlib import Path

import pytest
import qt
import slicer

PICKER = Path(__file__).parent / "samples" / "Picker.py"


def test_a_panel_asks_then_keeps_its_parameters_in_the_scene(desktop, tmp_path):
    panel = desktop.open_panel(PICKER)
    assert slicer.modules.picker.title == "Volume picker"
    assert slicer.util.getModuleWidget("Picker") is panel
    assert slicer.util.getModuleLogic("Picker") is panel.logic
    desktop.load_sample("Blank")

    desktop.dialogs.answer(False, True)
    panel.button.click()
    assert panel.logic.getParameterNode().GetNodeReference("volume") is None
    panel.button.click()
    assert desktop.dialogs.texts("question") == ["Remember it?"] * 2

    desktop.reopen_scene(tmp_path / "scene.mrb")
    assert panel.closes == 1
    assert panel.logic.getParameterNode().GetNodeReference("volume").GetName() == "Blank"


def test_a_screenshot_shows_text_and_collapsing(desktop, tmp_path):
    panel = desktop.open_panel(PICKER)
    desktop.load_sample("Blank")
    expanded = desktop.screenshot(panel.parent, tmp_path / "expanded.png", width=300)
    panel.button.text = "Remembre"
    assert (desktop.screenshot(panel.parent, width=300) != expanded).any()
    panel.section.collapsed = True
    assert not panel.selector.visible
    assert len(desktop.screenshot(panel.parent, tmp_path / "collapsed.png", width=300)) < len(expanded)
    panel.section.collapsed = False
    assert panel.selector.visible


def test_dialogs_are_recorded_and_never_block(desktop):
    slicer.util.errorDisplay("Broken", detailedText="Why")
    slicer.util.infoDisplay("Done")
    assert desktop.dialogs.shown == [("error", "Broken", "Why"), ("info", "Done", "")]
    desktop.dialogs.answer("My preset")
    assert qt.QInputDialog.getText(None, "Save", "Name:") == "My preset"
    with pytest.raises(AssertionError, match="No answer"):
        slicer.util.confirmYesNoDisplay("Sure?")
    with pytest.raises(AssertionError, match="would block"):
        qt.QMessageBox().exec_()
