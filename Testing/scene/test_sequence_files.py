"""Slicer's own libraries write the sequence that goes in, and load and play the one that comes out."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from sequence_support import BRIEF, Breathing, plane_grid
from support import oblique_grid

import gaussiandir
from gaussiandir.sequence import folder

RAS = np.array([-1.0, -1, 1])
GRID = oblique_grid((26, 34, 44), (2.8, 2.4, 2.2))
TIMES = ["0", "12.5", "25"]


def saved_sequence(scene, volumes, path):
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    sequence.SetIndexName("phase")
    sequence.SetIndexUnit("%")
    for time, volume in zip(TIMES, volumes, strict=True):
        node = slicer.vtkMRMLScalarVolumeNode()
        slicer.util.updateVolumeFromArray(node, volume.array)
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.diag([*RAS, 1]) @ volume.grid.matrix[:, [2, 1, 0, 3]]))
        sequence.SetDataNodeAtValue(node, time)
    storage = slicer.vtkMRMLVolumeSequenceStorageNode()
    storage.SetFileName(str(path))
    assert storage.WriteData(sequence)
    return sequence


@pytest.mark.parametrize(
    "grid", [GRID, replace(GRID, axes=GRID.axes * [-1, 1, 1]), plane_grid()], ids=["oblique", "mirrored", "2D"]
)
def test_the_transforms_play_in_step_with_the_phases(windowless, tmp_path, monkeypatch, grid):
    monkeypatch.setattr(folder, "draw_sequence", lambda *_: None)
    scene, breathing = windowless.scene, Breathing(grid, (0, 0.5, 1))
    phases = saved_sequence(scene, breathing.volumes, tmp_path / "in.seq.nrrd")
    gaussiandir.register_sequence(tmp_path / "in.seq.nrrd", tmp_path, reference="12.5", **BRIEF)
    logic = slicer.app.applicationLogic().GetModuleLogic("Sequences")
    transforms = logic.AddSequence(str(tmp_path / "transforms.seq.nrrd"))
    assert phases.GetIndexUnit() == transforms.GetIndexUnit() and phases.GetIndexName() == transforms.GetIndexName()
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(phases.GetID())
    browser.AddSynchronizedSequenceNode(transforms)
    for phase, time in enumerate(TIMES):
        browser.SetSelectedItemNumber(phase)
        logic.UpdateProxyNodesFromSequences(browser)
        from_world = vtk.vtkGeneralTransform()
        browser.GetProxyNode(transforms).GetTransformFromWorld(from_world)
        moved = np.array([from_world.TransformPoint(point) for point in breathing.points * RAS]) * RAS
        assert np.linalg.norm(moved - breathing.carried(breathing.points, 1, phase), axis=1).mean() < 0.25
        if phase != 1:
            saved = sitk.ReadTransform(str(tmp_path / "phases" / time / "transform.h5"))
            np.testing.assert_allclose(moved, [saved.TransformPoint(p) for p in breathing.points.tolist()], atol=1e-3)
