"""A structure's contours, sorted into parallel planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.radiotherapy import polygons
from gaussiandir.io.radiotherapy.crossings import without_crossings
from gaussiandir.io.radiotherapy.structures import Structure

# Planning systems round their coordinates, some to a tenth of a millimetre.
_SAME_PLANE = 0.11
_NEXT_SLICE = 1.5
_LONGEST_SKIP = 16.0
_WIDEST_PIXELS = 4096


class NotAStack(ValueError):
    """The message completes "its contours ..."."""


@dataclass(frozen=True, eq=False)
class ContourStack:
    """In `frame`, the first index is the height in millimetres, and the others count the scan's pixels.

    Each of `planes` holds the polygons at one of the rising `heights`, and stands for a slab of `thickness`.
    """

    frame: Grid
    heights: np.ndarray
    planes: list[list[np.ndarray]]
    thickness: float
    may_skip: bool = True

    @cached_property
    def adjacent(self) -> np.ndarray:
        """For each plane but the last, whether the next is on the very next slice."""
        return np.diff(self.heights) < _NEXT_SLICE * self.thickness

    @cached_property
    def continues(self) -> np.ndarray:
        """For each plane but the last, whether the next is near and lies over it, though slices are skipped."""
        near = self.may_skip & ~self.adjacent & (np.diff(self.heights) <= _LONGEST_SKIP)
        pairs = zip(near, pairwise(self.planes), strict=True)
        return np.array([is_near and polygons.overlap(*pair) for is_near, pair in pairs], bool)

    @cached_property
    def bridged(self) -> np.ndarray:
        """The skips that are filled in. Only a structure that mostly skips slices was drawn so to save work."""
        return self.continues & (self.continues.sum() >= max(2, self.adjacent.sum()))

    @cached_property
    def volume(self) -> float:
        """Cubic millimetres, as planning systems count them: each plane's area times its share of the height."""
        reach = np.where(self.adjacent | self.bridged, np.diff(self.heights), self.thickness) / 2
        reach = np.pad(reach, 1, constant_values=self.thickness / 2)
        areas = [polygons.area(plane) for plane in self.planes]
        return float(np.dot(areas, reach[:-1] + reach[1:]) * abs(np.linalg.det(self.frame.axes)))

    def outlines(self) -> list[list[np.ndarray]]:
        """The polygons of each plane, as world points."""
        return [
            [self.frame.index_to_world(np.insert(polygon, 0, height, axis=1)) for polygon in plane]
            for height, plane in zip(self.heights, self.planes, strict=True)
        ]


def plane_frame(grid: Grid, axis: int = 0) -> Grid:
    """The frame of a `ContourStack` for the planes in which one array axis of a grid is constant."""
    down, across = np.delete(grid.axes, axis, 1).T
    normal = np.cross(down, across)
    normal *= np.sign(normal @ grid.axes[:, axis]) / np.linalg.norm(normal)
    return Grid((1, 1, 1), np.column_stack([normal, down, across]), grid.origin)


def slice_step(grid: Grid, axis: int = 0) -> float:
    """The distance between a grid's planes, which under gantry tilt is less than its spacing."""
    return float(plane_frame(grid, axis).axes[:, 0] @ grid.axes[:, axis])


def stack_of(structure: Structure, grid: Grid) -> ContourStack | None:
    """None if it encloses nothing.

    Contours on the slices of `grid` take its thickness. Others were drawn on another grid, and take their own.
    """
    if not (outlines := structure.outlines):
        return None
    frame, step = _frame_for(outlines, grid)
    placed = sorted((frame.world_to_index(outline) for outline in outlines), key=lambda each: each[:, 0].mean())
    if np.ptp(np.concatenate(placed)[:, 1:], axis=0).max() > _WIDEST_PIXELS:
        raise NotAStack(f"span more than {_WIDEST_PIXELS:,} pixels")
    levels = np.array([each[:, 0].mean() for each in placed])
    groups = np.split(np.arange(len(placed)), np.flatnonzero(np.diff(levels) > min(_SAME_PLANE, step / 4)) + 1)
    heights = np.array([levels[group].mean() for group in groups])
    slices = np.rint(heights / step) * step
    if np.abs(heights - slices).max() <= min(_SAME_PLANE, step / 8):
        heights = slices
    elif len(heights) > 1 and (least := np.quantile(np.diff(heights), 0.5, method="lower")) <= _LONGEST_SKIP:
        step = float(least)
    planes = [[placed[index][:, 1:] for index in group] for group in groups]
    planes = planes if structure.is_exclusive else [without_crossings(plane) or plane for plane in planes]
    stack = ContourStack(frame, heights, planes, step)
    return stack if stack.volume > 0 else None


def _frame_for(outlines: Sequence[np.ndarray], grid: Grid) -> tuple[Grid, float]:
    def is_flat(frame: Grid) -> bool:
        return all(np.ptp(outline @ frame.axes[:, 0]) <= 2 * _SAME_PLANE for outline in outlines)

    for axis in range(3):
        if is_flat(frame := plane_frame(grid, axis)):
            return frame, slice_step(grid, axis)
    widest = max(outlines, key=lambda outline: np.ptp(outline, axis=0).sum())
    across, down, normal = np.linalg.svd(widest - widest.mean(0), full_matrices=False)[2]
    pixel = grid.spacing.min()
    if is_flat(frame := Grid((1, 1, 1), np.column_stack([normal, down * pixel, across * pixel]), grid.origin)):
        return frame, float(np.abs(normal @ grid.axes).max())
    raise NotAStack("do not lie in parallel planes")
