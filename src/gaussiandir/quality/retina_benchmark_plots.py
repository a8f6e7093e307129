"""The retinal benchmark's box plots and success curves, with one column for each group."""

from itertools import islice

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gaussiandir.quality.retina_benchmark import AUC_PIXELS, SUCCESS_PIXELS, Groups, success_curves

_MOST_GROUPS = 6
# Told apart with weak colour vision, and in grey print by their dashes.
_COLOURS, _DASHES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7"), ("-", "--", "-.", ":")
_GUIDE = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
_LEAST_SHOWN = 0.01


def box_plots(groups: Groups) -> Figure:
    figure, panels = _panels(groups, rows=1, height=3.8)
    everything = [SUCCESS_PIXELS]
    for axes, methods in zip(panels[0], groups.values(), strict=False):
        for place, (outcomes, colour) in enumerate(zip(methods.values(), _COLOURS, strict=False)):
            errors = np.maximum([outcome.errors.mean() for outcome in outcomes], _LEAST_SHOWN)
            axes.boxplot(
                errors,
                positions=[place],
                widths=0.55,
                patch_artist=True,
                showmeans=True,
                boxprops={"facecolor": colour + "90"},
                medianprops={"color": "black"},
                meanprops={"marker": "D", "markersize": 4, "markerfacecolor": "white", "markeredgecolor": "black"},
                flierprops={"markersize": 4},
            )
            failed = errors[[outcome.failed for outcome in outcomes]]
            axes.plot([place] * len(failed), failed, "x", color="#c1121f", markersize=8, zorder=4)
            everything.extend(errors)
        axes.set_xticks(range(len(methods)), list(methods), rotation=30, ha="right", rotation_mode="anchor")
        axes.axhline(SUCCESS_PIXELS, **_GUIDE)
    low, high = min(everything) / 1.5, max(everything) * 1.5
    panels[0, 0].set(yscale="log", ylim=(low, high), ylabel="Mean landmark error (px)")
    panels[0, 0].yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5) if high < 3000 * low else (1,)),
        major_formatter=FuncFormatter(lambda value, _: f"{value:g}"),
        minor_formatter=NullFormatter(),
    )
    return figure


def curve_plots(groups: Groups) -> Figure:
    figure, panels = _panels(groups, rows=2, height=5)
    thresholds = np.linspace(0, AUC_PIXELS, 251)
    for column, methods in zip(panels.T, groups.values(), strict=False):
        for (method, outcomes), colour, dashes in zip(methods.items(), _COLOURS, _DASHES, strict=False):
            for axes, shares in zip(column, success_curves(outcomes, thresholds), strict=True):
                axes.plot(thresholds, 100 * shares, dashes, color=colour, label=method)
        for axes in column:
            axes.axvline(SUCCESS_PIXELS, **_GUIDE)
        column[1].set(xlabel="Threshold (px)", xlim=(0, AUC_PIXELS), ylim=(-2, 102), xticks=range(0, AUC_PIXELS + 1, 5))
    panels[0, 0].set_ylabel("Landmarks (%)")
    panels[1, 0].set_ylabel("Pairs (%)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _panels(groups: Groups, rows: int, height: float) -> tuple[Figure, np.ndarray]:
    titles = list(islice(groups, _MOST_GROUPS))
    figure = Figure(figsize=(min(2.5 + 2.5 * len(titles), 10), height), layout="constrained")
    panels = figure.subplots(rows, len(titles), sharex=True, sharey=True, squeeze=False)
    for axes, title in zip(panels[0], titles, strict=True):
        axes.set_title(title[:24], fontsize=11, parse_math=False)
    if len(groups) > len(titles):
        figure.suptitle(f"The first {len(titles) - 1} of {len(groups) - 1} classes", fontsize=11)
    return figure, panels
