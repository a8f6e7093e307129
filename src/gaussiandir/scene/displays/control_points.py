"""The Gaussians: a point list of their centres, spheres or ellipsoids for their shapes, and arrows for their motion."""

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy

from gaussiandir.errors import InputError
from gaussiandir.scene.displays import meshes
from gaussiandir.scene.displays.colours import GREEN, RED
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.shapes import show_model, show_near_slices, show_points
from gaussiandir.scene.scene_result import AXIS_COLUMNS, GAUSSIAN_COLUMNS, SceneResult

RADIUS_PER_WIDTH = 0.25  # Gaussians overlap, so spheres of their whole width would merge into one lump.


def show(group: NodeGroup, result: SceneResult) -> None:
    if result.is_linear:
        raise InputError("This result is linear, so it has no control points. Show its field arrows instead.")
    centres, axes, motion = _first_part(result)
    lengths = np.linalg.norm(axes, axis=2)
    typical = float(np.median(lengths))
    points = show_points(group, "control points", centres, GREEN, diameter=RADIUS_PER_WIDTH * float(lengths.min()))
    points.GetDisplayNode().SetVisibility3D(False)  # There each lies inside its own sphere, and only costs time.
    shapes = show_model(group, "control point widths", meshes.ellipsoids(centres, RADIUS_PER_WIDTH * axes), GREEN)
    shapes.GetDisplayNode().SetVisibility2D(True)
    shapes.GetDisplayNode().SetSliceIntersectionThickness(2)
    show_model(group, "control point motion", meshes.arrows(centres, motion, 0.07 * typical), RED)
    show_near_slices(group, "control point motion", typical)


def _first_part(result: SceneResult) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Later parts, such as the body around the lungs, would hide the first."""
    node = result.gaussians
    *numbers, parts = (None if node is None else node.GetTable().GetColumnByName(name) for name in GAUSSIAN_COLUMNS)
    if has_axes := parts is not None and node.GetColumnIndex(AXIS_COLUMNS[0]) >= 0:
        numbers += [node.GetTable().GetColumnByName(name) for name in AXIS_COLUMNS]
    if parts is None or not node.GetNumberOfRows() or not all(each and each.IsNumeric() for each in numbers):
        raise InputError("This result's table of Gaussians is missing or has been changed. Register again to get it.")
    names = np.array([parts.GetValue(row) for row in range(node.GetNumberOfRows())])
    values = np.column_stack([vtk_to_numpy(column) for column in numbers]).astype(float)[names == names[0]]
    axes = values[:, 7:].reshape(-1, 3, 3) if has_axes else values[:, 3, None, None] * np.eye(3)
    return values[:, :3], axes, values[:, 4:7]
