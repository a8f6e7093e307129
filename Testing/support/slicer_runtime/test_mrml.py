import numpy as np
import pytest
import qt
import slicer


@pytest.mark.parametrize("attempt", range(2))
def test_each_test_starts_clean(scene, attempt):
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    assert not slicer.app.userSettings().contains("key")
    composites = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    assert [(node.GetLayoutName(), node.GetForegroundOpacity()) for node in composites] == [
        (name, 0) for name in ("Red", "Yellow", "Green")
    ]
    assert scene.GetNodeByID("vtkMRMLSliceNodeGreen").GetOrientation() == "Coronal"
    assert scene.GetNodeByID("vtkMRMLViewNode1") is not None
    assert scene.GetNodeByID("vtkMRMLColorTableNodeFileViridis.txt").GetNumberOfColors() == 256
    assert slicer.util.mainWindow() is not None

    volume = slicer.util.addVolumeFromArray(np.ones((2, 3, 4)))
    slicer.util.setSliceViewerLayers(foreground=volume, foregroundOpacity=0.5)
    qt.QSettings().setValue("key", "value")
    assert slicer.util.settingsValue("key", None) == "value"


def test_there_are_no_views_without_a_main_window(windowless):
    assert slicer.app.layoutManager() is None
    assert slicer.util.mainWindow() is None
    assert slicer.app.commandOptions().noMainWindow
    assert not slicer.util.getNodesByClass("vtkMRMLSliceNode")
    slicer.util.setSliceViewerLayers(slicer.util.addVolumeFromArray(np.ones((2, 3, 4))), fit=True)


def test_a_scene_reopens_whole(desktop, scene, tmp_path):
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    volume = slicer.util.addVolumeFromArray(voxels, name="CT")
    slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(volume).SetTitleText("mm")
    slicer.util.setSliceViewerLayers(volume)
    scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Points").AddControlPoint(1, 2, 3)
    hierarchy = scene.GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), "Results")
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(volume), folder)

    desktop.reopen_scene(tmp_path / "scene.mrb")

    reopened = slicer.util.getNode("CT")
    assert reopened is not volume
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(reopened), voxels)
    assert slicer.modules.colors.logic().GetColorLegendDisplayNode(reopened).GetTitleText() == "mm"
    assert slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("Points")).tolist() == [[1, 2, 3]]
    assert slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetNthLayerVolumeNode(0) is reopened
    hierarchy = scene.GetSubjectHierarchyNode()
    assert hierarchy.GetItemName(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(reopened))) == "Results"


def test_nodes_are_saved_and_loaded(scene, tmp_path):
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    assert slicer.util.saveNode(slicer.util.addVolumeFromArray(voxels), str(tmp_path / "a.nii.gz"))
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(slicer.util.loadVolume(tmp_path / "a.nii.gz")), voxels)
    assert slicer.util.loadLabelVolume(tmp_path / "a.nii.gz").IsA("vtkMRMLLabelMapVolumeNode")

    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.AddControlPoint(1, 2, 3)
    assert slicer.util.saveNode(points, str(tmp_path / "p.mrk.json"))
    assert slicer.util.loadMarkups(str(tmp_path / "p.mrk.json")).GetNthControlPointPosition(0) == (1, 2, 3)

    assert slicer.util.saveNode(scene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), str(tmp_path / "t.h5"))
    assert slicer.util.loadTransform(tmp_path / "t.h5").IsLinear()


def test_removing_a_node_leaves_nothing_behind(scene):
    before = {node.GetID() for node in scene.GetNodes()}
    volume = slicer.util.addVolumeFromArray(np.ones((2, 3, 4)))
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(volume)
    # The legend goes first: Slicer keeps a display node that something still refers to.
    scene.RemoveNode(legend)
    scene.RemoveNode(volume)
    assert {node.GetID() for node in scene.GetNodes()} == before
    assert scene.GetSubjectHierarchyNode().GetNumberOfItems() == 0
