"""A cohort's folder: the summary, each pair's result while it is current, and hidden records that vouch for them."""

import hashlib
import itertools
import json
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaussiandir.cluster.job import locked
from gaussiandir.cohort.sources import checksum
from gaussiandir.errors import InputError
from gaussiandir.io.atomic import (
    check_writable_file,
    copy_access,
    move_result,
    whole_file,
    write_durably,
    write_failure,
)
from gaussiandir.io.manifest import ManifestRow, folded_name
from gaussiandir.io.result_members import (
    LITTER,
    PREVIEW_IMAGES,
    REPORT,
    RESULT_FILES,
    TRANSFORM,
    foreign_entry,
    listed_members,
)
from gaussiandir.results.report import read_report

RESULT, THUMBNAIL, _RECORD = "result", "thumbnail.jpg", "record.json"
_RECORD_KEYS = {"name", "recipe", "inputs", "members", "figures"}
_IN_FOLDERS = {".zarray", ".zattrs", ".zgroup", *RESULT_FILES, *PREVIEW_IMAGES.values()}
FORMAT_VERSION = 1
SUMMARY_FILES = SUMMARY, PAGE = "summary.csv", "index.html"
_HIDDEN, _MARKER, _RECORDS, _SCRATCH = ".cohort", "cohort.json", "pairs", "scratch"


def members_of(folder: Path) -> dict[str, str]:
    return {member.name: _mark(member) for member in folder.iterdir()}


def _mark(member: Path) -> str:
    """A checksum. That of a folder leaves out what a user may have put there."""
    if not member.is_dir():
        return checksum(member)
    digest = hashlib.sha256()
    for entry in sorted(member.iterdir()):
        if entry.name.isdigit() or entry.name in _IN_FOLDERS:
            digest.update(f"{entry.name} {_mark(entry)}".encode())
    return digest.hexdigest()


def _has_changed(member: Path, mark: str | int) -> bool:
    """Records from 4201bb5 have only the size of most files, and nothing of folders."""
    if isinstance(mark, int):
        return member.stat().st_size != mark
    return mark not in ("folder", _mark(member))


def keep_changed(path: Path) -> None:
    """Rename what is no longer as it was written, as it may hold a user's work. An empty file has nothing to lose."""
    if path.is_dir() or path.stat().st_size:
        names = (path.with_name(f"changed-{number}-{path.name}") for number in itertools.count(1))
        path.rename(next(name for name in names if not os.path.lexists(name)))


def recorded_names(records: Path) -> Iterator[str]:
    for record in records.glob(f"*/{_RECORD}"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            if Path(name := json.loads(record.read_bytes())["name"]).name == name and not name.startswith("."):
                yield name


def _modes_in(folder: Path) -> dict[str, int]:
    """Of a folder, under an empty name, and of what it holds."""
    with suppress(OSError):
        return {name: (folder / name).lstat().st_mode for name in ("", *os.listdir(folder))}  # noqa: PTH208
    return {}


def _close_as(path: Path, earlier_mode: int) -> None:
    """Keep out whoever was kept out of what `path` takes the place of."""
    with suppress(OSError):  # Some disks keep no permissions.
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~(0o077 & ~earlier_mode))


class PairFolder:
    """A result that is not current is set aside, not deleted, so that a typing error or an absent disk loses nothing.

    Whatever step a kill interrupts, each member is either in `shown` or aside, and the record lists it.
    """

    def __init__(self, out: Path, records: Path, name: str) -> None:
        self.shown = out / name
        self._own = records / hashlib.sha256(folded_name(name).encode()).hexdigest()[:24]
        self._aside, self.thumbnail = self._own / RESULT, self._own / THUMBNAIL
        self.record: dict[str, Any] = {}
        with suppress(OSError, ValueError, AttributeError):
            if (record := json.loads((self._own / _RECORD).read_bytes())).keys() >= _RECORD_KEYS:
                self.record = record

    def restore(self) -> bool:
        """Have the recorded result stand whole in its folder, if it still can."""
        if self.record["name"] == self.shown.name and self._is_whole(self.shown):
            return True
        self.set_aside()
        if not self._is_whole(self._aside):
            return False
        self._show()
        return True

    def members_in(self, folder: Path) -> set[str]:
        """With a quality report or a DICOM export made from the result, which would pass for the next one's."""
        return {*self.record["members"], *listed_members(folder)} if self.record else set()

    def set_aside(self) -> None:
        # The name may since have changed its letter case.
        folder = self.shown.with_name(self.record.get("name", self.shown.name))
        if not self.record or folder.is_symlink() or self._holds_another_result(folder):
            return
        members = sorted(self.members_in(folder), key=lambda name: (name != TRANSFORM, name))
        for member in (folder / name for name in members):
            if member.is_dir() and not member.is_symlink() and (foreign := foreign_entry(member)):
                raise InputError(f"{foreign} would be lost with the earlier result. Move it.")
        self._aside.mkdir(exist_ok=True)
        if folder.exists():
            _close_as(self._aside, folder.stat().st_mode)
        for name in (name for name in members if not os.path.lexists(self._aside / name)):
            member, mark = folder / name, self.record["members"].get(name)
            if mark is not None and member.exists() and _has_changed(member, mark):
                keep_changed(member)
            if os.path.lexists(member):
                member.rename(self._aside / name)
        with suppress(OSError):
            folder.rmdir()

    def release(self) -> None:
        """For a pair that the manifest no longer lists: its result comes out of hiding, or else its picture goes."""
        with suppress(InputError, OSError):
            if self.record and self._aside.is_dir() and any(self._aside.iterdir()):
                self.restore()
            if not (self.shown / REPORT).exists():
                self.thumbnail.unlink(missing_ok=True)

    def check_free(self) -> None:
        """Only a folder that has held this pair's result may hold the user's files beside the next one."""
        if not os.path.lexists(self.shown):
            return
        if not self.shown.is_symlink() and self.shown.is_dir():
            present = {entry.name for entry in self.shown.iterdir()}.difference(LITTER)
            if not (present.intersection(RESULT_FILES) if self._own.exists() else present):
                return
        raise InputError(
            f"{self.shown} is in the way, and this cohort did not write it. Move it, or choose another folder."
        )

    def receive(self, staging: Path, record: dict[str, Any]) -> None:
        """Take a new result from a worker's folder."""
        self.check_free()
        self._own.mkdir(parents=True, exist_ok=True)
        self.record = {}
        for earlier in (self._own / _RECORD, self.thumbnail):
            earlier.unlink(missing_ok=True)
        for name, mode in _modes_in(self._aside).items():
            _close_as(staging / RESULT / name, mode)
        shutil.rmtree(self._aside, ignore_errors=True)
        for entry in list(staging.iterdir()):
            entry.rename(self._own / entry.name)
        staging.rmdir()
        self.note(record | {"name": self.shown.name})
        self._show()

    def note(self, entries: dict[str, Any]) -> None:
        if (record := self.record | entries) != self.record:
            write_durably(self._own / _RECORD, json.dumps(record).encode(), overwrite=True)
            self.record = record

    def older_files(self) -> list[str]:
        """The user's files that were made before this result, and so perhaps from another."""
        with suppress(OSError):
            made, ours = (self.shown / REPORT).stat().st_mtime_ns, (*self.record["members"], *LITTER)
            others = (entry for entry in self.shown.iterdir() if entry.name not in ours)
            return sorted(entry.name for entry in others if entry.lstat().st_mtime_ns < made)
        return []

    def _show(self) -> None:
        self.check_free()
        self.note({"name": self.shown.name})
        if not self.record["members"]:
            return
        if self.shown.exists():
            move_result(self._aside, self.shown, overwrite=False, owned=self.record["members"])
        else:
            self._aside.rename(self.shown)

    def _is_whole(self, folder: Path) -> bool:
        try:
            return all(_mark(folder / name) == mark for name, mark in self.record["members"].items())
        except OSError:
            return False

    def _holds_another_result(self, folder: Path) -> bool:
        try:
            read_report(folder / REPORT)
        except InputError:
            return False
        return checksum(folder / REPORT) != self.record["members"].get(REPORT)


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
