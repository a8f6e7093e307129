from pathlib import Path

import numpy as np
import pytest
import slicer

SHIFT = Path(__file__).parent / "samples" / "Shift.py"


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("application", ["desktop", "windowless"])
def test_every_kind_of_output_reaches_the_scene(request, application, blocking):
    desktop = request.getfixturevalue(application)
    desktop.load_cli(SHIFT)
    classes = {"doubled": "ScalarVolume", "transform": "Transform", "points": "MarkupsFiducial", "table": "Table"}
    outputs = {name: desktop.scene.AddNewNodeByClass(f"vtkMRML{kind}Node") for name, kind in classes.items()}
    image = slicer.util.addVolumeFromArray(np.ones((2, 3, 4), np.float32))

    run = slicer.cli.runSync if blocking else slicer.cli.run
    node = run(slicer.modules.shift, None, {"image": image, "offset": [1, 2, 3], **outputs})
    assert node.IsBusy() != blocking
    desktop.wait_until(lambda: not node.IsBusy())

    assert node.GetStatus() == node.Completed, node.GetErrorText()
    assert (slicer.util.arrayFromVolume(outputs["doubled"]) == 2).all()
    assert outputs["transform"].GetTransformFromParent().TransformPoint(0, 0, 0) == (-1, -2, 3)
    assert slicer.util.arrayFromMarkupsControlPoints(outputs["points"]).tolist() == [[-1, -2, 3]]
    assert outputs["table"].GetCellText(0, 1) == "1.5"
    assert float(node.GetParameterAsString("total")) == 24


def test_a_run_reports_progress_and_can_be_cancelled(desktop):
    module = desktop.load_cli(SHIFT)
    node = slicer.cli.createNode(module, {"mode": "hang"})
    node.StartContinuousOutputUpdate()
    seen = []
    node.AddObserver("ModifiedEvent", lambda *_: seen.append(node.GetProgress()))
    slicer.cli.run(module, node)
    desktop.wait_until(lambda: 50 in seen and "Half way" in node.GetOutputText())
    assert desktop.progress_message(node) == "Shifting"
    node.Cancel()
    desktop.wait_until(lambda: node.GetStatus() == node.Cancelled, timeout=10)


@pytest.mark.parametrize(("mode", "message"), [("fail", "Nothing to shift"), ("crash", "")])
def test_failures_end_the_run(desktop, mode, message):
    node = slicer.cli.run(desktop.load_cli(SHIFT), None, {"mode": mode})
    desktop.wait_until(lambda: not node.IsBusy())
    assert node.GetStatus() == node.CompletedWithErrors
    assert node.GetErrorText().strip() == message


def test_a_run_left_behind_does_not_hold_up_the_next_test(desktop):
    node = slicer.cli.run(desktop.load_cli(SHIFT), None, {"mode": "hang"})
    desktop.wait_until(lambda: node.GetProgress() == 50)
    desktop.scene.Clear(0)
    desktop.stop()
    desktop.start()
    assert not node.IsBusy()


def test_mistakes_are_refused(desktop, tmp_path):
    module = desktop.load_cli(SHIFT)
    with pytest.raises(KeyError, match="no parameter colour"):
        slicer.cli.createNode(module, {"colour": 1})
    with pytest.raises(TypeError, match="NoneType"):
        slicer.cli.createNode(module, {"image": None})
    (tmp_path / "Bad.xml").write_text("<executable><parameters></executable>")
    with pytest.raises(ValueError, match="rejects"):
        desktop.load_cli(tmp_path / "Bad.py")
