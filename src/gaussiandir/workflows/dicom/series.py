"""What a folder of DICOM files holds."""

import os
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.io.dicom.patients import is_same_patient, patients_differ
from gaussiandir.io.dicom.series import Series, find_series, is_dicom_source, open_series
from gaussiandir.io.image_checks import UnusableImage

TWO_PATIENTS = "TWO PATIENTS "


def list_series(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The scans in a folder at any depth, as `gaussiandir dicom list --json` prints them.

    Give an entry's "source" wherever an image is wanted. Where "problem" says why that fails, "size" is None.
    """
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file. Give the folder that holds the DICOM files.")
    return [_entry(number, series) for number, series in enumerate(find_series(folder), 1)]


def series_behind(source: object, role: str) -> Series | None:
    """None for an image that is not DICOM."""
    return open_series(source, role) if isinstance(source, str | os.PathLike) and is_dicom_source(source) else None


def survey_tags(series: Series | None, beside: Series | None = None) -> Tags:
    """`beside` is the pair's other scan. If both are of one patient, its way of writing the name stands for both."""
    if series is None:
        return Tags()
    patient = beside.patient if beside and is_same_patient(series.patient, beside.patient) else series.patient
    identity = f"{patient.id}^{patient.name}".casefold()
    # Anonymisers give every patient the same name.
    is_named = bool(patient.id or patient.name) and "anon" not in identity
    return Tags(series.modality, series.padding, identity * is_named)


def patient_warning(fixed: Series | None, moving: Series | None) -> list[str]:
    if not (fixed and moving and patients_differ(fixed.patient, moving.patient)):
        return []
    if fixed.patient.is_anonymous or moving.patient.is_anonymous:
        return ["Only one scan names its patient, so they may be of different patients. Check that they are not."]
    return ["The two scans name different patients in their DICOM headers. Check that this is intended."]


def caution(status: str, two_patients: bool) -> str:
    """For the front of a DICOM description, since whoever imports the file sees none of our warnings."""
    return f"{status.upper()} " * (status != "ok") + TWO_PATIENTS * two_patients


def _entry(number: int, series: Series) -> dict[str, Any]:
    entry = {name: getattr(series, name) for name in ("modality", "description", "date", "uid", "source")}
    entry = {"number": number, **entry, "files": len(series.slices), "size": None, "spacing": None, "problem": None}
    try:
        grid = series.layout[1]
    except UnusableImage as error:
        return entry | {"problem": f"It {error}"}
    return entry | {"size": list(grid.shape[::-1]), "spacing": grid.spacing[::-1].tolist()}
