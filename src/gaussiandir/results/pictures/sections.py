"""Cutting, windowing and colouring the sections that show two images over each other."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume

Window = tuple[float, float]

STAGES = "Before", "After"
_SAMPLED_VOXELS = 500_000
_CT_PADDING = (-1500, -2000, -2048, -3024, -32768)  # what scanners write outside their field of view


@dataclass(frozen=True)
class Colouring:
    """`blend` makes an RGB picture from a fixed and a moving section, both scaled to 0..1; `key` explains it."""

    blend: Callable[[np.ndarray, np.ndarray], np.ndarray]
    key: str
    letters: str = "yellow"


MAGENTA_GREEN = Colouring(
    lambda magenta, green: np.dstack([magenta, green, magenta]),
    "Magenta: fixed is brighter.   Green: moving is brighter.   Grey: they agree.",
)


@dataclass(frozen=True)
class View:
    """A radiological view. Axes are 0, 1, 2 for x, y, z; `left` and `top` name the patient's sides at those edges."""

    name: str
    across: int
    down: int
    left: str
    top: str

    @property
    def normal(self) -> int:
        return 3 - self.across - self.down


VIEWS = (View("Axial", 0, 1, "R", "A"), View("Coronal", 0, 2, "R", "S"), View("Sagittal", 1, 2, "A", "S"))


@dataclass(frozen=True)
class Section:
    """`pictures` are RGB, one for each of `STAGES`. `size` is their width and height in the world."""

    view: View
    size: tuple[float, float]
    pictures: list[np.ndarray]

    @property
    def panel_width(self) -> float:
        """In heights of a panel."""
        return float(np.clip(self.size[0] / self.size[1], 0.6, 1.8))


def blended_sections(fixed: Volume, before: Volume, after: Volume, colouring: Colouring) -> list[Section]:
    """`before` and `after` are the moving image on the fixed grid, which is cut along its planes nearest each view."""
    grid = fixed.grid
    if not all(grid.matches(volume.grid) for volume in (before, after)):
        raise InputError("The images to draw lie on different grids. Resample the moving image onto the fixed one.")
    if any(volume.array.shape != grid.shape for volume in (fixed, before, after)):
        raise InputError("An image to draw has several values in each voxel. Give images with a single channel.")
    fixed_array, spacing = _upright(fixed.array, grid)
    moved = [_upright(volume.array, grid)[0] for volume in (before, after)]
    fixed_window, moving_window = windows(fixed_array, moved[1])
    middle, size = _middle_of_anatomy(fixed_array, fixed_window), spacing * fixed_array.shape
    views = [view for view in VIEWS if min(fixed_array.shape[view.across], fixed_array.shape[view.down]) > 1]

    def cut(array: np.ndarray, view: View, window: Window) -> np.ndarray:
        return brightness(array.transpose(view.normal, view.down, view.across)[middle[view.normal]], window)

    return [
        Section(
            view,
            (size[view.across], size[view.down]),
            [colouring.blend(cut(fixed_array, view, fixed_window), cut(each, view, moving_window)) for each in moved],
        )
        for view in views or VIEWS[:1]
    ]


def _upright(array: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A view of the array whose axes run to the patient's left, back and feet, and its spacing."""
    directions = grid.axes / grid.spacing
    order = list(max(itertools.permutations(range(3)), key=lambda each: np.abs(directions[:, each]).trace()))
    backwards = np.flatnonzero(np.diag(directions[:, order]) * (1, 1, -1) < 0)
    return np.flip(array.transpose(order), tuple(backwards)), grid.spacing[order]


def thinned(array: np.ndarray) -> tuple[np.ndarray, int]:
    step = int(np.ceil((array.size / _SAMPLED_VOXELS) ** (1 / 3)))
    return array[::step, ::step, ::step], step


def _window(array: np.ndarray) -> Window:
    values = thinned(array)[0].astype(float)
    values = values[np.isfinite(values) & ~np.isin(values, _CT_PADDING)]
    low = float(np.percentile(values, 0.5)) if values.size else 0.0
    brighter = values[values > low]  # so that a small object in a wide blank field still sets the window
    return low, float(np.percentile(brighter, 99, method="lower")) if brighter.size else low + 1


def windows(fixed: np.ndarray, moving: np.ndarray) -> tuple[Window, Window]:
    """One window for images on a like scale, so that equal values come out grey; otherwise one each."""
    first, second = _window(fixed), _window(moving)
    alike = np.allclose(first, second, rtol=0, atol=0.2 * (first[1] - first[0]))
    return first, first if alike else second


def brightness(array: np.ndarray, window: Window) -> np.ndarray:
    low, high = window
    return np.nan_to_num(np.clip((array.astype(float) - low) / (high - low), 0, 1))


def _middle_of_anatomy(array: np.ndarray, window: Window) -> list[int]:
    sparse, step = thinned(array)
    anatomy = np.argwhere(brightness(sparse, window) > 0.25)
    middle = anatomy.mean(axis=0) * step if len(anatomy) else (np.array(array.shape) - 1) / 2
    return [round(index) for index in middle]
