"""Point lists and models, set up to be looked at and not edited, also once their scene has been reopened."""

import functools

import numpy as np
import qt
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy

from gaussiandir.scene.core.nodes import vtk_points
from gaussiandir.scene.core.result import Node
from gaussiandir.scene.displays.colours import Colour, colour_table
from gaussiandir.scene.displays.node_group import DISPLAY_ATTRIBUTE, NodeGroup

_SLAB_OPACITIES = 0, 0.6, *(1,) * 8, 0.6, 0
_MANY = 2000  # Beyond this many, each is small on the screen and gets half the triangles.
_HEAD_LENGTH, _HEAD_RADIUS = 6.0, 2.6  # in shaft radii


def show_points(group: NodeGroup, role: str, points: np.ndarray, colour: Colour, diameter: float) -> Node:
    markups = group.ensure(role, "vtkMRMLMarkupsFiducialNode", role)
    display = markups.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetPointLabelsVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        display.SetGlyphType(display.Sphere3D)
        display.SetUseGlyphScale(False)
        display.SetGlyphSize(diameter)
        display.SetColor(colour)
        display.SetSelectedColor(colour)
        display.SetVisibility(True)
    with slicer.util.NodeModify(markups):
        markups.SetLocked(True)
        markups.SetFixedNumberOfControlPoints(False)
        markups.RemoveAllControlPoints()
        if len(points):
            markups.SetControlPointPositionsWorld(vtk_points(points))
        markups.SetFixedNumberOfControlPoints(True)
    return markups


def show_model(group: NodeGroup, role: str, mesh: vtk.vtkPolyData, colour: Colour, *, hidden: bool = False) -> Node:
    """A model in 3D views."""
    model = group.ensure(role, "vtkMRMLModelNode", role, hidden=hidden)
    model.SetSelectable(False)  # Or points that the user places would land on it.
    model.SetAndObservePolyData(mesh)
    display = model.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetColor(colour)
        display.SetAmbient(0.3)
        display.SetDiffuse(0.7)
        display.SetVisibility(True)
    return model


def show_near_slices(group: NodeGroup, role: str, reach: float) -> None:
    """Project on each slice view the parts of a model within `reach` mm of it; a cut through an arrow is a mere dot.

    The projection is coloured by distance from the slice, from a table that is transparent at both ends.
    """
    display = group.get(role).GetDisplayNode()
    table = colour_table(group, f"{role} slab", [(*display.GetColor(), opacity) for opacity in _SLAB_OPACITIES])
    with slicer.util.NodeModify(display):
        display.SetSliceDisplayModeToDistanceEncodedProjection()
        display.SetAndObserveDistanceEncodedProjectionColorNodeID(table.GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(-reach, reach)
        display.SetVisibility2D(True)
    _restore_slab(group.get(role))


def _restore_slab(model: Node) -> None:
    """Views take the slab's thickness from its table's range, which a saved scene forgets; the display keeps a copy."""
    display = model.GetDisplayNode()
    if display is not None and (table := display.GetDistanceEncodedProjectionColorNode()) is not None:
        table.GetLookupTable().SetTableRange(display.GetScalarRange())
        display.Modified()


@functools.cache
def watch_loading() -> None:
    # The views ignore changes until the loading is wholly over.
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, lambda *_: qt.QTimer.singleShot(0, _restore))


def _restore() -> None:
    models = [
        model for model in slicer.util.getNodesByClass("vtkMRMLModelNode") if model.GetAttribute(DISPLAY_ATTRIBUTE)
    ]
    for model in models:
        _restore_slab(model)
    if models:
        # A slice view draws loaded models and arrows only once its slice next changes.
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.Modified()


def ellipsoids(centres: np.ndarray, axes: np.ndarray) -> vtk.vtkPolyData:
    """The rows of each matrix in `axes` are an ellipsoid's perpendicular semi-axes."""
    source = vtk.vtkSphereSource()
    source.SetRadius(1)
    source.SetThetaResolution(8 if len(centres) > _MANY else 10)
    source.SetPhiResolution(5 if len(centres) > _MANY else 7)
    source.Update()
    unit = vtk_to_numpy(source.GetOutput().GetPoints().GetData())
    triangles = vtk_to_numpy(source.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)
    # Left-handed axes would turn the surface inside out.
    axes = np.where(np.linalg.det(axes)[:, None, None] < 0, -axes, axes)
    normals = unit @ (axes / np.square(axes).sum(axis=2, keepdims=True))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return _copies(centres[:, None] + unit @ axes, normals, triangles)


def arrows(tails: np.ndarray, vectors: np.ndarray, radius: float) -> vtk.vtkPolyData:
    """Arrows of one thickness, whatever their length, except that those too short for a head shrink whole."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    along = np.where(lengths > 0, vectors / np.maximum(lengths, 1e-30), [0, 0, 1])
    across = np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    sides = 3 if len(tails) > _MANY else 6
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    ring = np.cos(angles) * across[:, None] + np.sin(angles) * np.cross(along, across)[:, None]

    radii = np.minimum(radius, lengths / (1.5 * _HEAD_LENGTH))[:, None]
    tail, tip = tails[:, None], (tails + vectors)[:, None]
    neck = tip - _HEAD_LENGTH * radii * along[:, None]
    rings = [tail + radii * ring, neck + radii * ring, neck + _HEAD_RADIUS * radii * ring]
    normals = np.concatenate([ring, ring, ring, -along[:, None], along[:, None]], axis=1)
    return _copies(np.concatenate([*rings, tail, tip], axis=1), normals, _arrow_triangles(sides))


def label_copies(mesh: vtk.vtkPolyData, name: str, values: np.ndarray) -> None:
    """Give each ellipsoid or arrow one value, to colour it by."""
    array = numpy_to_vtk(np.repeat(values.astype(np.float32), mesh.GetNumberOfPoints() // len(values)), deep=True)
    array.SetName(name)
    mesh.GetPointData().SetScalars(array)


def _arrow_triangles(sides: int) -> np.ndarray:
    tail, tip, triangles = 3 * sides, 3 * sides + 1, []
    for side in range(sides):
        following = (side + 1) % sides
        triangles += [(tail, following, side), (2 * sides + side, 2 * sides + following, tip)]
        for lower, upper in ((0, sides), (sides, 2 * sides)):
            triangles.append((lower + side, lower + following, upper + following))
            triangles.append((lower + side, upper + following, upper + side))
    return np.array(triangles)


def _copies(points: np.ndarray, normals: np.ndarray, triangles: np.ndarray) -> vtk.vtkPolyData:
    """`points` and `normals` are shaped (copies, points of one copy, 3)."""
    corners = triangles + points.shape[1] * np.arange(len(points), dtype=np.int64)[:, None, None]
    cells = vtk.vtkCellArray()
    cells.SetData(3, numpy_to_vtkIdTypeArray(corners.ravel(), deep=True))
    mesh = vtk.vtkPolyData()
    mesh.SetPoints(vtk_points(points))
    mesh.SetPolys(cells)
    directions = numpy_to_vtk(normals.astype(np.float32).reshape(-1, 3), deep=True)
    directions.SetName("Normals")
    mesh.GetPointData().SetNormals(directions)
    return mesh
