import pytest
import slicer


def test_the_node_selector_follows_the_scene(scene):
    selector, seen = slicer.qMRMLNodeComboBox(), []
    selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
    selector.setMRMLScene(scene)
    selector.connect("currentNodeChanged(vtkMRMLNode*)", seen.append)
    first = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    labels = scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    scene.AddNewNodeByClass("vtkMRMLModelNode")
    assert selector.nodeCount() == 2
    scene.RemoveNode(first)
    selector.showChildNodeTypes = False
    assert seen == [first, labels, None]


def test_an_optional_node_selector_waits_to_be_told(scene):
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
    selector.noneEnabled = True
    selector.baseName = "Warped"
    selector.setMRMLScene(scene)
    scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    assert selector.currentNode() is None
    assert selector.addNode() is selector.currentNode()
    assert selector.currentNode().GetName() == "Warped"
    scene.Clear(0)
    assert selector.currentNodeID == ""
    with pytest.raises(AttributeError):
        selector.noneEnable = True
