"""One plane of a pair before and after registration, small enough for a page of many."""

from pathlib import Path

import numpy as np
from PIL import Image

from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.result_members import PREVIEW_IMAGES
from gaussiandir.results.result import Result
from gaussiandir.results.warp import warped_volume

_SIDE, _GAP = 200, 4
_LEFT, _BACK, _FEET = np.diag([1, 1, -1])


def middle_plane(grid: Grid) -> Grid:
    """Square pixels across the grid's two longest sides, the way up that a radiologist would hang them."""
    sides = (grid.axes * (np.array(grid.shape) - 1)).T[np.argsort(grid.extent)[1:]]
    lengths = np.linalg.norm(sides, axis=1)
    directions = sides / lengths[:, None]
    across, down = directions[np.argsort(np.abs(directions) @ [0, 1, 2])]
    lengths = np.abs(np.array([down, across]) @ sides.sum(axis=0))
    down, across = (way * np.sign(way @ (_LEFT + _BACK + _FEET) or 1) for way in (down, across))
    step = lengths.max() / _SIDE
    shape = np.array([1, *np.maximum(np.rint(lengths / step), 2)], int)
    axes = np.column_stack([np.cross(across, down), down, across]) * step
    return Grid(tuple(shape.tolist()), axes, grid.centre - axes @ ((shape - 1) / 2), grid.dimension)


def write_thumbnail(path: Path, fixed: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    """The moving image in green over the fixed one in magenta, so that grey is agreement."""
    magenta = _shades(fixed, fixed)
    panels = [np.dstack([magenta, _shades(moving, after), magenta]) for moving in (before, after)]
    gap = np.full((len(fixed), _GAP, 3), 255, np.uint8)
    Image.fromarray(np.hstack([panels[0], gap, panels[1]])).save(path, "JPEG", quality=80, subsampling=0)


def _shades(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    low, high = np.percentile(reference, (0.5, 99.5))
    return np.rint(255 * np.clip((values - low) / (high - low or 1), 0, 1)).astype(np.uint8)


def draw_thumbnail(result: Result, images: dict[str, Path], path: Path) -> None:
    if preview := result.preview():
        result, images = preview[0], {role: preview[1] / name for role, name in PREVIEW_IMAGES.items()}
    medium = result.medium
    fixed, moving = (medium.to_draw(medium.read_registered(images[scan.role], scan)) for scan in result.facts.scans)
    plane, unmoved = middle_plane(fixed.grid), Transform.linear(np.eye(4), fixed.grid)
    views = (fixed, unmoved), (moving, unmoved), (moving, result.mapping.whole())
    write_thumbnail(path, *(warped_volume(volume, plane, how, must_overlap=False).array[0] for volume, how in views))
