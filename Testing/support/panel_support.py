"""What the tests of the module's logic and panel share. Boot the runtime first."""

import hashlib
import shutil
import sys
from pathlib import Path

import numpy as np
import qt
import slicer
from batch_support import RAS, ROOT, SCRIPT, WORKER, add_volume

MODULE = ROOT / "GaussianDIRModule" / "GaussianDIRModule.py"
_PRELUDE = """
import json, os, pathlib, sys, time
if "--jobFolder" in sys.argv:
    folder = pathlib.Path(sys.argv[sys.argv.index("--jobFolder") + 1])
    job = json.loads((folder / "request.json").read_text())
"""


def load_worker(application):
    """The real one, unless a stand-in is there."""
    if not hasattr(slicer.modules, "dirworkflowscli"):
        application.load_cli(WORKER)


def load_logic(application, worker=SCRIPT):
    """`worker` is a stand-in for the panels' worker, or another batch module to load."""
    application.load_cli(worker)
    load_worker(application)
    application.load_module(MODULE)
    logic = sys.modules["GaussianDIRModule"].GaussianDIRModuleLogic()
    shutil.rmtree(logic.presets.folder, ignore_errors=True)
    logic.getParameterNode()
    return logic


def open_panel(application, worker=SCRIPT):
    load_logic(application, worker)
    return application.open_panel(MODULE)


def substitute_worker(folder, code, script=WORKER):
    """The worker's interface over other code, which finds the request in `job`."""
    shutil.copy(script.with_suffix(".xml"), folder)
    (folder / script.name).write_text(f"#!/usr/bin/env python-real\n{_PRELUDE}\n{code}\n")
    return folder / script.name


def add(kind, name=""):
    return slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node", name)


def add_pair(pair):
    fixed, moving = add_volume(pair.fixed), add_volume(pair.moving)
    fixed.SetName("Planning")
    moving.SetName("Daily")
    return fixed, moving


def add_points(ras, name="Points"):
    node = add("MarkupsFiducial", name)
    slicer.util.updateMarkupsControlPointsFromArray(node, np.asarray(ras, float))
    return node


def add_linear(matrix, *children):
    node = add("LinearTransform", "Linear")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    for child in children:
        child.SetAndObserveTransformNodeID(node.GetID())
    return node


def add_segments(label_map):
    segmentation = add("Segmentation", "Organs")
    segmentation.CreateDefaultDisplayNodes()
    assert slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(label_map, segmentation)
    return segmentation


def world_points(markups):
    return slicer.util.arrayFromMarkupsControlPoints(markups, world=True)


def voxel_centres(volume):
    """In the volume's own RAS, shaped as its array with a last axis of 3."""
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    volume.GetIJKToRASMatrix(matrix)
    matrix = slicer.util.arrayFromVTKMatrix(matrix)
    indices = np.moveaxis(np.indices(slicer.util.arrayFromVolume(volume).shape)[::-1], 0, -1)
    return indices @ matrix[:3, :3].T + matrix[:3, 3]


def through(transform, points):
    return np.array([transform.TransformPoint(point) for point in points])


def true_landmarks(pair):
    return pair.points * RAS, pair.fixed_to_moving(pair.points) * RAS


def distances(first, second):
    return np.linalg.norm(first - second, axis=-1)


def landmark_error(result, fixed_points, moving_points):
    return distances(through(result.transform.GetTransformFromParent(), fixed_points), moving_points).mean()


def node_ids():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def snapshot():
    """Every node with its name, parent and content, and the files in Slicer's temporary folder."""
    state = {"files": sorted(Path(slicer.app.temporaryPath).iterdir())}
    for node in slicer.mrmlScene.GetNodes():
        entry = [node.GetName()]
        if node.IsA("vtkMRMLTransformableNode"):
            entry.append(node.GetTransformNodeID())
        if node.GetClassName() in ("vtkMRMLScalarVolumeNode", "vtkMRMLLabelMapVolumeNode") and node.GetImageData():
            entry += [node.GetOrigin(), hashlib.sha256(slicer.util.arrayFromVolume(node)).hexdigest()]
        if node.IsA("vtkMRMLScriptedModuleNode"):
            entry += [(name, node.GetParameter(name)) for name in node.GetParameterNames()]
        if node.IsA("vtkMRMLSliceCompositeNode"):
            entry += [node.GetBackgroundVolumeID(), node.GetForegroundVolumeID(), node.GetLabelVolumeID()]
        state[node.GetID()] = entry
    return state


def settle(application):
    for _ in range(3):
        application.wait_until(lambda: True)


def choose(selector, node):
    """Pick from a node selector's menu, as a user does."""
    selector.blockSignals(True)
    selector.setCurrentNode(node)
    selector.blockSignals(False)
    assert selector.enabled and selector.currentNode() is node
    selector.nodeActivated(node)


def choose_pair(widget, pair):
    fixed, moving = add_pair(pair)
    choose(widget.panel.volumes.fixed, fixed)
    choose(widget.panel.volumes.moving, moving)
    return fixed, moving


def choose_text(box, text):
    row = box.findText(text)
    assert box.enabled and row >= 0
    box.currentIndex = row
    box.activated.emit(row)


def type_into(line, text):
    line.selectAll()
    for key, typed in [(qt.Qt.Key_Delete, ""), *((0, character) for character in text)]:
        qt.QApplication.sendEvent(line, qt.QKeyEvent(qt.QEvent.KeyPress, key, qt.Qt.NoModifier, typed))


def press_register(application, widget):
    assert widget.panel.run.register.enabled, widget.panel.run.obstacle.text
    widget.panel.run.register.click()
    run = widget.logic.running
    assert run is not None, widget.panel.run.message.text
    application.wait_until(lambda: run.done and widget.panel.run.register.visible, timeout=300)
    settle(application)
    return run
