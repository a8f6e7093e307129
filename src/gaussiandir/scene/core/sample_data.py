"""The breathing phantom as nodes, and its entry in Slicer's Sample Data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import slicer

from gaussiandir.geometry.grid import Volume
from gaussiandir.scene.core.nodes import LPS_TO_RAS, add_named, ijk_matrix, in_ras
from gaussiandir.scene.core.result import Node

SAMPLE_NAME = "Breathing phantom"
_CHEST_WINDOW = -1000, 300


class PhantomNodes(NamedTuple):
    fixed: Node
    moving: Node
    fixed_points: Node
    moving_points: Node


def add_phantom() -> PhantomNodes:
    from gaussiandir.phantoms.chest import breathing_phantom  # It loads SciPy, which Slicer's start can do without.

    phantom = breathing_phantom()
    nodes = PhantomNodes(
        _add_scan(phantom.fixed, "Inhale"),
        _add_scan(phantom.moving, "Exhale"),
        add_landmarks(phantom.fixed_points * LPS_TO_RAS, "Inhale landmarks"),
        add_landmarks(phantom.moving_points * LPS_TO_RAS, "Exhale landmarks"),
    )
    slicer.util.setSliceViewerLayers(background=nodes.fixed, foreground=None, fit=True)
    return nodes


def register_sample(load: Callable[[], PhantomNodes], thumbnail: str | None) -> None:
    import SampleData  # A module of Slicer's, which can be imported only once all of them have loaded.

    def generate(source: object) -> list[Node]:
        with slicer.util.WaitCursor():
            return list(load())

    # Nothing is downloaded, but Sample Data insists on an address and a file name.
    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="GaussianDIR",
        sampleName=SAMPLE_NAME,
        uris="",
        fileNames="BreathingPhantom.nrrd",
        nodeNames="Inhale",
        customDownloader=generate,
        thumbnailFileName=thumbnail,
    )


def _add_scan(scan: Volume, name: str) -> Node:
    volume = add_named("vtkMRMLScalarVolumeNode", name)
    volume.SetIJKToRASMatrix(ijk_matrix(in_ras(scan.grid)))
    slicer.util.updateVolumeFromArray(volume, scan.array)
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(*_CHEST_WINDOW)
    return volume


def add_landmarks(ras: np.ndarray, name: str) -> Node:
    landmarks = add_named("vtkMRMLMarkupsFiducialNode", name)
    landmarks.CreateDefaultDisplayNodes()
    landmarks.GetDisplayNode().SetVisibility(False)
    landmarks.GetDisplayNode().SetPointLabelsVisibility(False)
    landmarks.SetControlPointLabelFormat("L%d")
    slicer.util.updateMarkupsControlPointsFromArray(landmarks, ras)
    landmarks.SetLocked(True)
    return landmarks
