"""Nodes as files for a worker, and a worker's files as nodes that do not depend on those files."""

from pathlib import Path

import numpy as np
import slicer
import vtk

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.scene.batch_run import WorkerError
from gaussiandir.scene.inputs import placed_copy
from gaussiandir.scene.nodes import add_named, in_ras
from gaussiandir.scene.reslice import ijk_matrix, own_grid
from gaussiandir.scene.scene_result import Node


def write_volume(volume: Node, own_to_world: vtk.vtkGeneralTransform, path: Path) -> Path:
    from gaussiandir.io.images.image_files import (
        write_image,  # It loads SimpleITK, which Slicer's start can do without.
    )

    shown = placed_copy(volume, own_to_world, slicer.vtkMRMLScalarVolumeNode())
    write_image(Volume(slicer.util.arrayFromVolume(shown), in_ras(own_grid(shown))), path)  # RAS to LPS is that flip
    return path


def write_structures(node: Node, own_to_world: vtk.vtkGeneralTransform, stem: Path) -> Path:
    """A segmentation with its segments' names, or a label map."""
    if node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetImageData() is not None:
        return write_volume(node, own_to_world, stem.with_suffix(".nrrd"))
    if not node.IsA("vtkMRMLSegmentationNode") or not node.GetSegmentation().GetNumberOfSegments():
        raise InputError(f"“{node.GetName()}” holds no segments or labels. Choose a segmentation that does.")
    copy = slicer.vtkMRMLSegmentationNode()
    copy.SetName(node.GetName())
    copy.GetSegmentation().DeepCopy(node.GetSegmentation())
    if not (copy.CreateBinaryLabelmapRepresentation() and copy.SetSourceRepresentationToBinaryLabelmap()):
        raise InputError(f"“{node.GetName()}” cannot be turned into a label map. Give a label map instead.")
    if node.GetParentTransformNode() is not None:
        copy.ApplyTransform(own_to_world)
    return write_node(copy, slicer.vtkMRMLSegmentationStorageNode(), stem.with_suffix(".seg.nrrd"))


def write_node(node: Node, storage: Node, path: Path) -> Path:
    """Through a storage node of its own, so that the user's node keeps its file."""
    storage.SetFileName(str(path))
    if not storage.WriteData(node):
        raise InputError(f"Slicer could not write “{node.GetName()}”. Check the free space in its temporary folder.")
    return path


def read_volume(path: Path) -> Node:
    """Not in the scene yet. Unlike Slicer's reader, this keeps a tilted scan's shear."""
    from gaussiandir.io.images.image_files import read_image

    volume, node = read_image(path, "result"), slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(ijk_matrix(in_ras(volume.grid)))
    slicer.util.updateVolumeFromArray(node, np.ascontiguousarray(volume.array))
    return node


def read_transform(path: Path) -> Node:
    """Not in the scene yet."""
    return _read(slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode(), path)


def add_segmentation(path: Path, name: str) -> Node:
    node = add_named("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    return _read(node, slicer.vtkMRMLSegmentationStorageNode(), path)


def _read(node: Node, storage: Node, path: Path) -> Node:
    storage.SetFileName(str(path))
    if not storage.ReadData(node, True):  # As temporary, so that saving the scene saves the node.
        raise WorkerError(f"Slicer could not read {path}. Check the free space there.")
    return node
