"""Steering the views through their nodes, of which there may be none."""

from collections.abc import Sequence

import numpy as np
import slicer

from gaussiandir.scene.core.result import Node


def set_layers(scene: Node, background: Node, foreground: Node = None, opacity: float = 0.0) -> None:
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode", scene):
        was_empty = layers.GetBackgroundVolumeID() is None
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(background.GetID())
            layers.SetForegroundVolumeID(None if foreground is None else foreground.GetID())
            layers.SetForegroundOpacity(opacity)
            layers.SetCompositing(layers.Alpha)
        if was_empty and (logic := slicer.app.applicationLogic().GetSliceLogicByLayoutName(layers.GetLayoutName())):
            logic.FitSliceToAll()


def withdraw(scene: Node, volumes: list[Node], replacement: Node) -> None:
    """Take volumes out of the slice views, leaving `replacement` wherever one was the background."""
    leaving = {volume.GetID() for volume in volumes}
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode", scene):
        if layers.GetForegroundVolumeID() in leaving:
            layers.SetForegroundVolumeID(None)
        if layers.GetBackgroundVolumeID() in leaving:
            layers.SetBackgroundVolumeID(None if replacement is None else replacement.GetID())


def slice_through(scene: Node, point: Sequence[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode", scene):
        view.JumpSliceByOffsetting(*point)


def centre_on(scene: Node, point: np.ndarray) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode", scene):
        view.JumpSliceByCentering(*point)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode", scene):
        with slicer.util.NodeModify(camera):
            camera.SetPosition(*(point + camera.GetPosition() - camera.GetFocalPoint()))
            camera.SetFocalPoint(*point)
        camera.ResetClippingRange()
