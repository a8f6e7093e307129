"""A result as DICOM, for a planning system or an archive."""

import os
import warnings
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.dicom.series import Series, find_series
from gaussiandir.io.images.image_files import ImageSource, read_grid
from gaussiandir.io.result_members import (
    DICOM,
    DICOM_MEMBERS,
    REG_METHOD,
    REGISTRATION,
    RESULT_FILES,
    WARPED_SERIES,
)
from gaussiandir.results.dicom.series import caution, patient_warning, recorded_source, registered_series, series_behind
from gaussiandir.results.dicom.warped_slices import on_fixed_slices, warped_slices
from gaussiandir.results.loading import ResultSource, as_result, load
from gaussiandir.results.result import Result, warn_if_failed, warn_of
from gaussiandir.results.warp import check_warp

WITH_DICOM = (*RESULT_FILES, DICOM)


def export_dicom(
    result: ResultSource,
    folder: str | os.PathLike[str],
    *,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    warp: ImageSource | None = None,
    overwrite: bool = False,
) -> None:
    """Write `folder`/registration.dcm and the warped series beside it, all or none.

    `fixed` and `moving` are the DICOM series, if they have moved or if copies in another format were registered.
    `warp` is a series in the moving scan's frame of reference, such as its PET, to warp in that scan's place.
    Of a REG file, only the warped series is written.
    """
    result = as_result(result, fixed, warp if moving is None else moving)
    if _is_reg_file(result):
        known, result = result.warnings, _through_reg_file(result, fixed, moving, warp)
        warn_of(each for each in result.warnings if each not in known)
    warn_if_failed(result)
    scans = scans_of(result, fixed, moving)
    companion = None if warp is None else _companion(warp, *scans)
    if companion and companion.key == scans[1].key:
        companion = None
    inputs = [*result.facts.files, *(scan.folder for scan in (*scans, companion) if scan)]
    inputs += [_reg_file(result)] if _is_reg_file(result) else []
    check_writable_folder(folder, overwrite=overwrite, owned=DICOM_MEMBERS, inputs=inputs)
    with whole_folder(folder, overwrite=overwrite, owned=DICOM_MEMBERS) as staging:
        write_dicom(result, *scans, staging, companion)


def save_with_dicom(
    result: Result, fixed: Series, moving: Series, folder: Path, *, overwrite: bool, identifiers: bool = False
) -> None:
    """As `Result.save`, with the DICOM files in the same step."""
    inputs = [*result.facts.files, fixed.folder, moving.folder]
    check_writable_folder(folder, overwrite=overwrite, owned=WITH_DICOM, inputs=inputs)
    with whole_folder(folder, overwrite=overwrite, owned=WITH_DICOM) as staging:
        write_dicom(result, fixed, moving, staging / DICOM)
        result.write_files(staging, identifiers=identifiers)  # Last, as the report vouches for every file.


def exportable_series(source: ImageSource, role: str) -> Series:
    """Refuses, before any work is done, a scan that a registration object could not refer to."""
    series = series_behind(source, f"{role} image")
    if series is None:
        if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
            read_grid(source, f"{role} image")  # It may have a better reason.
        raise InputError(
            f"DICOM output refers to the slices of both scans, but the {role} image is not a DICOM series. "
            "Give its DICOM folder."
        )
    named = all(each.tags.get("class") and each.tags.get("instance") for each in series.slices)
    if not (named and series.uid and series.frame_of_reference):
        raise InputError(
            f"The {role} series lacks a frame of reference, series or instance UID, which DICOM output refers to. "
            "Export it again with its UIDs."
        )
    return series


def _through_reg_file(
    result: Result, fixed: ImageSource | None, moving: ImageSource | None, warp: ImageSource | None
) -> Result:
    """Opened with its scans, which choose among its registrations and check their direction."""
    scans = [
        recorded_source(result.facts.scan(role)) if given is None else given
        for role, given in (("fixed", fixed), ("moving", moving))
    ]
    if scans[0] is None or (scans[1] is None and warp is None):
        raise InputError(
            "This result was read from a DICOM registration. Use that file as it is, or give its DICOM series with "
            "`fixed` and `moving` to have the warped series."
        )
    return load(_reg_file(result), fixed=scans[0], moving=warp if scans[1] is None else scans[1])


def _is_reg_file(result: Result) -> bool:
    return result.report.get("method") == REG_METHOD


def _reg_file(result: Result) -> Path:
    return Path(result.report["registration"]["path"])


def scans_of(result: Result, fixed: ImageSource | None, moving: ImageSource | None) -> tuple[Series, Series]:
    if result.medium.in_pixels or result.mapping.folder:
        raise InputError("Photographs and large results cannot be written as DICOM. Use `gaussiandir export`.")
    scans = []
    for role, given in (("fixed", fixed), ("moving", moving)):
        try:
            series = registered_series(result.report, role, given)
        except InputError as error:
            if role == "moving" and (other := series_behind(given, "moving image")) and other.modality == "PT":
                raise InputError(f"{error} Give a PET that was taken with it as `warp`.") from error
            raise
        if series is None and given is None:
            raise InputError(f"The {role} image is not a DICOM series. Name the {role} DICOM series with `{role}`.")
        scans.append(exportable_series(series.source if series else given, role))
    return scans[0], scans[1]


def _companion(source: ImageSource, fixed: Series, moving: Series) -> Series:
    """A series that the moving scan's motion holds for."""
    from gaussiandir.io.dicom.series_writer import IMAGE_CLASSES

    series = series_behind(_pet_in(source, moving) or source, "series to warp")
    if series is None or series.modality not in IMAGE_CLASSES:
        if series is None:
            read_grid(source, "series to warp")  # It may have a better reason.
        raise InputError("Only a CT, MR or PET series can be warped into DICOM. Give its DICOM folder as `warp`.")
    if series.key == fixed.key or series.frame_of_reference == fixed.frame_of_reference != moving.frame_of_reference:
        raise InputError("The series to warp lies in the fixed scan's frame of reference already. Use it as it is.")
    if series.frame_of_reference != moving.frame_of_reference:
        raise InputError(
            "The series to warp is not in the moving scan's frame of reference, so this registration does not hold "
            "for it. Give one that was taken with the moving scan, or register it to the fixed scan itself."
        )
    return exportable_series(series.source, "moving")


def _pet_in(folder: ImageSource, moving: Series) -> str | None:
    """The one PET series that was taken with the moving scan, as a PET/CT is exported into one folder."""
    if not (isinstance(folder, str | os.PathLike) and Path(folder).is_dir()):
        return None
    found = [
        each
        for each in find_series(folder)
        if (each.modality, each.frame_of_reference) == ("PT", moving.frame_of_reference)
    ]
    return found[0].source if len(found) == 1 else None


def write_dicom(result: Result, fixed: Series, moving: Series, folder: Path, companion: Series | None = None) -> None:
    """A `companion` is warped in place of the moving scan."""
    from gaussiandir.io.dicom.derived import read_dataset, write_dataset
    from gaussiandir.io.dicom.pet_writer import PetScan
    from gaussiandir.io.dicom.reg_writer import registration_dataset
    from gaussiandir.io.dicom.series_writer import IMAGE_CLASSES, write_warped_series
    from gaussiandir.results.dicom.reg_steering import record_steering

    transform, source = result.mapping.whole(), companion or moving
    mixed = patient_warning(fixed, moving) or patient_warning(fixed, companion)
    if mixed and mixed[0] not in result.warnings:
        warnings.warn(mixed[0], stacklevel=3)
    front = caution(result.status, bool(mixed))
    folder.mkdir(exist_ok=True)
    if _is_reg_file(result):
        registration = read_dataset(_reg_file(result), "registration")
    else:
        result.mapping.check_storable()
        maker = "GaussianDIR" if result.facts.method.is_ours else "Imported"
        title = f"{front}{maker} registration" + " on one region" * bool(result.facts.focus)
        registration = registration_dataset(transform, fixed, moving, title, companion)
        record_steering(result.facts, registration)
        write_dataset(registration, folder / REGISTRATION)
    if source.modality not in IMAGE_CLASSES:
        only = "Only CT, MR and PET are written as a warped series"
        if _is_reg_file(result):
            raise InputError(f"{only}. Use `gaussiandir warp`.")
        warnings.warn(f"{only}, so there is just {REGISTRATION}.", stacklevel=3)
        return
    if companion:
        check_warp(source.grid, np.dtype(float), fixed.grid, transform, None)
    pet = PetScan(source) if source.modality == "PT" else None
    has_gaps = _is_reg_file(result) and not transform.is_linear
    if pet:
        warped = on_fixed_slices(pet.values(), result.mapping, fixed, source, 0, labels=False, has_gaps=has_gaps)
    else:
        warped = warped_slices(result.mapping, fixed, source, has_gaps=has_gaps)
    write_warped_series(warped, transform, fixed, source, registration, f"{front}Warped", folder / WARPED_SERIES, pet)
