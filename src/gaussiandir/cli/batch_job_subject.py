"""The registration that a job is about: a REG file, or a result of Slicer's scene, which may have changed since."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gaussiandir
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.series import Series, find_series, open_series
from gaussiandir.io.images.image_files import read_image
from gaussiandir.io.result_members import REPORT, TRANSFORM
from gaussiandir.io.transforms import read_transform
from gaussiandir.results.dicom.series import patient_warning, same_place
from gaussiandir.results.report import ROLES, described_grid, read_report

if TYPE_CHECKING:
    from gaussiandir.results.result import Result

_REMEDY = "Choose its exported folder under DICOM scans, and register from there."
_PROBES = 50_000


def opened(subject: Mapping[str, Any], folder: Path, *, needs_dicom: bool) -> tuple["Result", dict[str, Any]]:
    """The result and its two scans: DICOM series where they can be had, or else the volumes' files."""
    if "reg" in subject:
        scans = {role: subject[role] for role in ROLES}
        return gaussiandir.load(subject["reg"], **scans), scans
    result, scans, found = _scene_result(folder), {}, dict[str, Series | None].fromkeys(ROLES)
    for role in ROLES:
        scans[role] = folder / f"{role}.nrrd"
        volume = read_image(scans[role], f"{role} volume")
        if not volume.grid.matches(described_grid(result.report[role])):
            raise InputError(f"The {role} volume has been moved or resampled since it was registered. Register again.")
        try:
            found[role] = series = _series(subject[role], role)
            _check_same_voxels(volume, series, role)
            if needs_dicom or series.grid.matches(volume.grid):
                scans[role] = series.source
        except InputError:
            if needs_dicom:
                raise
    result.report["warnings"] = list(dict.fromkeys([*patient_warning(*found.values()), *result.warnings]))
    return result, scans


def _scene_result(folder: Path) -> "Result":
    try:
        transform = read_transform(folder / TRANSFORM)
    except InputError as error:
        raise InputError(
            "The result's transform has been inverted or changed. Undo that, or register again."
        ) from error
    warped = folder / "warped.nrrd"
    saved_warp = (lambda: read_image(warped, "warped volume")) if warped.is_file() else None
    return gaussiandir.Result(transform, read_report(folder / REPORT), None, saved_warp)


def _series(origin: Mapping[str, Any] | None, role: str) -> Series:
    """Slicer's DICOM module records a volume's slices, and ours its series."""
    if origin is None:
        raise InputError(f"The {role} volume has no DICOM files that can be found. {_REMEDY}")
    if "source" in origin:
        return open_series(origin["source"], f"{role} scan")
    for series in find_series(origin["folder"]):
        if {each.tags.get("instance") for each in series.slices} == set(origin["instances"]):
            return series
    raise InputError(f"The {role} volume's slices are not one whole series in {origin['folder']}. {_REMEDY}")


def _check_same_voxels(volume: Volume, series: Series, role: str) -> None:
    """A copy that was warped or filtered keeps its original's attributes. Rescaling, as to SUV, does no harm."""
    if same_place(series.grid, volume.grid):
        ours = np.random.default_rng(0).integers(volume.grid.shape, size=(_PROBES, 3))
        theirs = np.rint(series.grid.world_to_index(volume.grid.index_to_world(ours))).astype(int)
        if np.corrcoef(volume.array[tuple(ours.T)], series.read().array[tuple(theirs.T)])[0, 1] > 1 - 1e-6:
            return
    raise InputError(f"The {role} volume differs from its DICOM files: it was moved, resampled or edited. {_REMEDY}")
