"""Where nodes lie in the world. Every point and grid in this package is in RAS millimetres."""

import numpy as np
import slicer
import vtk

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.grid_record import described_grid
from gaussiandir.scene.core.nodes import in_ras, is_under, nearest_grid, own_grid, transformed
from gaussiandir.scene.core.result import Node, SceneResult


def fixed_to_moving(result: SceneResult, points: np.ndarray) -> np.ndarray:
    return transformed(result.transform.GetTransformFromParent(), points)


def is_carried(node: Node, result: SceneResult) -> bool:
    """Whether the node has been put under the result's transform."""
    return is_under(node, result.transform)


def placement(node: Node, result: SceneResult) -> vtk.vtkGeneralTransform:
    """From a node's own coordinates to the world, leaving out the result, which would otherwise count twice."""
    transform, top = vtk.vtkGeneralTransform(), result.transform if is_carried(node, result) else None
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), top, transform)
    return transform


def needed_volume(volume: Node, role: str) -> Node:
    if volume is None or volume.GetImageData() is None or not volume.GetImageData().GetNumberOfPoints():
        raise InputError(f"The {role} volume of this result has been deleted or emptied. Load it and register again.")
    return volume


def fixed_grid(result: SceneResult) -> Grid:
    """The fixed volume's grid as displayed; under a warping parent, the regular grid nearest to that.

    A large result is shown on its reduced level, even if the scene has all of the fixed volume.
    """
    fixed = needed_volume(result.fixed, "fixed")
    if result.is_reduced:
        return in_ras(described_grid(result.report["fixed"]))
    return nearest_grid(own_grid(fixed), placement(fixed, result))


def longest_side(grid: Grid) -> float:
    return float((grid.spacing * grid.shape).max(where=grid.free_axes, initial=grid.spacing.min()))


def listed_points(markups: Node, role: str, result: SceneResult) -> np.ndarray:
    """The world positions of a user's point list."""
    points = own_points(markups, role)
    return transformed(placement(markups, result), points)


def own_points(markups: Node, role: str) -> np.ndarray:
    if markups is None or markups.GetScene() is None or not markups.IsA("vtkMRMLMarkupsNode"):
        raise InputError(f"There is no list of {role}. Choose a point list that is in the scene.")
    count, name = markups.GetNumberOfControlPoints(), markups.GetName()
    if not count:
        raise InputError(f'The list of {role}, "{name}", is empty. Place some points, or choose another list.')
    for index in range(count):
        if markups.GetNthControlPointPositionStatus(index) != markups.PositionDefined:
            raise InputError(f'Point {index + 1} of "{name}" has not been placed. Place it, or delete it.')
    points = np.array([tuple(markups.GetNthControlPointPositionVector(index)) for index in range(count)])
    if not np.isfinite(points).all():
        raise InputError(f'A point of "{name}" has a coordinate that is not a number. Correct it, or delete it.')
    return points
