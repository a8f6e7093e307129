"""Signs that a file belongs to the other scan. Fixed and moving are easily swapped, and the outcome looks plausible."""

from dataclasses import replace

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.results.mapping import Mapping
from gaussiandir.results.report import ROLES


def _lies_on_other(grid: Grid, own: Grid | None, other: Grid | None) -> bool:
    return own is not None and other is not None and grid.matches(other) and not grid.matches(own)


def with_warnings(volume: Volume, warnings: list[str]) -> Volume:
    return replace(volume, content=replace(volume.content, warnings=(*volume.content.warnings, *warnings)))


def wrong_way_warning(volume: Volume, mapping: Mapping) -> list[str]:
    """For an image that is to go from the mapping's end to its start."""
    start, end = mapping.start, mapping.end
    if _lies_on_other(volume.grid, end.scan_grid, start.scan_grid):
        sign = f"lies on the {start.role} scan's voxels"
    elif start.differs_from(end) and volume.grid.matches(start.grid) and start.recognises(volume):
        sign = f"is the {start.role} scan"
    else:
        return []
    return [
        f"This image {sign}, but it was carried as if it came from the {end.role} scan. "
        f"If it belongs to the {start.role} scan, give `to='{end.role}'`."
    ]


def wrong_scan_warning(drawn: Volume, role: str, noun: str, own: Grid | None, other: Grid | None) -> list[str]:
    """For a mask or a label map. A segmentation's grid is no sign, as Slicer may take it from either scan."""
    if drawn.content.segments or not _lies_on_other(drawn.grid, own, other):
        return []
    return [
        f"The {role} {noun} lies on the {ROLES[role == 'fixed']} scan's voxels. "
        f"Check that it was drawn on the {role} scan, and that the two were not swapped."
    ]


def swapped_points_warning(mapping: Mapping, fixed: np.ndarray, moving: np.ndarray, error: float) -> list[str]:
    """Swapped lists are about twice as far apart after a right registration as before it. `error` is their mean."""
    fixed, moving = (np.pad(points, [(0, 0), (0, 3 - points.shape[1])]) for points in (fixed, moving))
    before = np.linalg.norm(fixed - moving, axis=1).mean()
    if error <= before:
        return []
    swapped = np.linalg.norm(mapping.map_where_defined(moving) - fixed, axis=1).mean()
    return [
        f"The landmarks fit far better the other way round, where the mean error is {swapped / error:.0%} of this one. "
        "Either the two lists are swapped, or the transform runs from moving to fixed."
    ] * bool(swapped < before / 2)
