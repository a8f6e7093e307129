"""Stand-in for qMRMLSegmentSelectorWidget."""

import qt
import slicer

from slicer_runtime.node_selector import Watcher, qMRMLNodeComboBox, qMRMLWidget
from slicer_runtime.pythonqt import stand_in
from slicer_runtime.signals import declare

SEGMENT_EVENTS = [
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
]


@stand_in
class qMRMLSegmentSelectorWidget(qMRMLWidget):
    def __init__(self, parent=None):
        super().__init__(parent)
        declare(self, "currentNodeChanged(vtkMRMLNode*)", "currentSegmentChanged(QString)")
        self._segment_id = ""
        self._watcher = Watcher(self._refresh)
        self._segments = qt.QComboBox()
        self._segments.connect("activated(int)", lambda row: self._select(self._segments.itemData(row)))
        self._nodes = qMRMLNodeComboBox()
        self._nodes.nodeTypes = ["vtkMRMLSegmentationNode"]
        self._nodes.currentNodeChanged.connect(self._on_node_changed)
        self.mrmlSceneChanged.connect(self._nodes.setMRMLScene)
        layout = qt.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._nodes)
        layout.addWidget(self._segments)
        self._refresh()

    @property
    def noneEnabled(self):
        return self._nodes.noneEnabled

    @noneEnabled.setter
    def noneEnabled(self, enabled):
        self._nodes.noneEnabled = enabled

    @property
    def segmentationNodeSelectorVisible(self):
        return self._nodes.visible

    @segmentationNodeSelectorVisible.setter
    def segmentationNodeSelectorVisible(self, visible):
        self._nodes.visible = visible

    def currentNode(self):
        return self._nodes.currentNode()

    def setCurrentNode(self, node):
        self._nodes.setCurrentNode(node)

    def currentNodeID(self):
        return self._nodes.currentNodeID

    def setCurrentNodeID(self, node_id):
        self._nodes.setCurrentNodeID(node_id)

    def currentSegmentID(self):
        return self._segment_id

    def setCurrentSegmentID(self, segment_id):
        if self._segments.findData(segment_id) >= 0:
            self._select(segment_id)

    def _on_node_changed(self, node):
        self._watcher.watch({(node, event) for event in SEGMENT_EVENTS} if node else set())
        self._refresh()
        self.currentNodeChanged(node)

    def _refresh(self):
        node = self.currentNode()
        ids = node.GetSegmentation().GetSegmentIDs() if node else ()
        self._segments.clear()
        if self.noneEnabled:
            self._segments.addItem("None", "")
        for segment_id in ids:
            self._segments.addItem(node.GetSegmentation().GetSegment(segment_id).GetName(), segment_id)
        self._segments.visible = bool(ids)
        self._select(self._segment_id if self._segment_id in ids else next(iter(ids), ""))

    def _select(self, segment_id):
        self._segments.currentIndex = self._segments.findData(segment_id)
        if segment_id != self._segment_id:
            self._segment_id = segment_id
            self.currentSegmentChanged(segment_id)
