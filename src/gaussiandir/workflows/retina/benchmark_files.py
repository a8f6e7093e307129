"""A benchmark's folder, written whole or not at all."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.io.access import inherit_access
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.result_members import LITTER, REPORT, TRANSFORM
from gaussiandir.io.scratch import scratch_folder
from gaussiandir.io.spreadsheet import write_spreadsheet
from gaussiandir.io.written import write_record
from gaussiandir.quality.page import write_page
from gaussiandir.quality.retina_benchmark import Groups
from gaussiandir.quality.retina_benchmark_plots import box_plots, curve_plots
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.settings import definitions

FORMAT_VERSION = 1
_FILES = PAGE, RESULTS, SUMMARY, RECORD = "index.html", "results.csv", "summary.csv", "benchmark.json"
METHODS = definitions(RetinaSettings)["method"].choices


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
