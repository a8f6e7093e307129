"""Whether an RTSTRUCT belongs to its scan, and is independent of the registration that it is to judge."""

from collections.abc import Mapping
from typing import Any

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.dicom.tags import patients_differ
from gaussiandir.io.radiotherapy.structures import StructureSet

_PATIENT = ("PatientID", "PatientName", "PatientBirthDate")


def checked_patient(source: Any, role: str, scans: Mapping[str, Series | None], notes: list[str]) -> list[str]:
    """Refuse a set that was drawn on another scan, note what is doubtful, and return whose it is."""
    extras.require("dicom", "Reading an RTSTRUCT")
    from gaussiandir.io.radiotherapy.structure_reader import read_structure_set

    drawn = read_structure_set(source, f"{role} structure set")
    patient = [str(drawn.header.get(keyword) or "") for keyword in _PATIENT]
    if drawn.header.get("Manufacturer") == "GaussianDIR":
        notes.append(
            f"GaussianDIR carried the {role} structures to their scan, so they are no independent evidence. "
            "Give structures that were drawn on it."
        )
    if (own := scans[role]) is None:
        return patient
    other = scans["moving" if role == "fixed" else "fixed"]
    frames = {structure.frame_of_reference for structure in drawn.structures} - {""}
    is_elsewhere = bool(frames and own.frame_of_reference) and own.frame_of_reference not in frames
    if not _names(drawn, own) and other and _names(drawn, other):
        raise InputError(f"The {role} structure set was drawn on the other scan. Swap the two structure sets.")
    if is_elsewhere:
        raise InputError(f"The {role} structure set is not in the {role} scan's frame of reference. Give its own.")
    if (drawn.images or drawn.series) and not _names(drawn, own):
        notes.append(f"The {role} structures were drawn on another series. Check that it is the right phase.")
    if patients_differ(patient, own.patient):
        notes.append(f"The {role} structures and their scan name different patients. Check that this is intended.")
    return patient


def _names(drawn: StructureSet, scan: Series) -> bool:
    """The phases of a 4DCT may share a series, so its slices come first."""
    if drawn.images:
        return any(each.tags.get("instance") in drawn.images for each in scan.slices)
    return scan.uid in drawn.series
