"""The result that a report is about, with what can be found of its inputs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.images import ImageSource
from gaussiandir.io.report import ROLES, scan_grid
from gaussiandir.io.result_members import LARGE_STORAGE, PREVIEW
from gaussiandir.workflows.dicom.series import patient_warning
from gaussiandir.workflows.report.identity import patient_facts
from gaussiandir.workflows.report.scans import Scan, find_mask, find_scan
from gaussiandir.workflows.result import Result, is_registration_file, load

ResultSource = Result | str | os.PathLike[str]
Sides = tuple[ImageSource | None, ImageSource | None]


def opened(source: ResultSource, fixed: ImageSource | None, moving: ImageSource | None) -> tuple[Result, Path | None]:
    """The result, and its folder if it has one. A DICOM registration needs the images to be opened."""
    if isinstance(source, Result):
        return source, getattr(source, "folder", None)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A result must be a Result or a path, not a {type(source).__name__}.")
    if is_registration_file(Path(source)):
        if fixed is None or moving is None:
            raise InputError("A REG file holds no images. Give its two scans with --fixed and --moving.")
        return load(source, fixed=fixed, moving=moving), None
    return load(source), Path(source)


@dataclass(frozen=True)
class Subject:
    """`drawn` is the result itself or, of a large one, its preview, to which `scans` then belong.

    `notes` and `patients`, the names, IDs and dates of birth that the inputs state, grow as more is read.
    """

    result: Result
    drawn: Result
    sources: dict[str, ImageSource | None]
    scans: dict[str, Scan | None]
    masks: dict[str, Volume | None]
    series: dict[str, Series | None]
    notes: list[str]
    patients: list[str]

    @classmethod
    def of(cls, result: Result, folder: Path | None, images: Sides, masks: Sides) -> Self:
        given, drawn, notes = dict(zip(ROLES, images, strict=True)), result, list[str]()
        sources = {role: result.report[role].get("path") if given[role] is None else given[role] for role in ROLES}
        if any(scan_grid(result.report, role) is None for role in ROLES):
            raise InputError("This REG file was opened without its two scans. Pass both to `load`.")
        if result.report.get("storage") == LARGE_STORAGE:
            if not folder or not (folder := folder / PREVIEW).is_dir():
                raise InputError(f"A large result is drawn from its {PREVIEW} folder, which is gone. Copy it again.")
            drawn, given = load(folder), dict.fromkeys(ROLES)
            drawn.report["preview"] = True
        scans = {role: find_scan(drawn, role, given[role], folder, notes) for role in ROLES}
        found = {role: find_mask(result.report, role, mask) for role, mask in zip(ROLES, masks, strict=True)}
        series = {role: scan.series if scan else None for role, scan in scans.items()}
        notes += [note for note in patient_warning(*series.values()) if note not in result.warnings]
        patients = [fact for each in series.values() for fact in patient_facts(each)]
        return cls(result, drawn, sources, scans, found, series, notes, patients)
