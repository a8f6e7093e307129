"""Whether an RTSTRUCT belongs to its scan, and is independent of the registration that it is to judge."""

from dataclasses import replace
from typing import Any

from gaussiandir import extras
from gaussiandir.io.report import described_grid
from gaussiandir.workflows.report.subject import Subject

_PATIENT = ("PatientID", "PatientName", "PatientBirthDate")


def checked_patient(source: Any, role: str, subject: Subject) -> list[str]:
    """Refuse a set that was drawn on another scan, add what is doubtful to the notes, and return whose it is."""
    extras.require("dicom", "Reading an RTSTRUCT")
    from gaussiandir.io.radiotherapy.structure_reader import read_structure_set
    from gaussiandir.workflows.radiotherapy.ownership import owner, structures_claim
    from gaussiandir.workflows.radiotherapy.pair import Pair, Scan

    drawn = read_structure_set(source, f"{role} structure set")
    claim = replace(structures_claim(drawn), subject=f"The {role} structure set")
    scans = {each: Scan(described_grid(subject.result.report[each]), series) for each, series in subject.series.items()}
    subject.notes.extend(owner(claim, Pair(subject.result, scans, []), role, "", "Swap the two structure sets")[1])
    if drawn.header.get("Manufacturer") == "GaussianDIR":
        subject.notes.append(
            f"GaussianDIR carried the {role} structures to their scan, so they are no independent evidence. "
            "Give structures that were drawn on it."
        )
    return [str(drawn.header.get(keyword) or "") for keyword in _PATIENT]
