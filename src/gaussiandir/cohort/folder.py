"""A cohort's folder: the summary beside the results, and a hidden folder of records."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gaussiandir.cluster.job import locked
from gaussiandir.cohort.pair_folder import PairFolder, keep_changed, recorded_names
from gaussiandir.cohort.sources import checksum
from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_file, copy_access, whole_file, write_failure
from gaussiandir.io.durable import write_durably
from gaussiandir.io.manifest import ManifestRow, folded_name

FORMAT_VERSION = 1
SUMMARY_FILES = SUMMARY, PAGE = "summary.csv", "index.html"
_HIDDEN, _MARKER, _RECORDS, _SCRATCH = ".cohort", "cohort.json", "pairs", "scratch"


@dataclass(frozen=True)
class CohortFolder:
    """Workers write in `scratch`, which is this run's alone."""

    out: Path
    scratch: Path

    def pair(self, name: str) -> PairFolder:
        return PairFolder(self.out, self.out / _HIDDEN / _RECORDS, name)

    def check_inputs_are_safe(self, rows: Sequence[ManifestRow]) -> None:
        names = {row.name for row in rows if row.owns_name}
        for row in rows:
            for file in (Path(os.path.realpath(file)) for file in row.files.values() if os.path.lexists(file)):
                name, member, *_ = *(file.relative_to(self.out).parts if self.out in file.parents else ()), "", ""
                if name in names and member in self.pair(name).members_in(self.out / name):
                    raise InputError(
                        f"Line {row.line} takes {file} as an input, but this cohort may replace it. "
                        "Choose another folder for the results."
                    )

    def remove_summary(self) -> None:
        for path in (self.out / name for name in SUMMARY_FILES):
            if path.exists():
                self._vouch_for(path, [])
                path.unlink(missing_ok=True)

    @contextmanager
    def summary_file(self, name: str) -> Iterator[Path]:
        """As `whole_file`, but what a user has changed is kept under another name."""
        with whole_file(self.out / name, overwrite=True) as partial:
            yield partial
            copy_access(self._vouch_for(self.out / name, [checksum(partial)]), partial)

    def _vouch_for(self, path: Path, coming: list[str]) -> Path:
        """Write the record of a summary file's checksums, which also keeps its permissions while it is away."""
        record = self.out / _HIDDEN / f"{path.name}.sha256"
        present = [checksum(path)] if path.exists() else []
        is_changed = present and record.exists() and present[0] not in record.read_text(errors="replace")
        # The present one is listed too, as a kill may come before the next is in place.
        write_durably(record, " ".join(coming if is_changed else present + coming).encode(), overwrite=True)
        if present:
            copy_access(path, record)
        if is_changed:
            keep_changed(path)
        return record

    def release_unlisted(self, rows: Sequence[ManifestRow]) -> None:
        listed = {folded_name(row.name) for row in rows if row.owns_name}
        for name in recorded_names(self.out / _HIDDEN / _RECORDS):
            if folded_name(name) not in listed:
                self.pair(name).release()


@contextmanager
def open_cohort(out: Path, manifest: Path) -> Iterator[CohortFolder]:
    """The folder, for this run alone."""
    out = Path(os.path.realpath(out))
    marker, scratch = out / _HIDDEN / _MARKER, out / _HIDDEN / _SCRATCH
    for name in SUMMARY_FILES:
        check_writable_file(out / name, overwrite=True, inputs=[manifest])
    with locked(marker, out):
        try:
            _claim(marker, out)
            shutil.rmtree(scratch, ignore_errors=True)
            folder = CohortFolder(out, scratch / os.urandom(6).hex())
            folder.scratch.mkdir(parents=True)
            yield folder
        except OSError as error:
            raise write_failure(out, error) from error
        finally:
            if marker.exists():
                shutil.rmtree(scratch, ignore_errors=True)


def _claim(marker: Path, out: Path) -> None:
    if marker.exists():
        with suppress(ValueError, KeyError, TypeError):
            if json.loads(marker.read_bytes())["format_version"] == FORMAT_VERSION:
                return
        raise InputError(f"{marker} is damaged, or from a newer GaussianDIR. Upgrade, or choose another folder.")
    for path in (out / SUMMARY, out / PAGE, marker.with_name(_SCRATCH)):
        if os.path.lexists(path):
            raise InputError(f"{path} is in the way, and no cohort wrote it. Move it, or choose another folder.")
    write_durably(marker, json.dumps({"format_version": FORMAT_VERSION}).encode(), overwrite=False)
