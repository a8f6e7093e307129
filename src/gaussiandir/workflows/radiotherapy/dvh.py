"""The table, the picture and the figures of a structure set's dose-volume histograms."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gaussiandir.io.radiotherapy.contour_stack import ContourStack
from gaussiandir.io.spreadsheet import write_spreadsheet
from gaussiandir.progress import Progress
from gaussiandir.quality.dose_plot import MOST_PANELS, Curve, draw_histograms
from gaussiandir.quality.dose_volume import dose_levels
from gaussiandir.workflows.radiotherapy.histograms import Accumulation

_WHOLE = 0.995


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
        notes.append(f"The picture shows the first {MOST_PANELS} structures, and the table all. Choose with --only.")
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
