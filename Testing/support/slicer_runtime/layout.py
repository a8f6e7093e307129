"""Stand-in for the layout manager, over real slice and view logics."""

import qt
import slicer

from slicer_runtime.pythonqt import stand_in
from slicer_runtime.views import VIEW_SIZE, SliceView, ThreeDView

ORIENTATIONS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
VIEW_NODE_CLASSES = ["vtkMRMLAbstractViewNode", "vtkMRMLSliceCompositeNode", "vtkMRMLCameraNode"]


def _attach(logic, collection):
    logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    logic.SetMRMLScene(slicer.mrmlScene)
    collection.AddItem(logic)
    return logic


class SliceWidget:
    def __init__(self, name):
        self._logic = _attach(slicer.vtkMRMLSliceLogic(), slicer.app.applicationLogic().GetSliceLogics())
        node = self._logic.AddSliceNode(name)
        node.SetDefaultOrientation(ORIENTATIONS[name])
        node.SetOrientation(ORIENTATIONS[name])
        node.SetMappedInLayout(1)
        self._view = SliceView(self._logic)
        self._logic.ResizeSliceNode(*VIEW_SIZE)

    def sliceLogic(self):
        return self._logic

    def mrmlSliceNode(self):
        return self._logic.GetSliceNode()

    def mrmlSliceCompositeNode(self):
        return self._logic.GetSliceCompositeNode()

    def sliceView(self):
        return self._view


class ThreeDWidget:
    def __init__(self):
        self._logic = _attach(slicer.vtkMRMLViewLogic(), slicer.app.applicationLogic().GetViewLogics())
        self._logic.AddViewNode("1").SetMappedInLayout(1)
        self._logic.SetName("1")  # How the logic finds its nodes again after the scene closes.
        self._view = ThreeDView(self._logic)

    def viewLogic(self):
        return self._logic

    def mrmlViewNode(self):
        return self._logic.GetViewNode()

    def threeDView(self):
        return self._view


@stand_in
class LayoutManager(qt.QObject):
    """Always shows Red, Yellow, Green and one 3D view; `setLayout` only records the choice."""

    threeDViewCount = 1

    def __init__(self):
        super().__init__()
        self._slices = {name: SliceWidget(name) for name in ORIENTATIONS}
        self._three_d = ThreeDWidget()
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    def setLayout(self, layout):
        self._layout = layout

    layout = property(lambda self: self._layout, setLayout)

    def sliceViewNames(self):
        return tuple(self._slices)

    def sliceWidget(self, name):
        return self._slices.get(name)

    def threeDWidget(self, index):
        return self._three_d if index == 0 else None

    def mrmlSliceLogics(self):
        return slicer.app.applicationLogic().GetSliceLogics()

    def resetSliceViews(self):
        for widget in self._slices.values():
            widget.sliceLogic().FitSliceToAll()

    def resetThreeDViews(self):
        self._three_d.threeDView().resetFocalPoint()

    def _views(self):
        return {name: widget.sliceView() for name, widget in self._slices.items()} | {"3D": self._three_d.threeDView()}

    def _close(self):
        for view in self._views().values():
            view._close()
        application_logic = slicer.app.applicationLogic()
        for logics in (application_logic.GetSliceLogics(), application_logic.GetViewLogics()):
            for logic in list(logics):
                logic.SetMRMLScene(None)
            logics.RemoveAllItems()
        for class_name in VIEW_NODE_CLASSES:
            for node in slicer.util.getNodesByClass(class_name):
                slicer.mrmlScene.RemoveNode(node)
