"""An RTSTRUCT as evidence: whether it belongs to its scan, and is independent of the registration that it judges."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.tags import MANUFACTURER
from gaussiandir.io.radiotherapy.kinds import files_of_kind
from gaussiandir.io.radiotherapy.masks import Masks
from gaussiandir.io.report import described_grid
from gaussiandir.workflows.dicom.series import series_behind
from gaussiandir.workflows.report.subject import Subject


def drawn_structures(source: Any, role: str, subject: Subject) -> Mapping[str, Volume] | None:
    """None if `source` is neither an RTSTRUCT nor a folder with one. Doubts and its patient go to `subject`."""
    if not (isinstance(source, str | os.PathLike) and files_of_kind(Path(source), "RTSTRUCT")):
        series, scan = series_behind(source, f"{role} label map"), subject.series[role]
        if series and scan and series.key == scan.key:
            raise InputError(f"The {role} labels are the {role} scan itself. Give its RTSTRUCT file, or a label map.")
        return None
    from gaussiandir.io.dicom.derived import patient_of
    from gaussiandir.io.radiotherapy.structure_reader import read_structure_set
    from gaussiandir.workflows.radiotherapy.drawn import drawn_on
    from gaussiandir.workflows.radiotherapy.ownership import owner, structures_claim
    from gaussiandir.workflows.radiotherapy.pair import Pair, Scan

    found = read_structure_set(source, f"{role} structure set")
    claim = replace(structures_claim(found), name=f"The {role} structure set")
    scans = {each: Scan(described_grid(subject.result.report[each]), series) for each, series in subject.series.items()}
    subject.notes.extend(owner(claim, Pair(subject.result, scans, []), role, "", "Swap the two structure sets")[1])
    if found.header.get("Manufacturer") == MANUFACTURER:
        subject.notes.append(
            f"GaussianDIR carried the {role} structures to their scan, so they are no independent evidence. "
            "Give structures that were drawn on it."
        )
    subject.patients.extend(patient_of(found.header))
    if not (closed := [structure.name for structure in found.structures if structure.outlines]):
        raise InputError(f"The {role} structure set has no closed contours. Export it again with its structures.")
    drawn, left_out = drawn_on(found, scans[role], closed)
    subject.notes.extend(f"In the {role} structure set: {note}" for note in left_out)
    return Masks({structure.name: stack for structure, stack in drawn if stack}, scans[role].grid)
