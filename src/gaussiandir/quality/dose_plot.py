"""The picture of dose-volume histograms."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

# A dose's number from 1, or None for the sum; its stage; and the percentages at each level.
Curve = tuple[int | None, str, np.ndarray]

MOST_PANELS = 48
_MOST_NAMED = 4
_LINES = {"before": "--", "after": "-", "added": "-."}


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
