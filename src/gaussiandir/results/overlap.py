"""How well two label maps agree: Dice and surface distances for each label."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume

Box = tuple[slice, ...]

_LOST = {"dice": 0.0, "mean_surface_distance": None, "hausdorff_95": None, "hausdorff": None}


def label_overlap(fixed: Volume, warped: Volume, *, labels: Iterable[int] | None = None) -> dict[str, Any]:
    """Scores for each of `labels` (by default every value but 0 in either map), ready for JSON.

    A label's surface is the centres of its voxels that share a face with another label or with the image's edge.
    Distances are in millimetres and symmetric: the mean is over both surfaces' voxels together, and each Hausdorff
    distance is the larger of the two directions'. A label in only one map has Dice 0 and no distances.
    """
    if not fixed.grid.matches(warped.grid):
        raise InputError("The label maps lie on different grids. Resample one onto the other, by nearest neighbour.")
    fixed_boxes, warped_boxes = _bounding_boxes(fixed, "fixed"), _bounding_boxes(warped, "warped")
    scores = {}
    for label in _labels_to_score(labels, fixed_boxes.keys() | warped_boxes.keys()):
        if label in fixed_boxes and label in warped_boxes:
            box = _enclosing(fixed_boxes[label], warped_boxes[label])
            scores[str(label)] = _compare(fixed.array[box] == label, warped.array[box] == label, fixed.grid)
        else:
            scores[str(label)] = dict(_LOST)
    return {"mean_dice": float(np.mean([score["dice"] for score in scores.values()])), "labels": scores}


def mask_overlap(first: np.ndarray, second: np.ndarray, grid: Grid) -> dict[str, Any]:
    """As one label of `label_overlap`, for two boolean arrays on `grid`."""
    if not (first.any() and second.any()):
        return dict(_LOST)
    box = ndimage.find_objects((first | second).view(np.uint8))[0]
    return _compare(first[box], second[box], grid)


def _labels_to_score(requested: Iterable[int] | None, present: set[int]) -> list[int]:
    chosen = present - {0} if requested is None else set(requested)
    if not chosen:
        raise InputError("There are no labels to score. Give label maps whose structures have values other than 0.")
    if missing := sorted(chosen - present):
        raise InputError(f"Label {missing[0]} is in neither label map. Choose among the labels that they hold.")
    return sorted(int(label) for label in chosen)


def _bounding_boxes(volume: Volume, role: str) -> dict[int, Box]:
    array = volume.array
    if array.shape != volume.grid.shape:
        raise InputError(f"The {role} label map has several values in each voxel. Give one with a single channel.")
    values = np.unique(np.concatenate([np.unique(plane) for plane in array]))
    if array.dtype.kind == "f" and not np.all(np.isfinite(values) & (values == np.round(values))):
        raise InputError(
            f"The {role} label map holds values that are not whole numbers. "
            "Give a segmentation, and resample it only by nearest neighbour."
        )
    # find_objects makes a list as long as the largest value, so it gets ranks in place of ids.
    ranks = np.empty(array.shape, np.min_scalar_type(len(values)))
    for index, plane in enumerate(array):
        ranks[index] = np.searchsorted(values, plane) + 1
    return {int(value): box for value, box in zip(values, ndimage.find_objects(ranks), strict=True)}


def _enclosing(first: Box, second: Box) -> Box:
    return tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def _compare(first: np.ndarray, second: np.ndarray, grid: Grid) -> dict[str, Any]:
    first_surface, second_surface = _surface_points(first, grid), _surface_points(second, grid)
    # A tree, unlike a distance transform, stays exact where the grid's axes are not at right angles.
    there = KDTree(second_surface).query(first_surface)[0]
    back = KDTree(first_surface).query(second_surface)[0]
    return {
        "dice": float(2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))),
        "mean_surface_distance": float(np.concatenate([there, back]).mean()),
        "hausdorff_95": float(max(np.percentile(there, 95), np.percentile(back, 95))),
        "hausdorff": float(max(there.max(), back.max())),
    }


def _surface_points(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Millimetres from the mask's first voxel. The two faces of a single slice are no surface."""
    in_plane = tuple(slice(None) if free else slice(1, 2) for free in grid.free_axes)
    neighbours = ndimage.generate_binary_structure(3, 1)[in_plane]
    surface = mask & ~ndimage.binary_erosion(mask, neighbours) if grid.free_axes.any() else mask
    return np.argwhere(surface) @ grid.axes.T
