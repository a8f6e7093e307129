"""The result that a report is about, with its images where they can be found and are still those registered."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from gaussiandir.error_map.regions import anatomy_of
from gaussiandir.errors import InputError
from gaussiandir.gaussian.plan import finest_resolution
from gaussiandir.gaussian.survey.survey import Survey, survey
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.io.images.itk import volume_of
from gaussiandir.io.images.nifti_forms import without_shear
from gaussiandir.io.result_members import PREVIEW_IMAGES, REPORT
from gaussiandir.quality.description import patient_facts
from gaussiandir.results.dicom.series import (
    patient_warning,
    recorded_file,
    recorded_source,
    registered_series,
    survey_tags,
)
from gaussiandir.results.loading import ResultSource, is_foreign_file, is_registration_file, load, result_folder
from gaussiandir.results.pictures.sections import windows
from gaussiandir.results.report import ROLES
from gaussiandir.results.result import Result
from gaussiandir.results.warp import upright, warped_content
from gaussiandir.settings import Settings

_PROBES = 20_000
_CLOCK_SLACK = 2  # seconds
_DIFFERENT, _MOST_DIFFERENT = 0.01, 0.002  # of the brightness range, and of the voxels
Sides = tuple[ImageSource | None, ImageSource | None]


@dataclass(frozen=True)
class FoundScan:
    """`image` is float32. `shown` marks the anatomy, on a grid of its own. A photograph has no `survey`."""

    source: ImageSource
    image: Volume
    shown: Volume
    series: Series | None = None
    survey: Survey | None = None

    @property
    def field_of_view(self) -> Volume | None:
        """None if all of the image was measured."""
        return self.survey.field_of_view if self.survey else self.shown


def sampled(volume: Volume, points: np.ndarray) -> np.ndarray:
    """NaN outside the volume, and for a point that is NaN."""
    return values_at(volume.array, np.nan_to_num(volume.grid.world_to_index(points), nan=-9), np.nan)


def marks(mask: Volume, points: np.ndarray) -> np.ndarray:
    return nearest_values(mask.array, mask.grid.world_to_index(points), False)


def find_scan(
    result: Result, role: str, given: ImageSource | None, folder: Path | None, notes: list[str]
) -> FoundScan | None:
    """An image that was given must be the right one. One that was not is left out, with a note, if it is not."""
    if given is not None:
        return _checked_scan(result, role, given)
    if folder and result.facts.preview:
        return _checked_scan(result, role, folder / PREVIEW_IMAGES[role])
    record = result.facts.scan(role)
    if not (file := recorded_file(record)):
        lost = "is no longer where it was registered from" if record.path else "has no known place on this computer"
        notes.append(f"The {role} image {lost}, so the images could not be compared. Give it with `{role}`.")
        return None
    try:
        scan = _checked_scan(result, role, recorded_source(record))
    except InputError:
        notes.append(f"The {role} image has changed since it was registered, and is left out. Give it with `{role}`.")
        return None
    # A moving volume has been compared with its saved warp. A folder's time changes with whatever is put beside it.
    is_unverified = not record.signature and (role == "fixed" or result.medium.in_pixels) and file.is_file()
    if is_unverified and folder and file.stat().st_mtime > (folder / REPORT).stat().st_mtime + _CLOCK_SLACK:
        notes.append(f"The {role} image was modified after the result was saved. If it is the same, give `{role}`.")
    return scan


def find_mask(result: Result, role: str, given: ImageSource | None) -> Volume | None:
    try:
        source = result.facts.scan(role).mask if given is None else given
        return None if source is None else result.medium.read_scan_mask(source, result.facts.scan(role))
    except InputError:
        if given is not None:
            raise
        return None


def _checked_scan(result: Result, role: str, source: ImageSource) -> FoundScan:
    stored = result.medium.read_registered(source, result.facts.scan(role))
    image = result.medium.to_draw(stored)
    if lit := result.medium.field_of_view(stored, image.grid):
        return FoundScan(source, image, lit)
    series = registered_series(result.report, role, source)
    if role == "moving" and result.facts.method.is_ours and not _gives_the_saved_warp(result, image):
        raise InputError("The moving image is not the one that was registered. Give the right one with `moving`.")
    surveyed = survey(image, None, survey_tags(series), finest_resolution(Settings(), image.grid))
    return FoundScan(source, image, anatomy_of(surveyed), series, surveyed)


def _gives_the_saved_warp(result: Result, moving: Volume) -> bool:
    try:
        saved = volume_of(result.warped)
    except InputError:
        return True  # There is none to compare with.
    grid, transform = result.mapping.grid, result.mapping.whole()
    indices = np.random.default_rng(0).integers(saved.grid.shape, size=(_PROBES, 3))
    labels = saved.content.kind == "labels"
    if saved.grid.matches(grid) or saved.grid.matches(without_shear(grid)):
        places = transform.map_points(grid.index_to_world(indices))
        read = nearest_values if labels else values_at
        again = read(moving.array, moving.grid.world_to_index(places), np.nan)
    else:  # A tilted scan's was interpolated twice.
        told = "labels" if labels else "image"
        warped = warped_content(moving, grid, transform, told=told, must_overlap=False)
        again = sampled(upright(warped), saved.grid.index_to_world(indices))
    stored = saved.array[tuple(indices.T)]
    known = np.isfinite(again + stored)
    if result.facts.scan("moving").is_placed_as_by_itk and known.any() and np.ptp(again[known]):
        # Such a result was saved without the calibration of an ImageJ or MetaImage file.
        line = np.polynomial.Polynomial.fit(again[known], stored[known], 1)
        again = min(again, line(again), key=lambda each: np.median(np.abs(each - stored)[known]))
    differences = np.abs(again - stored)
    differences = differences[np.isfinite(differences)] - (0.5 if saved.array.dtype.kind != "f" else 0)
    low, high = windows(saved.array, saved.array)[0]
    return not differences.size or np.mean(differences > _DIFFERENT * (high - low)) < _MOST_DIFFERENT


def opened(source: ResultSource, fixed: ImageSource | None, moving: ImageSource | None) -> tuple[Result, Path | None]:
    """The result, and its folder if it has one. Another program's file needs the images to be opened."""
    if isinstance(source, Result):
        return source, source.mapping.folder
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A result must be a Result or a path, not a {type(source).__name__}.")
    path = Path(source)
    kind = "REG" if is_registration_file(path) else "transform" if is_foreign_file(path) else None
    if kind and (fixed is None or moving is None):
        raise InputError(f"A {kind} file holds no images. Give its two scans with `fixed` and `moving`.")
    result = load(source, fixed=fixed, moving=moving)
    if missing := [scan.role for scan in result.facts.scans if scan.scan_grid is None]:
        raise InputError(f"This result does not record its {missing[0]} scan. Give it with `{missing[0]}`.")
    return result, result_folder(path)


@dataclass(frozen=True)
class Subject:
    """`drawn` is the result itself or, of a large one, its preview, to which `scans` then belong.

    `notes` and `patients`, the names, IDs and dates of birth that the inputs state, grow as more is read.
    """

    result: Result
    drawn: Result
    sources: dict[str, ImageSource | None]
    scans: dict[str, FoundScan | None]
    masks: dict[str, Volume | None]
    series: dict[str, Series | None]
    notes: list[str]
    patients: list[str]

    @classmethod
    def of(cls, result: Result, folder: Path | None, images: Sides, masks: Sides) -> Self:
        given, drawn, notes = dict(zip(ROLES, images, strict=True)), result, list[str]()
        sources = {role: result.facts.scan(role).path if given[role] is None else given[role] for role in ROLES}
        if any(scan.scan_grid is None for scan in result.facts.scans):
            raise InputError("This registration was opened without its two scans. Pass both to `load`.")
        if preview := result.preview():
            (drawn, folder), given = preview, dict.fromkeys(ROLES)
        scans = {role: find_scan(drawn, role, given[role], folder, notes) for role in ROLES}
        found = {role: find_mask(result, role, mask) for role, mask in zip(ROLES, masks, strict=True)}
        series = {role: scan.series if scan else None for role, scan in scans.items()}
        notes += [note for note in patient_warning(*series.values()) if note not in result.warnings]
        patients = [fact for each in series.values() for fact in patient_facts(each)]
        return cls(result, drawn, sources, scans, found, series, notes, patients)

    @property
    def fields_of_view(self) -> dict[str, Volume]:
        return {role: view for role, scan in self.scans.items() if scan and (view := scan.field_of_view)}
