"""The voxels of a result's volumes on one grid, and volumes made from them."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from gaussiandir.geometry.grid import Grid
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.world import fixed_grid, needed_volume, placement
from gaussiandir.scene.reslice import ijk_matrix, own_grid, resampled
from gaussiandir.scene.scene_result import Node, SceneResult


def has_warped(result: SceneResult) -> bool:
    return result.warped is not None and result.warped.GetImageData() is not None


def aligned_pair(result: SceneResult) -> tuple[Grid, np.ndarray, np.ndarray]:
    """The fixed grid as displayed, with the fixed and the warped voxels on it. The arrays may be the users' own."""
    grid = fixed_grid(result)
    if has_warped(result):
        warped = resliced(result.warped, grid, result)
    else:
        warped = resliced(needed_volume(result.moving, "moving"), grid, result, registered=True)
    return grid, resliced(result.fixed, grid, result), warped


def resliced(volume: Node, grid: Grid, result: SceneResult, *, registered: bool = False) -> np.ndarray:
    """A volume as displayed, or if `registered` as the result warps it, interpolated linearly onto a world grid."""
    source, to_world, linear = own_grid(volume), placement(volume, result), vtk.vtkTransform()
    is_linear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(to_world, linear)
    if is_linear and not registered and source.moved(slicer.util.arrayFromVTKMatrix(linear.GetMatrix())).matches(grid):
        return _array(volume.GetImageData())
    steps = [result.transform.GetTransformFromParent()] if registered else []
    return _array(resampled(volume, grid, *steps, to_world.GetInverse()))


def finite_sample(array: np.ndarray) -> np.ndarray:
    """Enough of the voxels to take percentiles from."""
    step = max(1, round((array.size / 100_000) ** (1 / 3)))
    sample = array[::step, ::step, ::step].astype(float)
    sample = sample[np.isfinite(sample)]
    return sample if sample.size else np.zeros(1)


def show_volume(group: NodeGroup, role: str, array: np.ndarray, grid: Grid, window: tuple[float, float]) -> Node:
    """A grey volume, or a colour one if the array has a fourth axis. The node takes over the array."""
    is_colour = array.ndim == 4
    volume = group.ensure(role, "vtkMRMLVectorVolumeNode" if is_colour else "vtkMRMLScalarVolumeNode", role)
    display = volume.GetDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(*window)
    image = vtk.vtkImageData()
    image.SetDimensions(grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(array.reshape(-1, 3) if is_colour else array.ravel()))
    with slicer.util.NodeModify(volume):
        if is_colour:
            volume.SetVoxelVectorType(volume.VoxelVectorTypeColorRGB)
        volume.SetIJKToRASMatrix(ijk_matrix(grid))
        volume.SetAndObserveImageData(image)
    return volume


def _array(image: vtk.vtkImageData) -> np.ndarray:
    """Colours are along a fourth axis, and opacity is left out."""
    voxels = np.asarray(vtk_to_numpy(image.GetPointData().GetScalars())).reshape(*image.GetDimensions()[::-1], -1)
    return voxels[..., :3] if voxels.shape[3] >= 3 else voxels[..., 0]
