"""What a path holds, and opening it as a result."""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.io.dicom.tags import is_dicom
from gaussiandir.io.images.checks import explaining_failures
from gaussiandir.io.images.image_files import ImageSource, has_image_suffix
from gaussiandir.io.result_members import (
    FIELD,
    GAUSSIANS,
    MEMBERS_KEY,
    PHASES,
    PICTURES_KIND,
    REPORT,
    RESULT_FILES,
    RETINA_KIND,
    TRANSFORM,
    UNFINISHED,
    listed_members,
)
from gaussiandir.io.transforms import read_transform
from gaussiandir.results.control_points import read_control_points
from gaussiandir.results.medium import Medium, Warping, Writer
from gaussiandir.results.registered_scans import recall_nifti_forms
from gaussiandir.results.report import Report, read_report
from gaussiandir.results.result import Result, warn_if_failed

ResultSource = Result | str | os.PathLike[str]
_TRANSFORM_SUFFIXES = ".h5", ".hdf5", ".hdf", ".tfm", ".txt", ".mat", ".xfm", ".toml"


def is_registration_file(path: Path) -> bool:
    """Whether `load` takes this for a DICOM REG file, whose name may have any suffix or none."""
    with explaining_failures(path, "registration"):
        return path.is_file() and (path.suffix.lower() == ".dcm" or is_dicom(path))


def is_foreign_file(path: Path) -> bool:
    """Whether `load` takes this for another program's transform. Beside its report, a transform.h5 is a result's."""
    is_named_so = path.suffix.lower() in _TRANSFORM_SUFFIXES or has_image_suffix(path)
    return is_named_so and result_folder(path) is None and not is_registration_file(path)


def result_folder(path: Path) -> Path | None:
    """A result's own transform brings its report, so that its verdict and its guidance points are still known."""
    with explaining_failures(path, "registration"):
        folder = path.parent if path.name == TRANSFORM and (path.parent / REPORT).exists() else path
        return folder if folder.is_dir() else None


def files_behind(result: Result, folder: Path) -> list[Path]:
    """The files that nothing derived from a saved result may replace."""
    folder = result_folder(folder) or folder
    members = [folder / name for name in (*RESULT_FILES, *listed_members(folder))]
    return [*result.facts.files, *([folder] if folder.is_file() else members)]


def check_scans_apply(folder: Path, fixed: object, moving: object) -> None:
    if (fixed or moving) and folder.is_dir() and all(each.scan_grid for each in _saved_report(folder).scans):
        raise InputError(
            "`fixed` and `moving` are for a DICOM REG file or another program's transform; a result knows its scans. "
            "Leave them out."
        )


def _check_not_above_results(folder: Path) -> None:
    """As a cohort's folder is, or a sequence's."""
    if os.path.lexists(folder / REPORT):
        return
    with suppress(OSError):
        inner = sorted(path.parent for place in (folder, folder / PHASES) for path in place.glob(f"[!.]*/{REPORT}"))
        if inner:
            raise InputError(f"{folder} holds no result of its own. Give one of those in it, such as {inner[0]}.")
        if files := [*sorted(folder.glob("TransformParameters.*.txt"))[::-1], *folder.glob("*[0-9]Warp.nii*")]:
            raise InputError(f"{folder} holds another program's transform. Give its file, such as {files[0]}.")


def load(
    folder: str | os.PathLike[str], *, fixed: ImageSource | None = None, moving: ImageSource | None = None
) -> Result:
    """Open a saved result, any system's DICOM REG file, or a transform of ITK, Slicer, ANTs or elastix.

    `fixed` and `moving` are a file's two scans. They give it grids, and as DICOM series they check a REG's direction.
    """
    opened = partial(_opened, Path(folder).absolute(), fixed=fixed, moving=moving)
    result = opened()
    result.reopen = opened
    warn_if_failed(result, f"The registration {folder}")
    return result


def as_result(source: ResultSource, fixed: ImageSource | None = None, moving: ImageSource | None = None) -> Result:
    return source if isinstance(source, Result) else load(source, fixed=fixed, moving=moving)


def _opened(folder: Path, fixed: ImageSource | None, moving: ImageSource | None) -> Result:
    if (is_reg := is_registration_file(folder)) or is_foreign_file(folder):
        from gaussiandir.results.dicom.reg_mapping import open_registration
        from gaussiandir.results.foreign import open_foreign

        mapping, report = (open_registration if is_reg else open_foreign)(folder, fixed, moving)
        medium = medium_of(report)
        warped = None if moving is None else partial(medium.warp, mapping, moving, Warping())
        return Result(mapping, report.entries, warped=warped, medium=medium)
    report = _saved_report(folder := result_folder(folder) or folder)
    report.entries.pop(MEMBERS_KEY, None)
    recall_nifti_forms(report)
    for scan, given in zip(report.scans, (fixed, moving), strict=True):
        if given is not None and scan.scan_grid is None:  # It was composed of files that came without their scans.
            from gaussiandir.results.foreign import described_scan
            from gaussiandir.results.foreign_pictures import mark_pictures

            report.entries[scan.role] = described_scan(given, scan.role, None, scan.grid.dimension)
            mark_pictures(report, fixed, moving)
    return saved_result(folder, report)


def _saved_report(folder: Path) -> Report:
    if os.path.lexists(folder / UNFINISHED) and not os.path.lexists(folder / REPORT):
        raise InputError(
            f"The job in {folder} is unfinished. If it has stopped, register the same volumes again to resume it."
        )
    _check_not_above_results(folder)
    return Report(read_report(folder / REPORT))


def medium_of(report: Report) -> Medium:
    """For anything but photographs, which have their matches too."""
    if report.kind != PICTURES_KIND:
        return Medium()
    from gaussiandir.results.plain_pictures import ColourSlices, PlainPictures  # It loads Pillow.

    return PlainPictures() if report.unit == "px" else ColourSlices()


def saved_result(folder: Path, report: Report) -> Result:
    """The one place that tells a folder's mapping and medium from its report. Both need extras, so they load late."""
    if report.is_large:
        extras.require("large", "Opening a large result")
        from gaussiandir.results.large.stored import StoredMapping, read_field

        field = read_field(folder / FIELD)
        mapping = StoredMapping(field, *report.scans, folder=folder, recorded_folding=report.jacobian)
        return Result(mapping, report.entries, warped=mapping.read_warped)
    medium = medium_of(report)
    if report.kind == RETINA_KIND:
        extras.require("retina", "Opening a result of photographs")
        from gaussiandir.results.photographs import Photographs

        medium = Photographs.saved_in(folder)
    gaussians = read_control_points(folder / GAUSSIANS) if (folder / GAUSSIANS).exists() else None
    drawn = (name for name in listed_members(folder) if name in medium.pictures and (folder / name).exists())
    pictures: dict[str, Writer] = {name: partial(shutil.copyfile, folder / name) for name in drawn}
    transform = read_transform(folder / TRANSFORM)
    return Result(transform, report.entries, gaussians, medium.saved_warp(folder), pictures=pictures, medium=medium)
