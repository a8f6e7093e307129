"""A picture of two images laid over each other, before and after registration."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussiandir.geometry.grid import Volume
from gaussiandir.results.pictures.sections import MAGENTA_GREEN, STAGES, Colouring, View, blended_sections
from gaussiandir.results.summary import decimals_for

_PANEL_INCHES = 3.4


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
    """`before` and `after` are the moving image on the fixed grid, and `errors` are the landmarks'."""
    sections = blended_sections(fixed, before, after, colouring)
    widths = [section.panel_width for section in sections]
    widths += [] if errors is None else [1.1]
    figure = Figure((max(_PANEL_INCHES * sum(widths) + 0.6, 6.5), 2 * _PANEL_INCHES + 1), layout="constrained")
    cells = figure.add_gridspec(2, len(widths), width_ratios=widths)
    for column, section in enumerate(sections):
        for row, (stage, picture) in enumerate(zip(STAGES, section.pictures, strict=True)):
            panel = figure.add_subplot(cells[row, column], xticks=[], yticks=[])
            extent = (0, *section.size, 0)
            panel.imshow(picture, extent=extent, aspect="equal", origin="upper", interpolation="hanning")
            if column == 0:
                panel.set_ylabel(stage, fontsize="x-large")
            if fixed.grid.dimension == 3:
                name_view(panel, section.view, colouring.letters, with_title=row == 0)
    if errors is not None:
        draw_errors(figure.add_subplot(cells[:, -1]), *errors, unit)
    if title:
        lines = textwrap.fill(title, width=int(8 * figure.get_figwidth()))
        figure.suptitle(lines, fontsize="x-large", parse_math=False, usetex=False)
    figure.supxlabel(colouring.key, fontsize="medium")
    return figure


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
