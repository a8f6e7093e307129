"""summary.csv and index.html, kept up to date while a cohort runs."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.io.spreadsheet import write_spreadsheet
from gaussiandir.quality.cohort import COLUMNS, STATUSES, write_cohort_page
from gaussiandir.workflows.cohort.entry import Entry
from gaussiandir.workflows.cohort.folder import FORMAT_VERSION, PAGE, SUMMARY, CohortFolder
from gaussiandir.workflows.cohort.method import Method
from gaussiandir.workflows.cohort.paths import message_without_paths

_REFRESH_SECONDS = 30


class Summary:
    """What `write` returns has the paths. The files have them only with `identifiers`."""

    def __init__(
        self, cohort: CohortFolder, entries: Sequence[Entry], manifest: Path, method: Method, identifiers: bool
    ) -> None:
        self._cohort, self._entries, self._identifiers, self._due = cohort, entries, identifiers, 0.0
        paths = {key: Path(getattr(method, key) or "") for key in ("model", "matcher")}
        self._models = {key: path for key, path in paths.items() if path.is_absolute()}
        self._places = cohort.out / SUMMARY, manifest, *self._models.values()
        self._without_paths = cache(message_without_paths)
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
        summary: dict[str, Any] = self._heading | {
            "counts": {status: statuses[status] for status in STATUSES},
            "this_run": {what: done[what] for what in ("registered", "scored", "kept")},
            "pairs": rows,
        }
        thumbnails = {entry.row.line: entry.folder.thumbnail for entry in self._entries if entry.folder and entry.done}
        stored = summary if self._identifiers else self._shareable(summary)
        with self._cohort.summary_file(PAGE) as partial:
            write_cohort_page(stored, thumbnails, partial)
        with self._cohort.summary_file(SUMMARY) as partial:
            write_spreadsheet(stored["pairs"], COLUMNS, partial)
        return summary

    def _shareable(self, summary: dict[str, Any]) -> dict[str, Any]:
        rows = []
        for entry, row in zip(self._entries, summary["pairs"], strict=True):
            files = tuple(entry.row.files.values())
            message = row["message"] and self._without_paths(row["message"], files, self._places, self._cohort.out)
            rows.append(row | {"fixed": None, "moving": None, "message": message})
        settings = summary["settings"] | {key: path.name for key, path in self._models.items()}
        return summary | {"manifest": None, "settings": settings, "pairs": rows}

    def refresh(self) -> None:
        if time.monotonic() >= self._due:
            with suppress(InputError):  # On Windows, a spreadsheet locks the file that it shows.
                self.write()
