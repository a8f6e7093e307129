"""Small questions about, and chores for, MRML nodes."""

import numpy as np
import slicer
import vtk

from gaussiandir.geometry.grid import Grid
from gaussiandir.scene.scene_result import Node

# Its own inverse, so it also takes RAS to LPS.
LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])


def is_in_scene(node: Node) -> bool:
    return isinstance(node, slicer.vtkMRMLNode) and bool(slicer.mrmlScene.IsNodePresent(node))


def is_under(node: Node, transform: Node) -> bool:
    parent = node.GetParentTransformNode()
    return parent is not None and (parent is transform or is_under(parent, transform))


def to_world(node: Node) -> vtk.vtkGeneralTransform:
    """From a node's own coordinates to where it is displayed."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def in_ras(grid: Grid) -> Grid:
    return grid.moved(np.diag([*LPS_TO_RAS, 1]))


def savable(name: str) -> str:
    """Slicer names a new node's file after the node, and cannot reopen a scene with & or < in a file's name."""
    return name.translate(str.maketrans("&<>", "+()"))


def add_named(class_name: str, name: str) -> Node:
    return slicer.mrmlScene.AddNewNodeByClass(class_name, slicer.mrmlScene.GetUniqueNameByString(savable(name)))


def remove_whole(node: Node) -> None:
    """Remove a node with its display and storage nodes."""
    if not is_in_scene(node):
        return
    owned = [
        node.GetNthNodeReference(role, index)
        for role in ("display", "storage")
        for index in range(node.GetNumberOfNodeReferences(role))
    ]
    for each in (node, *owned):
        if is_in_scene(each):
            slicer.mrmlScene.RemoveNode(each)
