import numpy as np
import pytest
import slicer
import vtk
from matplotlib.image import imread


def add_volume():
    """A ramp that brightens toward the patient's right, centred on the origin."""
    volume = slicer.util.addVolumeFromArray(np.broadcast_to(np.arange(41.0), (41, 41, 41)).copy())
    volume.SetSpacing(3, 3, 3)
    volume.SetOrigin(-60, -60, -60)
    slicer.util.setSliceViewerLayers(volume, fit=True)
    return volume


def add_markups():
    points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.AddControlPoint(30, 30, 0)
    points.GetDisplayNode().SetSelectedColor(0, 1, 0)
    points.GetDisplayNode().SetGlyphScale(6)
    return points.GetDisplayNode()


def add_model():
    sphere = vtk.vtkSphereSource(radius=20)
    sphere.Update()
    display = slicer.modules.models.logic().AddModel(sphere.GetOutput()).GetDisplayNode()
    display.SetColor(0, 1, 0)
    display.SetVisibility2D(True)
    return display


def add_glyphs():
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    matrix = np.eye(4)
    matrix[0, 3] = 25
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    anchors = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    anchors.AddControlPoint(-40, -30, 0)
    anchors.SetDisplayVisibility(False)
    transform.CreateDefaultDisplayNodes()
    display = transform.GetDisplayNode()
    display.SetAndObserveGlyphPointsNode(anchors)
    display.SetAndObserveRegionNode(slicer.util.getNode("vtkMRMLScalarVolumeNode*"))  # 3D needs one.
    colours = display.GetColorMap()
    colours.RemoveAllPoints()
    colours.AddRGBPoint(0, 0, 1, 0)
    colours.AddRGBPoint(50, 0, 1, 0)
    display.SetVisibility(True)
    display.SetVisibility2D(True)
    return display


def add_legend():
    model = add_model()
    model.SetAndObserveColorNodeID("vtkMRMLColorTableNodeGreen")
    model.SetColor(1, 0, 0)
    return slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(model.GetDisplayableNode())


def add_segment():
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.CreateDefaultDisplayNodes()
    sphere = vtk.vtkSphereSource(radius=20)
    sphere.Update()
    segmentation.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "Ball", [0, 1, 0])
    return segmentation.GetDisplayNode()


def green_pixels(pixels):
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    return np.count_nonzero(green > np.maximum(red, blue) + 60)


def test_a_slice_shows_the_patients_right_on_the_left(desktop, tmp_path):
    assert not desktop.render("Red").any()
    add_volume()
    pixels = desktop.render("Red", tmp_path / "red.png", size=(300, 200))
    assert pixels.shape == (200, 300, 3)
    assert pixels[100, 80, 0] > pixels[100, 150, 0] > pixels[100, 220, 0] > 0
    np.testing.assert_allclose(imread(tmp_path / "red.png")[..., :3] * 255, pixels, atol=0.01)


@pytest.mark.parametrize("add", [add_markups, add_model, add_glyphs, add_legend, add_segment])
def test_displays_are_drawn_until_hidden(desktop, add, tmp_path):
    add_volume()
    display = add()
    for view in ("Red", "3D"):
        assert green_pixels(desktop.render(view, tmp_path / f"{view}.png")) > 20, view
    display.SetVisibility(False)
    for view in ("Red", "3D"):
        assert green_pixels(desktop.render(view)) == 0, view


def test_open_views_follow_a_reopened_scene(desktop, tmp_path):
    add_volume()
    add_markups()
    before = desktop.render("Red")
    desktop.render("3D")
    desktop.reopen_scene(tmp_path / "scene.mrb")
    assert np.abs(desktop.render("Red") - before.astype(int)).mean() < 1
    slicer.util.resetThreeDViews()
    assert green_pixels(desktop.render("3D")) > 20


def test_views_jump_to_a_point(desktop):
    slicer.modules.markups.logic().JumpSlicesToLocation(1, 2, 3, True)
    assert slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetSliceOffset() == 3
