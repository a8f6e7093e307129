"""A picture of two images laid over each other, before and after registration."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.results.summary import decimals_for

Window = tuple[float, float]

_PANEL_INCHES = 3.4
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


def draw_before_after(path: str | Path, fixed: Volume, before: Volume, after: Volume, **options: Any) -> None:
    """Write `before_after_figure` as a PNG."""
    before_after_figure(fixed, before, after, **options).savefig(path, format="png", dpi=110)


def before_after_figure(
    fixed: Volume,
    before: Volume,
    after: Volume,
    *,
    title: str = "",
    errors: tuple[np.ndarray, np.ndarray] | None = None,
    colouring: Colouring = MAGENTA_GREEN,
    unit: str = "mm",
) -> Figure:
    """`before` and `after` are the moving image on the fixed grid, and `errors` are the landmarks'.

    An oblique grid is cut along its own planes nearest to each view.
    """
    grid = fixed.grid
    if not all(grid.matches(volume.grid) for volume in (before, after)):
        raise InputError("The images to draw lie on different grids. Resample the moving image onto the fixed one.")
    if any(volume.array.shape != grid.shape for volume in (fixed, before, after)):
        raise InputError("An image to draw has several values in each voxel. Give images with a single channel.")
    fixed_array, spacing = _upright(fixed.array, grid)
    rows = {"Before": _upright(before.array, grid)[0], "After": _upright(after.array, grid)[0]}
    fixed_window, moving_window = windows(fixed_array, rows["After"])
    middle = _middle_of_anatomy(fixed_array, fixed_window)
    size = spacing * fixed_array.shape
    views = [view for view in VIEWS if min(fixed_array.shape[view.across], fixed_array.shape[view.down]) > 1]
    views = views or [VIEWS[0]]

    widths = [float(np.clip(size[view.across] / size[view.down], 0.6, 1.8)) for view in views]
    widths += [] if errors is None else [1.1]
    figure = Figure((max(_PANEL_INCHES * sum(widths) + 0.6, 6.5), 2 * _PANEL_INCHES + 1), layout="constrained")
    cells = figure.add_gridspec(2, len(widths), width_ratios=widths)
    for column, view in enumerate(views):
        fixed_section = brightness(_section(fixed_array, view, middle), fixed_window)
        for row, (stage, moving_array) in enumerate(rows.items()):
            moving_section = brightness(_section(moving_array, view, middle), moving_window)
            panel = figure.add_subplot(cells[row, column], xticks=[], yticks=[])
            extent = (0, size[view.across], size[view.down], 0)
            panel.imshow(
                colouring.blend(fixed_section, moving_section),
                extent=extent,
                aspect="equal",
                origin="upper",
                interpolation="hanning",
            )
            if column == 0:
                panel.set_ylabel(stage, fontsize="x-large")
            if grid.dimension == 3:
                name_view(panel, view, colouring.letters, with_title=row == 0)
    if errors is not None:
        draw_errors(figure.add_subplot(cells[:, -1]), *errors, unit)
    if title:
        lines = textwrap.fill(title, width=int(8 * figure.get_figwidth()))
        figure.suptitle(lines, fontsize="x-large", parse_math=False, usetex=False)
    figure.supxlabel(colouring.key, fontsize="medium")
    return figure


def _upright(array: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A view of the array whose axes run to the patient's left, back and feet, and its spacing."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and most pictures do without it

    directions = grid.axes / grid.spacing
    order = linear_sum_assignment(np.abs(directions), maximize=True)[1]
    backwards = np.flatnonzero(np.diag(directions[:, order]) * (1, 1, -1) < 0)
    return np.flip(array.transpose(order), tuple(backwards)), grid.spacing[order]


def _section(array: np.ndarray, view: View, middle: list[int]) -> np.ndarray:
    return array.transpose(view.normal, view.down, view.across)[middle[view.normal]]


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


def name_view(panel: Axes, view: View, colour: str, *, with_title: bool) -> None:
    if with_title:
        panel.set_title(view.name)
    panel.text(0.01, 0.5, view.left, color=colour, va="center", transform=panel.transAxes)
    panel.text(0.5, 0.99, view.top, color=colour, ha="center", va="top", transform=panel.transAxes)


def draw_errors(panel: Axes, before: np.ndarray, after: np.ndarray, unit: str) -> None:
    for stage, errors, colour in (("Before", before, "tab:orange"), ("After", after, "tab:blue")):
        ordered = np.sort(np.asarray(errors, float)[np.isfinite(errors)])
        if ordered.size:
            shares = np.linspace(0, 100, ordered.size + 1)
            label = f"{stage}: mean {ordered.mean():.{decimals_for(ordered[-1])}f} {unit}"
            panel.step(np.append(0, ordered), shares, where="post", color=colour, linewidth=2, label=label)
    panel.set(title="Landmark error", xlabel=f"Error ({unit})", ylabel="Landmarks within that error (%)", ylim=(0, 101))
    panel.set_xlim(left=0)
    panel.set_box_aspect(1.3)
    panel.grid(alpha=0.3)
    if panel.lines:
        panel.legend(loc="lower right")
