"""summary.csv and index.html, kept up to date while a cohort runs."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.io.atomic import whole_file
from gaussiandir.io.spreadsheet import write_spreadsheet
from gaussiandir.quality.cohort import COLUMNS, STATUSES, write_cohort_page
from gaussiandir.workflows.cohort.entry import Entry
from gaussiandir.workflows.cohort.folder import FORMAT_VERSION, PAGE, SUMMARY, CohortFolder
from gaussiandir.workflows.cohort.method import Method

_REFRESH_SECONDS = 30


class Summary:
    def __init__(self, cohort: CohortFolder, entries: Sequence[Entry], manifest: Path, method: Method) -> None:
        self._out, self._entries, self._due = cohort.out, entries, 0.0
        settings = {key: value for key, value in method.changed_settings().items() if key not in ("method", "workers")}
        models = {key: given for key in ("model", "matcher", "voxel_size") if (given := getattr(method, key))}
        self._heading = {
            "format_version": FORMAT_VERSION,
            "manifest": str(manifest),
            "method": method.name,
            "preset": method.preset,
            "settings": settings | models,
            "unused_columns": sorted({column for entry in entries for column in entry.row.others}),
        }

    def write(self) -> dict[str, Any]:
        self._due = time.monotonic() + _REFRESH_SECONDS
        rows = [entry.summary_row() for entry in self._entries]
        statuses, done = Counter(row["status"] for row in rows), Counter(entry.done for entry in self._entries)
        summary = self._heading | {
            "counts": {status: statuses[status] for status in STATUSES},
            "this_run": {what: done[what] for what in ("registered", "scored", "kept")},
            "pairs": rows,
        }
        thumbnails = {entry.row.line: entry.folder.thumbnail for entry in self._entries if entry.folder and entry.done}
        with whole_file(self._out / PAGE, overwrite=True) as partial:
            write_cohort_page(summary, thumbnails, partial)
        with whole_file(self._out / SUMMARY, overwrite=True) as partial:
            write_spreadsheet(rows, COLUMNS, partial)
        return summary

    def refresh(self) -> None:
        if time.monotonic() >= self._due:
            with suppress(InputError):  # On Windows, a spreadsheet locks the file that it shows.
                self.write()
