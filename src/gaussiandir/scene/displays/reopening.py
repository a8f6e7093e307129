"""Finishing the displays of a scene that has just been loaded, whether or not the panel is open."""

import functools

import qt
import slicer

from gaussiandir.scene.displays.node_group import DISPLAY_ATTRIBUTE
from gaussiandir.scene.displays.shapes import restore_slab


@functools.cache
def watch_loading() -> None:
    # The views ignore changes until the loading is wholly over.
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, lambda *_: qt.QTimer.singleShot(0, _restore))


def _restore() -> None:
    models = [
        model for model in slicer.util.getNodesByClass("vtkMRMLModelNode") if model.GetAttribute(DISPLAY_ATTRIBUTE)
    ]
    for model in models:
        restore_slab(model)
    if models:
        # A slice view draws loaded models and arrows only once its slice next changes.
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.Modified()
