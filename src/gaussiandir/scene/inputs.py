"""Copies of the user's nodes as they are displayed, since a CLI module ignores parent transforms.

None of them is in the scene yet.
"""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from gaussiandir.errors import InputError
from gaussiandir.scene.checks import empty_mask, segment_id
from gaussiandir.scene.displays.world import placement
from gaussiandir.scene.guidance import placed_rows
from gaussiandir.scene.nodes import to_world
from gaussiandir.scene.reslice import covering_grid, ijk_matrix, own_grid, resampled
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.scene.selection import Selection

_INITIAL_NODES_ACROSS = 80
_INITIAL_MARGIN = 0.15


def displayed_inputs(selection: Selection, refined: SceneResult | None = None) -> dict[str, Node]:
    """The copies, by the batch module's names. What lies under a result to refine is taken out from under it."""

    def place(node: Node) -> vtk.vtkGeneralTransform:
        return to_world(node) if refined is None else placement(node, refined)

    inputs = {}
    for role in ("fixed", "moving"):
        if (mask := getattr(selection, f"{role}_mask")) is not None:
            inputs[f"{role}Mask"] = displayed_mask(mask, place(mask), getattr(selection, f"{role}_segment"), role)
        volume, points = getattr(selection, role), getattr(selection, f"{role}_guidance")
        inputs[f"{role}Volume"] = placed_copy(volume, place(volume), slicer.vtkMRMLScalarVolumeNode())
        if placed_rows(points):
            inputs[f"{role}Guidance"] = _displayed_points(points, place(points))
    if refined is not None:
        inputs["refineTransform"] = slicer.vtkMRMLTransformNode()
        inputs["refineTransform"].CopyContent(refined.transform)
    elif selection.initial_transform is not None:
        inputs["initialTransform"] = _explicit_transform(selection.initial_transform, inputs["fixedVolume"])
    return inputs


def displayed_volume(volume: Node) -> Node:
    has_colours = volume.GetImageData().GetNumberOfScalarComponents() > 1
    copy = slicer.vtkMRMLVectorVolumeNode() if has_colours else slicer.vtkMRMLScalarVolumeNode()
    return placed_copy(volume, to_world(volume), copy)


def _displayed_points(points: Node, own_to_world: vtk.vtkGeneralTransform) -> Node:
    copy = slicer.vtkMRMLMarkupsFiducialNode()
    for row in placed_rows(points):
        position = own_to_world.TransformPoint(tuple(points.GetNthControlPointPositionVector(row)))
        copy.AddControlPoint(*position, points.GetNthControlPointLabel(row) or str(row + 1))
    return copy


def placed_copy(volume: Node, own_to_world: vtk.vtkGeneralTransform, copy: Node) -> Node:
    """A linear parent changes only the geometry, and the voxels are shared; any other resamples them.

    A node's own `ApplyTransform` will not do: it crops the volume to the place where it was.
    """
    grid, linear = own_grid(volume), vtk.vtkTransform()
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(own_to_world, linear):
        matrix = slicer.util.arrayFromVTKMatrix(linear.GetMatrix())
        if not abs(np.linalg.det(matrix)) > 1e-9:
            raise InputError("A volume or mask lies under a transform that flattens it. Correct that transform.")
        grid, image = grid.moved(matrix), vtk.vtkImageData()
        image.ShallowCopy(volume.GetImageData())
    else:
        grid = covering_grid(grid, own_to_world)
        image = resampled(volume, grid, own_to_world.GetInverse())
    copy.SetIJKToRASMatrix(ijk_matrix(grid))
    copy.SetAndObserveImageData(image)
    return copy


def displayed_mask(mask: Node, own_to_world: vtk.vtkGeneralTransform, segment: str, role: str) -> Node:
    is_segmentation = mask.IsA("vtkMRMLSegmentationNode")
    labels = _segment_as_labels(mask, segment_id(mask, segment, role), role) if is_segmentation else mask
    copy = placed_copy(labels, own_to_world, slicer.vtkMRMLLabelMapVolumeNode())
    if not (slicer.util.arrayFromVolume(copy) > 0).any():
        raise empty_mask(role)
    return copy


def _segment_as_labels(segmentation: Node, segment: str, role: str) -> Node:
    # Unlike an export, this adds no colour table to the scene and no representation to the user's segmentation.
    copy, image = slicer.vtkMRMLSegmentationNode(), slicer.vtkOrientedImageData()
    copy.GetSegmentation().DeepCopy(segmentation.GetSegmentation())
    # The node's method parts a segment from the others that share its voxels; the module logic's does not.
    if not (copy.CreateBinaryLabelmapRepresentation() and copy.GetBinaryLabelmapRepresentation(segment, image)):
        raise InputError(f"The {role} mask cannot be turned into a label map. Give a label map instead.")
    if image.IsEmpty() or image.GetPointData().GetScalars() is None:
        raise empty_mask(role)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    index_to_own = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(index_to_own)
    matrix = slicer.util.arrayFromVTKMatrix(index_to_own)
    # A segment is cropped to its content, so its first voxel has an index of its own; the padding is one before it.
    matrix[:3, 3] += matrix[:3, :3] @ (np.array(image.GetExtent()[::2]) - 1)
    labels = slicer.vtkMRMLLabelMapVolumeNode()
    labels.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(matrix))
    slicer.util.updateVolumeFromArray(labels, np.pad(voxels > 0, 1).astype(np.uint8))
    return labels


def _explicit_transform(transform: Node, fixed: Node) -> Node:
    """A transform with its parents, as one that ITK can read: it cannot read the inverse of a grid or a spline."""
    copy = slicer.vtkMRMLTransformNode()
    if transform.IsTransformToWorldLinear():
        matrix = vtk.vtkMatrix4x4()
        transform.GetMatrixTransformToWorld(matrix)
        if not matrix.Determinant() > 1e-9:
            raise InputError("The initial transform mirrors or flattens the image. Give one that does not.")
        copy.SetMatrixTransformToParent(matrix)
        return copy
    fixed_to_moving, bounds = vtk.vtkGeneralTransform(), np.zeros(6)
    transform.GetTransformFromWorld(fixed_to_moving)
    fixed.GetRASBounds(bounds)
    low, high = bounds[::2], bounds[1::2]
    margin = _INITIAL_MARGIN * (high - low).max()
    size = high - low + 2 * margin
    spacing = size.max() / _INITIAL_NODES_ACROSS
    sampler = vtk.vtkTransformToGrid()
    sampler.SetInput(fixed_to_moving)
    sampler.SetGridScalarTypeToDouble()
    sampler.SetGridOrigin(*(low - margin))
    sampler.SetGridSpacing(spacing, spacing, spacing)
    sampler.SetGridExtent(*(int(end) for last in np.ceil(size / spacing) for end in (0, last)))
    sampler.Update()
    grid = slicer.vtkOrientedGridTransform()
    grid.SetDisplacementGridData(sampler.GetOutput())
    copy.SetAndObserveTransformFromParent(grid)
    return copy
