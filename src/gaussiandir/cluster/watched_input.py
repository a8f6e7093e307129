"""An input that stays on disk, with proof that each box read from it, in any process, is of the files as they were.

A worker may lack the input's disk, or have other files at its path, and Zarr reads an absent chunk as zeros.
"""

import copy
import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.workers import unfit_worker
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import Box, Voxels
from gaussiandir.io.images.checks import explaining_failures
from gaussiandir.io.images.stacks import find_stack, is_zarr, split_channel
from gaussiandir.io.images.zarr_voxels import ZarrVoxels
from gaussiandir.io.result_members import LITTER

_ABSENT = ""


@dataclass(frozen=True)
class Reading:
    """A box as a worker read it. `dates` is None if its files changed meanwhile, and `checksum` if reading failed."""

    role: str
    box: Box
    dates: str | None
    checksum: int | None
    part: int = 0


noted_readings: ContextVar[list[Reading]] = ContextVar("noted_readings")


class WatchedVoxels:
    """The original knows its files' dates. A copy that was sent to a worker notes its readings, for `confirm`."""

    def __init__(self, stored: Voxels, source: str | os.PathLike[str], role: str) -> None:
        self.stored, self.role, self.dtype, self.part = stored, role, stored.dtype, 0
        self._source = Path(source).absolute()
        path = split_channel(source)[0]
        self._is_slices = path.is_dir() and not is_zarr(path)
        if isinstance(stored, ZarrVoxels):
            self._files, files = [], list(_files_in([stored.folder]))
        else:
            with explaining_failures(source, role):
                stack = find_stack(source, role)
            assert stack is not None
            # A TIFF names its files with their links followed, which may lead elsewhere on a worker.
            self._files = files = list(_files_in([*stack.files, *[path] * path.is_file()]))
        self._known: dict[str, str] | None = {file: _dates(file) for file in files}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": None}

    def __getitem__(self, box: Box) -> np.ndarray:
        files = self._files_of(box)
        before, values = _digest(map(_dates, files)), None
        try:
            values = self.stored[box]
            return values
        finally:
            dates = before if before == _digest(map(_dates, files)) else None
            if self._known is None:
                checksum = None if values is None else _checksum(values)
                noted_readings.get().append(Reading(self.role, box, dates, checksum, self.part))
            elif dates != self._known_dates(files):
                raise InputError(
                    f"The {self.role} {self._source} has changed, or its disk has gone, since the work began. "
                    "Leave it as it is, and run again."
                )

    def beside(self, stored: Voxels, part: int) -> "WatchedVoxels":
        """Another channel or time point in the same files. Each needs a `part` of its own."""
        other = copy.copy(self)
        other.stored, other.part, other._known = stored, part, self._known
        return other

    def identity(self) -> str:
        """Text that changes when the image does."""
        assert self._known is not None
        return _digest([self._source.name, *(f"{file} {dates}" for file, dates in sorted(self._known.items()))])

    def confirm(self, reading: Reading, host: str) -> None:
        """Refuse a worker that read anything else. Other dates may be those of a true copy, so the voxels decide."""
        if reading.checksum is not None and reading.dates == self._known_dates(self._files_of(reading.box)):
            return
        if _checksum(self[reading.box]) != reading.checksum:
            raise unfit_worker(f"on {host}", f"cannot read the {self.role} {self._source}, or has other files there")

    def _files_of(self, box: Box) -> list[str]:
        if isinstance(self.stored, ZarrVoxels):
            return self.stored.files_of(box)
        return self._files[box[0]] if self._is_slices else self._files

    def _known_dates(self, files: list[str]) -> str:
        assert self._known is not None
        return _digest(self._known.get(file, _ABSENT) for file in files)


def _files_in(places: Iterable[Path]) -> Iterator[str]:
    for place in (place.absolute() for place in places):
        if not place.is_dir():
            yield str(place)
        for folder, _, names in os.walk(place, followlinks=True):
            yield from (str(Path(folder, name)) for name in names if name not in LITTER)


def _dates(file: str) -> str:
    try:
        status = os.stat(file)  # noqa: PTH116, as there may be millions.
    except OSError:
        return _ABSENT
    # Copying can keep the time of modification, but not the time of change.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(lines: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(os.fsencode(f"{line}\n"))
    return digest.hexdigest()


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)
