"""A benchmark's folder, with its box plots and success curves, written whole or not at all."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_folder, inherit_access, whole_folder
from gaussiandir.io.result_members import LITTER, REPORT, TRANSFORM, write_record
from gaussiandir.io.scratch import scratch_folder
from gaussiandir.io.tables import write_spreadsheet
from gaussiandir.results.pictures.page import write_page
from gaussiandir.retina.benchmark.measures import AUC_PIXELS, SUCCESS_PIXELS, Groups, success_curves
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.settings import definitions

_MOST_GROUPS = 6
# Told apart with weak colour vision, and in grey print by their dashes.
_COLOURS, _DASHES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7"), ("-", "--", "-.", ":")
_GUIDE = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
_LEAST_SHOWN = 0.01
FORMAT_VERSION = 1
_FILES = PAGE, RESULTS, SUMMARY, RECORD = "index.html", "results.csv", "summary.csv", "benchmark.json"
METHODS = definitions(RetinaSettings)["method"].choices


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


def write_figures(record: dict[str, Any], groups: Groups, folder: Path) -> dict[str, Any]:
    for name, rows in ((RESULTS, record["results"]), (SUMMARY, record["summary"])):
        write_spreadsheet(rows, [column for column in rows[0] if column != "landmark_errors"], folder / name)
    write_page("retina_benchmark.html", folder / PAGE, boxes=box_plots(groups), curves=curve_plots(groups), **record)
    return write_record(record, folder / RECORD)


def check_benchmark_folder(folder: Path, methods: Collection[str], source: Path, *, overwrite: bool) -> None:
    check_writable_folder(folder, overwrite=overwrite, owned=_FILES, inputs=[source])
    _replaced_folders(folder, methods)


@contextmanager
def whole_benchmark(folder: Path, methods: Collection[str], *, overwrite: bool) -> Iterator[Path]:
    """As `whole_folder`, which replaces only files; an earlier benchmark's folders leave with them."""
    with ExitStack() as until_swapped, whole_folder(folder, overwrite=overwrite, owned=_FILES) as staging:
        yield staging
        if earlier := _replaced_folders(folder, methods):
            inherit_access(earlier, [staging / name for name in METHODS if (staging / name).exists()])
            until_swapped.enter_context(_set_aside(earlier))


def _replaced_folders(folder: Path, methods: Collection[str]) -> list[Path]:
    """The folders of the benchmark that is here now, provided that nothing of the user's would be lost."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        listed = {method for method in METHODS if method in record["methods"]}
        ours = {Path(row["method"], row["name"]) for row in record["results"]}
    except (OSError, ValueError, KeyError, TypeError):
        listed, ours = set(), set()
    ours |= {pair / file for pair in ours for file in (TRANSFORM, REPORT)}
    present = [folder / method for method in METHODS if method in {*listed, *methods}]
    present = [path for path in present if os.path.lexists(path)]
    for path in present:
        if path.name not in listed or path.is_symlink() or not path.is_dir():
            raise InputError(f"{path} is in the way of the benchmark. Move it, or choose another folder.")
        for entry in path.rglob("*"):
            if entry.relative_to(folder) not in ours and entry.name not in LITTER:
                raise InputError(
                    f"{entry} would be lost with the earlier benchmark. Move it, or choose another folder."
                )
    return present


@contextmanager
def _set_aside(folders: list[Path]) -> Iterator[None]:
    """Delete the folders if the block finishes, and put them back if it does not."""
    with scratch_folder(folders[0].parent) as aside:
        try:
            for folder in folders:
                folder.rename(aside / folder.name)
            yield
        except BaseException:
            for moved in list(aside.iterdir()):
                moved.rename(aside.parent / moved.name)
            raise
