"""Point lists and models, set up to be looked at and not edited."""

import numpy as np
import slicer
import vtk

from gaussiandir.scene.displays.colours import Colour, colour_table
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.reslice import vtk_points
from gaussiandir.scene.scene_result import Node

_SLAB_OPACITIES = 0, 0.6, *(1,) * 8, 0.6, 0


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
    restore_slab(group.get(role))


def restore_slab(model: Node) -> None:
    """Views take the slab's thickness from its table's range, which a saved scene forgets; the display keeps a copy."""
    display = model.GetDisplayNode()
    if display is not None and (table := display.GetDistanceEncodedProjectionColorNode()) is not None:
        table.GetLookupTable().SetTableRange(display.GetScalarRange())
        display.Modified()
