"""The result that a report is about, with its images where they can be found and are still those registered."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import ndimage

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.io.dicom.series import Series, split_series
from gaussiandir.io.images.image_files import ImageSource, read_image
from gaussiandir.io.images.itk import volume_of
from gaussiandir.io.images.large import open_image
from gaussiandir.io.images.nifti_forms import without_shear
from gaussiandir.io.images.stacks import split_channel
from gaussiandir.io.result_members import LARGE_STORAGE, PREVIEW, PREVIEW_IMAGES, REG_METHOD, REPORT
from gaussiandir.quality.description import patient_facts
from gaussiandir.results.dicom.series import patient_warning, recorded_source, registered_series
from gaussiandir.results.pictures.before_after import brightness, thinned, windows
from gaussiandir.results.registered_scans import as_registered, check_voxels
from gaussiandir.results.report import FORMS_KEY, ROLES, described_grid, scan_grid
from gaussiandir.results.result import Result, geometry_of, is_registration_file, is_retina, load
from gaussiandir.results.warp import upright, warped_content

_BACKGROUND = 0.12
_PROBES = 20_000
_CLOCK_SLACK = 2  # seconds
_DIFFERENT, _MOST_DIFFERENT = 0.01, 0.002  # of the brightness range, and of the voxels
ResultSource = Result | str | os.PathLike[str]
Sides = tuple[ImageSource | None, ImageSource | None]


@dataclass(frozen=True)
class Scan:
    """`image` is float32. `shown` marks the anatomy, on a grid of its own."""

    source: ImageSource
    image: Volume
    shown: Volume
    series: Series | None = None


def sampled(volume: Volume, points: np.ndarray) -> np.ndarray:
    """NaN outside the volume, and for a point that is NaN."""
    return values_at(volume.array, np.nan_to_num(volume.grid.world_to_index(points), nan=-9), np.nan)


def marks(mask: Volume, points: np.ndarray) -> np.ndarray:
    return nearest_values(mask.array, mask.grid.world_to_index(points), False)


def find_scan(
    result: Result, role: str, given: ImageSource | None, folder: Path | None, notes: list[str]
) -> Scan | None:
    """An image that was given must be the right one. One that was not is left out, with a note, if it is not."""
    if given is not None:
        return _checked_scan(result, role, given)
    if folder and result.report.get("preview"):
        return _checked_scan(result, role, folder / PREVIEW_IMAGES[role])
    recorded = result.report[role].get("path")
    if not recorded or not (file := split_series(split_channel(recorded)[0])[0]).exists():
        lost = "is no longer where it was registered from" if recorded else "has no known place on this computer"
        notes.append(f"The {role} image {lost}, so the images could not be compared. Give it with `{role}`.")
        return None
    try:
        scan = _checked_scan(result, role, recorded_source(result.report, role))
    except InputError:
        notes.append(f"The {role} image has changed since it was registered, and is left out. Give it with `{role}`.")
        return None
    # A moving volume has been compared with its saved warp. A folder's time changes with whatever is put beside it.
    is_unverified = "signature" not in result.report[role] and (role == "fixed" or is_retina(result.report))
    if (
        is_unverified
        and file.is_file()
        and folder
        and file.stat().st_mtime > (folder / REPORT).stat().st_mtime + _CLOCK_SLACK
    ):
        notes.append(f"The {role} image was modified after the result was saved. If it is the same, give `{role}`.")
    return scan


def find_mask(report: Mapping[str, Any], role: str, given: ImageSource | None) -> Volume | None:
    try:
        source = report[role].get("mask") if given is None else given
        mask = None if source is None else read_image(source, f"{role} mask")
    except InputError:
        if given is not None:
            raise
        return None
    return mask and Volume(mask.array > 0, mask.grid)


def _checked_scan(result: Result, role: str, source: ImageSource) -> Scan:
    grid = described_grid(result.report[role])
    if is_retina(result.report):
        return _photograph(result.report, role, source)
    # A TIFF may have no voxel size but the one that it was registered with.
    stored = open_image(source, f"{role} image", grid.spacing[::-1] * 1000)
    if not (placed := as_registered(stored.grid, source, result.report[role])).matches(grid):
        raise InputError(f"The {role} image is not on the grid that was registered. Give the right one with `{role}`.")
    series = registered_series(result.report, role, source)
    image = Volume(np.ascontiguousarray(stored.read().array, np.float32), placed)
    check_voxels(result.report, role, image)
    if role == "moving" and result.report.get("method") != REG_METHOD and not _gives_the_saved_warp(result, image):
        raise InputError("The moving image is not the one that was registered. Give the right one with `moving`.")
    return Scan(source, image, _anatomy(image), series)


def _gives_the_saved_warp(result: Result, moving: Volume) -> bool:
    try:
        saved = volume_of(result.warped)
    except InputError:
        return True  # There is none to compare with.
    geometry, indices = geometry_of(result), np.random.default_rng(0).integers(saved.grid.shape, size=(_PROBES, 3))
    labels = saved.content.kind == "labels"
    if saved.grid.matches(geometry.fixed) or saved.grid.matches(without_shear(geometry.fixed)):
        places = geometry.fixed_to_moving.map_points(geometry.fixed.index_to_world(indices))
        read = nearest_values if labels else values_at
        again = read(moving.array, moving.grid.world_to_index(places), np.nan)
    else:  # A tilted scan's was interpolated twice.
        told = "labels" if labels else "image"
        warped = warped_content(moving, geometry.fixed, geometry.fixed_to_moving, told=told, must_overlap=False)
        again = sampled(upright(warped), saved.grid.index_to_world(indices))
    stored = saved.array[tuple(indices.T)]
    known = np.isfinite(again + stored)
    if FORMS_KEY not in result.report["moving"] and known.any() and np.ptp(again[known]):
        # Such a result was saved without the calibration of an ImageJ or MetaImage file.
        line = np.polynomial.Polynomial.fit(again[known], stored[known], 1)
        again = min(again, line(again), key=lambda each: np.median(np.abs(each - stored)[known]))
    differences = np.abs(again - stored)
    differences = differences[np.isfinite(differences)] - (0.5 if saved.array.dtype.kind != "f" else 0)
    low, high = windows(saved.array, saved.array)[0]
    return not differences.size or np.mean(differences > _DIFFERENT * (high - low)) < _MOST_DIFFERENT


def _anatomy(image: Volume) -> Volume:
    """What is brighter than the background, and what that encloses within a slice, such as the lungs."""
    sparse, step = thinned(image.array)
    bright = brightness(sparse, windows(sparse, sparse)[0]) > _BACKGROUND
    grid = image.grid
    through = np.argmax(np.abs(grid.axes[2]) / grid.spacing) if grid.free_axes.all() else np.argmin(grid.shape)
    within_slice = np.take(ndimage.generate_binary_structure(3, 1), [1], axis=through)
    return Volume(ndimage.binary_fill_holes(bright, within_slice), grid.lattice((0, 0, 0), step, sparse.shape))


def _photograph(report: Mapping[str, Any], role: str, source: ImageSource) -> Scan:
    from gaussiandir.retina.pipelines.photograph import Photograph
    from gaussiandir.retina.warp import read_on, vessels_to_draw

    pixels = read_on(grid := described_grid(report[role]), role, source, f"{role} photograph")
    check_voxels(report, role, Volume(pixels[None], grid))
    vessels = vessels_to_draw(grid, role, pixels)
    shown = Photograph(np.nan_to_num(pixels)).shows(vessels.grid.points()[..., :2])
    return Scan(pixels, vessels, Volume(shown, vessels.grid))


def opened(source: ResultSource, fixed: ImageSource | None, moving: ImageSource | None) -> tuple[Result, Path | None]:
    """The result, and its folder if it has one. A DICOM registration needs the images to be opened."""
    if isinstance(source, Result):
        return source, getattr(source, "folder", None)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A result must be a Result or a path, not a {type(source).__name__}.")
    if is_registration_file(Path(source)):
        if fixed is None or moving is None:
            raise InputError("A REG file holds no images. Give its two scans with `fixed` and `moving`.")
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
