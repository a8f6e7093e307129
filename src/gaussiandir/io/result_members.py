"""What a result folder may hold beyond the usual files. Such names are a result's only if its report lists them."""

import json
from pathlib import Path

RESULT_FILES = TRANSFORM, WARPED, GAUSSIANS, REPORT = "transform.h5", "warped.nii.gz", "gaussians.npz", "report.json"
PICTURES = OVERLAY, DIFFERENCE = "overlay.png", "difference.png"
LARGE_FOLDERS = FIELD, LARGE_WARPED, PREVIEW = "field.ome.zarr", "warped.ome.zarr", "preview"
PREVIEW_IMAGES = {"fixed": "fixed.nii.gz", "moving": "moving.nii.gz"}
WARPED_PHOTOGRAPH, CHECKERBOARD, MOSAIC = "warped.png", "checkerboard.png", "mosaic.png"
MATCHES_PICTURE, MATCHES = "matches.png", "matches.csv"
RETINA_MEMBERS = (WARPED_PHOTOGRAPH, CHECKERBOARD, MOSAIC, MATCHES_PICTURE, MATCHES)
DICOM = "dicom"
DICOM_MEMBERS = REGISTRATION, WARPED_SERIES = "registration.dcm", "warped"
PHASES = "phases"
PHASE_CONTOURS = "contours.seg.nrrd", "labels.nrrd"
FOLDER_MEMBERS = (*LARGE_FOLDERS, PHASES, DICOM, WARPED_SERIES)
EXTRA_MEMBERS = (*PICTURES, *LARGE_FOLDERS, *RETINA_MEMBERS)
MEMBERS_KEY = "members"
LARGE_STORAGE = "ome-zarr"
RETINA_KIND = "retina"
REG_METHOD = "dicom-reg"
UNFINISHED = ".unfinished"
JOB_RECIPE, JOB_LOCK = "job.json", "job.lock"
QUALITY_PAGE = "report.html"
LITTER = ".DS_Store", "Thumbs.db", "desktop.ini"

_OUR_MANUFACTURER = b"\x08\0\x70\0\x0c\0\0\0GaussianDIR "


def listed_members(folder: Path) -> list[str]:
    """The extra members of the result that is in `folder` now."""
    # DICOM and the page come later, so their content marks them. Left behind, they would pass for the next result's.
    exported = [DICOM] * is_our_dicom(folder / DICOM / REGISTRATION)
    exported += [QUALITY_PAGE] * is_our_page(folder / QUALITY_PAGE)
    try:
        listed = json.loads((folder / REPORT).read_text(encoding="utf-8-sig"))[MEMBERS_KEY]
        return [name for name in EXTRA_MEMBERS if name in listed] + exported
    except (OSError, ValueError, KeyError, TypeError):
        return exported


def foreign_entry(member: Path) -> Path | None:
    """Something that a user has put into a preview, an OME-Zarr image or a DICOM folder of ours."""
    if member.name == DICOM and (member / WARPED_SERIES).is_dir() and (inner := foreign_entry(member / WARPED_SERIES)):
        return inner

    if member.name == PHASES:
        return _foreign_among_phases(member)

    def is_ours(name: str) -> bool:
        if name.startswith(".") or name in LITTER:
            return True
        if member.name == PREVIEW:
            return name in (*RESULT_FILES, *listed_members(member), *PREVIEW_IMAGES.values())
        if member.name == DICOM:
            return name in DICOM_MEMBERS
        if member.name == WARPED_SERIES:
            return is_our_dicom(member / name)
        return name.isdigit()

    return next((entry for entry in sorted(member.iterdir()) if not is_ours(entry.name)), None)


def _foreign_among_phases(phases: Path) -> Path | None:
    for phase in sorted(phases.glob("[!.]*")):
        ours = (*RESULT_FILES, *PHASE_CONTOURS, *listed_members(phase), *LITTER)
        for entry in sorted(phase.glob("[!.]*")) if phase.is_dir() else [phase]:
            if foreign := entry if entry.name not in ours else entry.is_dir() and foreign_entry(entry):
                return foreign
    return None


def is_our_dicom(path: Path) -> bool:
    return _starts_with_mark(path, _OUR_MANUFACTURER, 2048)


def is_our_page(path: Path) -> bool:
    return _starts_with_mark(path, b'id="gaussiandir-quality-report"', 8192)


def _starts_with_mark(path: Path, mark: bytes, within: int) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return mark in file.read(within)
    except OSError:
        return False


def is_our_ome_zarr(path: Path) -> bool:
    try:
        return "gaussiandir" in json.loads((path / ".zattrs").read_bytes())
    except (OSError, ValueError, TypeError):
        return False
