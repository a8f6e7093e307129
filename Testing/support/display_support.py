"""Results put into a scene by hand, for the displays' tests, pictures and benchmark. Boot the runtime first."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

import gaussiandir
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.scene.core import result as scene_result
from gaussiandir.scene.displays.switchboard import Displays

FLIP = np.array([-1.0, -1.0, 1.0])  # between LPS and RAS


def add(class_name, name=""):
    return slicer.mrmlScene.AddNewNodeByClass(class_name, name)


def add_volume(array, grid, name):
    """`grid` is in RAS."""
    return slicer.util.addVolumeFromArray(array, grid.matrix[:, [2, 1, 0, 3]], name)


def add_points(points, name):
    markups = add("vtkMRMLMarkupsFiducialNode", name)
    with slicer.util.NodeModify(markups):
        for index, point in enumerate(points):
            markups.AddControlPoint(*point, f"L{index + 1}")
    markups.SetDisplayVisibility(False)
    return markups


def add_linear(matrix):
    node = add("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    return node


def grid_transform(motion, grid):
    image, directions = vtk.vtkImageData(), np.eye(4)
    image.SetDimensions(grid.shape[::-1])
    image.SetOrigin(grid.origin)
    image.SetSpacing(grid.spacing[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(motion.reshape(-1, 3), deep=True))
    directions[:3, :3] = (grid.axes / grid.spacing)[:, ::-1]
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(image)
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    transform.SetInterpolationModeToCubic()
    return transform


def add_gaussians(centres, widths, motion, parts):
    node = add("vtkMRMLTableNode", "Gaussians")
    columns = [numpy_to_vtk(column.copy(), deep=True) for column in np.column_stack([centres, widths, motion]).T]
    columns.append(vtk.vtkStringArray())
    for part in parts:
        columns[-1].InsertNextValue(str(part))
    for name, column in zip(scene_result.GAUSSIAN_COLUMNS, columns, strict=True):
        column.SetName(name)
        node.AddColumn(column)
    return node


def as_result(transform, **nodes):
    transform.SetAttribute(scene_result.REPORT, '{"fixed": {}, "moving": {}}')
    for role, node in nodes.items():
        transform.SetNodeReferenceID(getattr(scene_result, role.upper()), node.GetID())
    return scene_result.SceneResult(transform)


def following(result):
    """New displays of a result, with the views on its fixed volume."""
    displays = Displays(add("vtkMRMLScriptedModuleNode", "Owner"))
    displays.follow(result)
    if slicer.app.layoutManager() is not None:
        slicer.util.setSliceViewerLayers(result.fixed, fit=True)
    return displays


def register_phantom(phantom, folder, **settings):
    result = gaussiandir.register(image_of(phantom.fixed), image_of(phantom.moving), preset="lung-ct", **settings)
    result.save(folder)
    return result


def add_phantom_result(phantom, folder):
    """The result that `register_phantom` saved, with the fixed and the moving landmarks."""
    saved = gaussiandir.load(folder)
    transform, reader = add("vtkMRMLTransformNode", "Result"), slicer.vtkMRMLTransformStorageNode()
    reader.SetFileName(str(folder / "transform.h5"))
    assert reader.ReadData(transform)
    each = saved.gaussians
    targets = (each.centres + each.translations) @ each.affine[:3, :3].T + each.affine[:3, 3]
    gaussians = add_gaussians(each.centres * FLIP, each.widths, (targets - each.centres) * FLIP, each.parts)
    volumes = {"fixed": phantom.fixed, "moving": phantom.moving, "warped": volume_of(saved.warped)}
    nodes = {name: _add_lps_volume(volume, name) for name, volume in volumes.items()}
    points = add_points(phantom.fixed_points * FLIP, "inhale"), add_points(phantom.moving_points * FLIP, "exhale")
    return as_result(transform, gaussians=gaussians, **nodes), points


def _add_lps_volume(volume: Volume, name):
    node = add_volume(volume.array, volume.grid.moved(np.diag([*FLIP, 1])), name)
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(-1000, 600)
    return node


def look_from_the_front(centre, distance):
    view = slicer.app.layoutManager().threeDWidget(0).threeDView()
    view.mrmlViewNode().SetBoxVisible(False)
    view.mrmlViewNode().SetAxisLabelsVisible(False)
    camera = view.cameraNode()
    camera.SetFocalPoint(*centre)
    camera.SetPosition(*(centre + distance * np.array([0.0, 1.0, 0.0])))
    camera.SetViewUp(0, 0, 1)


def shown(name):
    return slicer.mrmlScene.GetFirstNodeByName(f"GaussianDIR {name}")


def copies(name, count):
    """The points of a model of spheres or arrows, shaped (count, points of one, 3)."""
    return vtk_to_numpy(shown(name).GetPolyData().GetPoints().GetData()).reshape(count, -1, 3)
