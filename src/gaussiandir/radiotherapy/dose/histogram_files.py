"""The table, the picture and the figures of a structure set's dose-volume histograms."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gaussiandir.io.tables import write_spreadsheet
from gaussiandir.progress import Progress
from gaussiandir.radiotherapy.dose.histograms import Accumulation, dose_levels
from gaussiandir.radiotherapy.structures.contour_stack import ContourStack

# A dose's number from 1, or None for the sum; its stage; and the percentages at each level.
Curve = tuple[int | None, str, np.ndarray]
MOST_PANELS = 48
_MOST_NAMED = 4
_LINES = {"before": "--", "after": "-", "added": "-."}
_WHOLE = 0.995


def draw_histograms(levels: np.ndarray, structures: Mapping[str, Sequence[Curve]], unit: str, path: Path) -> None:
    """A panel for each of the first `MOST_PANELS` structures."""
    shown = list(structures.items())[:MOST_PANELS]
    columns = min(math.ceil(math.sqrt(len(shown))), 4)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(3.6 * columns, 6.4), 2.6 * rows + 1), layout="constrained")
    is_many = any((number or 0) > _MOST_NAMED for _, curves in shown for number, _, _ in curves)
    legend = {}
    for place, (name, curves) in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place, xlim=(0, levels[-1]), ylim=(0, 104))
        axes.set_title(name[:40], parse_math=False, fontsize=10)
        axes.grid(alpha=0.25)
        for number, stage, percents in curves:
            if number is None:
                legend["Sum"] = axes.plot(levels, percents, color="black", linewidth=2)[0]
            else:
                label = f"Each dose, {stage}" if is_many else f"Dose {number}, {stage}"
                colour, width = f"C{0 if is_many else number - 1}", 2.2 if stage == "before" else 1.2
                legend[label] = axes.plot(levels, percents, _LINES[stage], color=colour, linewidth=width)[0]
    figure.legend(list(legend.values()), list(legend), loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    figure.supxlabel(f"Dose ({unit})", fontsize=10)
    figure.supylabel("Volume (%)", fontsize=10)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The table has such a name whole.
        figure.savefig(path, dpi=110)


def write_histograms(
    structures: Sequence[tuple[str, ContourStack]],
    space: str,
    accumulation: Accumulation,
    unit: str,
    files: tuple[Path, Path],
    progress: Progress,
) -> list[dict[str, Any]]:
    """Write the table and the picture, and return each curve's figures."""
    levels, notes, rows = dose_levels(accumulation.highest), accumulation.record.notes, []
    curves: dict[str, list[Curve]] = {}
    for index, (name, stack) in enumerate(structures):
        part = progress.part(index / len(structures), (index + 1) / len(structures))
        histograms, share = accumulation.histograms(stack, space, part)
        own = [
            {"structure": name, "dose": number, "stage": stage, **histogram.summary()}
            for (number, stage), histogram in histograms.items()
        ]
        notes += _cautions(name, share, own)
        rows += own
        if histograms:
            curves[name] = [(*key, each.percent_at_least(levels)) for key, each in histograms.items()]
    if len(curves) > MOST_PANELS:
        notes.append(f"The picture shows the first {MOST_PANELS} structures, and the table all. Choose with `only`.")
    if curves:
        table = {f"dose ({unit})": levels.tolist()} | {
            f"{name}: {f'dose {number} ' if number else ''}{stage} (%)": percents.round(4).tolist()
            for name, own_curves in curves.items()
            for number, stage, percents in own_curves
        }
        lines = (dict(zip(table, line, strict=True)) for line in zip(*table.values(), strict=True))
        write_spreadsheet(lines, list(table), files[0])
        draw_histograms(levels, curves, unit, files[1])
    return rows


def _cautions(name: str, share: float, rows: Sequence[dict[str, Any]]) -> list[str]:
    if not rows:
        return [f"{name} is too thin to sample, so it has no histogram."]
    cautions = []
    if share < _WHOLE:
        cautions.append(
            f"About {100 * (1 - share):.0f}% of {name} cannot be carried, and is only in its histogram before."
        )
    if (least := min(row["covered_percent"] for row in rows)) < 100 * _WHOLE:
        cautions.append(
            f"Up to {100 - least:.0f}% of {name} lies beyond a dose's grid or where the motion is not known. "
            "That dose counts as zero there, so the histograms are too low."
        )
    return cautions
