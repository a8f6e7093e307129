"""The Gaussians: a point list of their centres, spheres for their widths, and arrows for their motion."""

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy

from gaussiandir.errors import InputError
from gaussiandir.scene.displays import meshes
from gaussiandir.scene.displays.colours import GREEN, RED
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.shapes import show_model, show_near_slices, show_points
from gaussiandir.scene.scene_result import GAUSSIAN_COLUMNS, SceneResult

RADIUS_PER_WIDTH = 0.25  # Gaussians overlap, so spheres of their whole width would merge into one lump.


def show(group: NodeGroup, result: SceneResult) -> None:
    centres, widths, motion = _first_part(result)
    typical = float(np.median(widths))
    show_points(group, "control points", centres, GREEN, diameter=RADIUS_PER_WIDTH * float(widths.min()))
    spheres = show_model(group, "control point widths", meshes.spheres(centres, RADIUS_PER_WIDTH * widths), GREEN)
    spheres.GetDisplayNode().SetVisibility2D(True)
    spheres.GetDisplayNode().SetSliceIntersectionThickness(2)
    show_model(group, "control point motion", meshes.arrows(centres, motion, 0.07 * typical), RED)
    show_near_slices(group, "control point motion", typical)


def _first_part(result: SceneResult) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Later parts, such as the body around the lungs, would hide the first."""
    node = result.gaussians
    columns = [None if node is None else node.GetTable().GetColumnByName(name) for name in GAUSSIAN_COLUMNS]
    *numbers, parts = columns
    if parts is None or not node.GetNumberOfRows() or not all(each and each.IsNumeric() for each in numbers):
        raise InputError("This result's table of Gaussians is missing or has been changed. Register again to get it.")
    names = np.array([parts.GetValue(row) for row in range(node.GetNumberOfRows())])
    values = np.column_stack([vtk_to_numpy(column) for column in numbers]).astype(float)[names == names[0]]
    return values[:, :3], values[:, 3], values[:, 4:]
