"""The two volumes together in the slice views. Overlays are volumes of our own, so the users' keep their looks."""

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.results.pictures.overlays import white_is_aligned
from gaussiandir.scene.displays import views
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.voxels import aligned_pair, finite_sample, has_warped, resliced, show_volume
from gaussiandir.scene.displays.world import fixed_grid, is_carried, longest_side, needed_volume
from gaussiandir.scene.scene_result import Node, SceneResult

MODES = "before", "after", "overlay", "checkerboard", "difference"
_TILES = 8  # along the longest side

Window = tuple[float, float]


def show(group: NodeGroup, result: SceneResult, mode: str) -> None:
    if mode not in MODES:
        raise InputError(f"There is no comparison called {mode!r}. Use one of: {', '.join(MODES)}.")
    fixed = needed_volume(result.fixed, "fixed")
    if mode in ("before", "after"):
        shown = _moving(group, result, mode)
        views.set_layers(group.scene, fixed, shown, 0.5)
    else:
        shown = _mixed(group, result, mode)
        views.set_layers(group.scene, shown)
    for role in MODES:
        if group.get(role) is not shown:
            group.remove(role)


def _moving(group: NodeGroup, result: SceneResult, mode: str) -> Node:
    if mode == "after" and has_warped(result):
        return result.warped
    moving = needed_volume(result.moving, "moving")
    if is_carried(moving, result) == (mode == "after"):
        return moving
    grid = fixed_grid(result)
    voxels = np.array(resliced(moving, grid, result, registered=mode == "after"))
    return show_volume(group, mode, voxels, grid, _window(moving, voxels))


def _mixed(group: NodeGroup, result: SceneResult, mode: str) -> Node:
    grid, fixed, warped = aligned_pair(result)
    window = _window(result.fixed, fixed)
    # Alike intensities share a window, or equal tissue would look different. Other contrasts keep their own.
    other = window if _alike(fixed, warped) else _window(result.moving or result.warped, warped)
    first, second = _brightness(fixed, window), _brightness(warped, other)
    if mode == "overlay":
        # With this blue, agreement is grey in place of yellow.
        mixed = np.stack([first, second, np.minimum(first, second)], axis=-1)
    elif mode == "difference":
        mixed = np.stack(
            [white_is_aligned(ours / 255, theirs / 255) for ours, theirs in zip(first, second, strict=True)]
        )
    elif 4 in (first.ndim, second.ndim):
        mixed = np.where(_odd_tiles(grid)[..., None], second.reshape(*grid.shape, -1), first.reshape(*grid.shape, -1))
    else:
        mixed = np.where(_odd_tiles(grid), second, first)
    return show_volume(group, mode, mixed, grid, (0, 255))


def _window(volume: Node, voxels: np.ndarray) -> Window:
    display = volume.GetDisplayNode()
    if display is not None and display.IsA("vtkMRMLScalarVolumeDisplayNode") and display.GetWindow() > 0:
        return display.GetWindowLevelMin(), display.GetWindowLevelMax()
    low, high = np.percentile(finite_sample(voxels), [0.1, 99.9])
    return low, high if high > low else low + 1


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    ours, theirs = (np.percentile(finite_sample(each), [1, 99]) for each in (first, second))
    return bool(np.abs(ours - theirs).max() <= 0.25 * np.ptp(ours))


def _brightness(voxels: np.ndarray, window: Window) -> np.ndarray:
    low, high = window
    brightness = np.empty(voxels.shape, np.uint8)
    for index, plane in enumerate(voxels):  # A plane at a time stays in the processor's cache.
        scaled = (plane.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low))
        brightness[index] = np.fmin(np.fmax(scaled, 0), 255) + 0.5
    return brightness


def _odd_tiles(grid: Grid) -> np.ndarray:
    """Cubes, so that every slice shows squares. One is centred in the volume, where the views start."""
    side = longest_side(grid) / _TILES
    slices, rows, columns = (
        np.rint((np.arange(size) - (size - 1) / 2) * spacing / side) % 2 == 1
        for size, spacing in zip(grid.shape, grid.spacing, strict=True)
    )
    return np.asarray(slices[:, None, None] ^ (rows[:, None] ^ columns))
