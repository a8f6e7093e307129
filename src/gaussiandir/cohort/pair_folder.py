"""One pair's result, which stands in DIR/NAME only while it is current, and the record that vouches for it."""

import hashlib
import itertools
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gaussiandir.cohort.sources import checksum
from gaussiandir.errors import InputError
from gaussiandir.io.atomic import move_result
from gaussiandir.io.durable import write_durably
from gaussiandir.io.manifest import folded_name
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
