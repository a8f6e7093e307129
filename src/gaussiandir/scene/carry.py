"""Copies of what was drawn on the moving volume, carried to the fixed one."""

import slicer

from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Volume
from gaussiandir.results.label_maps import holds_labels
from gaussiandir.results.report import described_grid
from gaussiandir.scene.displays.world import fixed_grid
from gaussiandir.scene.nodes import add_named, in_ras, is_in_scene, is_under, to_world
from gaussiandir.scene.reslice import ijk_matrix, own_grid, resampled
from gaussiandir.scene.scene_result import CARRIED, Node, SceneResult

CARRIED_TYPES = (
    "vtkMRMLSegmentationNode",
    "vtkMRMLModelNode",
    "vtkMRMLMarkupsFiducialNode",
    "vtkMRMLMarkupsCurveNode",
    "vtkMRMLMarkupsLineNode",
    "vtkMRMLScalarVolumeNode",
)


def _check(node: Node, result: SceneResult) -> None:
    if not is_in_scene(node) or not any(map(node.IsA, CARRIED_TYPES)):
        raise InputError("Choose a segmentation, model, point list or volume that lies on the moving volume.")
    if is_under(node, result.transform) or node in (result.fixed, result.warped, result.jacobian, result.magnitude):
        raise InputError(f"“{node.GetName()}” is already on the fixed volume.")
    if node.IsA("vtkMRMLVolumeNode"):
        image = node.GetImageData()
        if image is None or image.GetPointData().GetScalars() is None:
            raise InputError(f"“{node.GetName()}” is empty or holds tensors, so it cannot be carried.")
    elif node.IsA("vtkMRMLModelNode") and node.GetMesh() is None:
        raise InputError(f"“{node.GetName()}” is empty, so it cannot be carried.")


def carried_copy(node: Node, result: SceneResult) -> Node:
    """Always a new node, since the user may have corrected an earlier copy."""
    _check(node, result)
    target = "the fixed volume" if result.fixed is None else result.fixed.GetName()
    copy = add_named(node.GetClassName(), f"{node.GetName()} on {target}")
    if node.IsA("vtkMRMLVolumeNode"):
        # A report in pixels does not say where the fixed image lies.
        grid = in_ras(described_grid(result.report["fixed"])) if result.UNIT == "mm" else fixed_grid(result)
        fixed_to_own = result.transform.GetTransformFromParent(), to_world(node).GetInverse()
        copy.SetIJKToRASMatrix(ijk_matrix(grid))
        # Slicer opens a label map as a plain volume unless it is told otherwise.
        labels = holds_labels(BlockVolume.of(Volume(slicer.util.arrayFromVolume(node), own_grid(node))))
        copy.SetAndObserveImageData(resampled(node, grid, *fixed_to_own, labels=labels))
    else:
        own_to_fixed = to_world(node)
        own_to_fixed.PostMultiply()
        own_to_fixed.Concatenate(result.transform.GetTransformToParent())
        copy.CopyContent(node)
        copy.ApplyTransform(own_to_fixed)
    if node.IsA("vtkMRMLSegmentationNode") and result.fixed is not None:
        copy.SetReferenceImageGeometryParameterFromVolumeNode(result.fixed)
    copy.SetAttribute(CARRIED, "1")
    copy.CreateDefaultDisplayNodes()
    if node.GetDisplayNode() is not None:
        copy.GetDisplayNode().CopyContent(node.GetDisplayNode())
        if colours := node.GetDisplayNode().GetColorNodeID():
            copy.GetDisplayNode().SetAndObserveColorNodeID(colours)
        copy.GetDisplayNode().SetVisibility(True)
    return copy
