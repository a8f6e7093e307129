"""Photographs as nodes: from a file or an array, and upright in a view."""

from pathlib import Path

import numpy as np
import slicer

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.scene.core.nodes import add_named, nearest_grid, own_grid, remove_whole, savable, to_world
from gaussiandir.scene.core.result import Node
from gaussiandir.scene.displays import views


def load_photograph(path: Path, role: str) -> Node:
    try:
        # Or Slicer would stack visit_1.jpg and visit_2.jpg into one volume.
        node = slicer.util.loadVolume(str(path), {"name": savable(path.stem), "singleFile": True, "show": False})
    except RuntimeError as error:
        raise InputError(f"Slicer cannot read {path}. Choose a JPEG, PNG or TIFF photograph.") from error
    if (pages := node.GetImageData().GetDimensions()[2]) > 1:
        remove_whole(node)
        raise InputError(f"{path} has {pages} pages or slices. Save the {role} photograph in a file of its own.")
    return node


def add_photograph(rgb: np.ndarray, name: str) -> Node:
    """It lies as Slicer lays a PNG file that states no resolution."""
    node = add_named("vtkMRMLVectorVolumeNode", name)
    node.SetVoxelVectorType(node.VoxelVectorTypeColorRGB)
    node.SetIJKToRASDirections(np.diag([-1.0, -1.0, 1.0]).tolist())
    slicer.util.updateVolumeFromArray(node, rgb[None])
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().AutoWindowLevelOff()
    node.GetDisplayNode().SetWindowLevelMinMax(0, 255)
    return node


def placed_pixels(grid: Grid, pixels: np.ndarray) -> np.ndarray:
    """The world points of (column, row) pairs."""
    return grid.index_to_world(np.pad(pixels[:, ::-1], [(0, 0), (1, 0)]))


def show_alone(photograph: Node) -> None:
    views.set_layers(slicer.mrmlScene, photograph)
    face(photograph)


def face(photograph: Node) -> None:
    """Fill the red view with it, the right way up wherever it lies."""
    if (logic := slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red")) is None:
        return
    view, grid = logic.GetSliceNode(), nearest_grid(own_grid(photograph), to_world(photograph))
    right = grid.axes[:, 2] / grid.spacing[2]
    normal = np.cross(right, -grid.axes[:, 1])
    normal /= np.linalg.norm(normal)
    slice_to_ras = np.vstack([np.column_stack([right, np.cross(normal, right), normal, grid.centre]), [0, 0, 0, 1]])
    slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), slice_to_ras)
    view.UpdateMatrices()
    logic.FitSliceToAll()
