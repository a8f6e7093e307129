"""A registration with its two scans, and the record of what a job carried between them."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from gaussiandir.errors import FailedResultWarning, InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.dicom.derived import different_patients, marked_status, read_header
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.dicom.slicing import Slicing
from gaussiandir.io.images.image_files import ImageSource, read_grid, read_image
from gaussiandir.io.result_members import write_record
from gaussiandir.io.transforms import is_rigid
from gaussiandir.results.dicom.series import caution, check_registered, patient_warning, registered_series, same_place
from gaussiandir.results.loading import ResultSource, files_behind, load
from gaussiandir.results.report import worst_status
from gaussiandir.results.result import Result, warn_if_failed, warn_of
from gaussiandir.version import __version__

OTHER = {"fixed": "moving", "moving": "fixed"}
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Scan:
    """`series` is None for a scan that is not DICOM."""

    grid: Grid
    series: Series | None

    @property
    def frame(self) -> str:
        return self.series.frame_of_reference if self.series else ""

    @cached_property
    def slicing(self) -> Slicing:
        return self.series.slicing if self.series and not self.series.slicing.is_even else Slicing.even(self.grid)

    @property
    def images(self) -> set[str]:
        return self.series.images if self.series else set()

    @cached_property
    def header(self) -> Dataset | None:
        return read_header(self.series) if self.series else None

    @property
    def can_be_referred_to(self) -> bool:
        return bool(self.series and self.series.uid and self.frame and "" not in self.images)


@dataclass(frozen=True, eq=False)
class RegisteredPair:
    """`files` are those that no output may replace."""

    result: Result
    scans: dict[str, Scan]
    files: list[Path]

    @property
    def warnings(self) -> list[str]:
        return [*self.result.warnings, *patient_warning(self.scans["fixed"].series, self.scans["moving"].series)]

    def shares(self, other: "RegisteredPair", role: str) -> bool:
        """Whether both have the same scan in this role."""
        ours, theirs = self.scans[role], other.scans[role]
        if ours.series and theirs.series:
            return ours.images == theirs.images
        differs = self.result.facts.scan(role).differs_from(other.result.facts.scan(role))
        return same_place(ours.grid, theirs.grid) and not differs

    def carried(self, points: np.ndarray, start: str) -> np.ndarray:
        """Points of one scan, shaped (n, 3), in the other. NaN from or to beyond a scan, and where a REG has a gap."""
        mapped, within = np.full(points.shape, np.nan), self.scans[start].grid.contains(points)
        mapped[within] = self.continued(points[within], start)
        return self._where_known(points, mapped, start)

    def carried_grid(self, grid: Grid, start: str) -> np.ndarray:
        """As `carried`, for each voxel's centre."""
        return self._where_known(grid.points(), self.result.mapping_from(start).map_grid(grid), start)

    def continued(self, points: np.ndarray, start: str) -> np.ndarray:
        """As the transform goes on beyond the scans. Good for bounding a region, and for slopes at its edge."""
        return self.result.mapping_from(start).map_points(points) if len(points) else points

    def _where_known(self, points: np.ndarray, mapped: np.ndarray, start: str) -> np.ndarray:
        known = self.scans[start].grid.contains(points) & self.scans[OTHER[start]].grid.contains(mapped)
        known[known] = self.result.mapping.defined_at((points if start == "fixed" else mapped)[known])
        mapped[~known] = np.nan
        return mapped


def open_pair(registration: ResultSource, fixed: ImageSource | None, moving: ImageSource | None) -> RegisteredPair:
    if isinstance(registration, Result):
        result, files = registration, registration.facts.files
        warn_if_failed(result)
    elif not isinstance(registration, str | os.PathLike):
        raise InputError(f"The registration must be a result or a path, not a {type(registration).__name__}.")
    else:
        result = load(registration, fixed=fixed, moving=moving)
        files = files_behind(result, Path(registration))
    return RegisteredPair(
        result, {"fixed": _scan(result, "fixed", fixed), "moving": _scan(result, "moving", moving)}, files
    )


def _scan(result: Result, role: str, given: ImageSource | None) -> Scan:
    record = result.facts.scan(role)
    if (grid := record.scan_grid) is None:
        raise InputError("A REG or transform file does not hold its scans. Give both, with `fixed` and `moving`.")
    if grid.dimension != 3 or not grid.free_axes.all():
        raise InputError("This is a registration of 2D images. Contours and doses need one of two volumes.")
    if series := registered_series(result.report, role, given):
        return Scan(series.grid, series)
    if given is not None:
        check_registered(record, grid := read_grid(given, f"{role} image"))
        if record.signature:
            record.check_voxels(read_image(given, f"{role} image"))
    return Scan(grid, None)


@dataclass(frozen=True, eq=False)
class Record:
    """`notes` grows while the job runs. `inherited` has the statuses of inputs that we carried earlier."""

    pairs: Sequence[RegisteredPair]
    to: str
    notes: list[str]
    inherited: list[str] = field(default_factory=list)

    @property
    def target(self) -> Scan:
        return self.pairs[0].scans[self.to]

    @property
    def status(self) -> str:
        return worst_status([*(pair.result.status for pair in self.pairs), *self.inherited])

    @property
    def is_rigid(self) -> bool:
        transforms = (pair.result.mapping.transform for pair in self.pairs)
        return all(each.is_linear and is_rigid(each.affine) for each in transforms)

    @property
    def done(self) -> str:
        """What happened to the contours or the dose."""
        return "moved" if self.is_rigid else "deformed"

    def inherit(self, name: str, header: Dataset) -> None:
        """What a failed registration has misplaced is no better for being carried by a good one."""
        if (status := marked_status(header)) != "ok":
            self.inherited.append(status)
            self.notes.append(note := f"{name} was carried through a {status} registration before.")
            if status == "failed":
                warnings.warn(note, FailedResultWarning, stacklevel=3)

    def caution(self, sources: Iterable[Dataset]) -> str:
        headers = [*sources, *(scan.header for pair in self.pairs for scan in pair.scans.values() if scan.header)]
        is_mixed = any(different_patients(header, self.target.header or header) for header in headers)
        return caution(self.status, is_mixed)

    def note_no_dicom(self, kind: str) -> None:
        self.notes.append(
            f"No {kind} is written, as the {self.to} scan is not a DICOM series with its UIDs. "
            f"Give its DICOM folder with `{self.to}`."
        )

    def write(self, path: Path, files: dict[str, str], **content: Any) -> dict[str, Any]:
        """`files` are those that may have been written beside `path`."""
        notes = [*(note for pair in self.pairs for note in pair.warnings), *self.notes]
        summary = {"format_version": FORMAT_VERSION, "version": __version__, "status": self.status, "to": self.to}
        summary["files"] = {key: name if path.with_name(name).exists() else None for key, name in files.items()}
        summary |= content | {"warnings": list(dict.fromkeys(notes))}
        write_record(summary, path)
        return summary


def announced(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The summary for a caller, with whole paths. Its warnings are raised too."""
    warn_of(summary["warnings"], stacklevel=3)
    return summary | {"files": {key: name and str(folder.absolute() / name) for key, name in summary["files"].items()}}
