"""What both jobs say about their outcome: in a JSON file, to the caller, and in a DICOM description."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydicom import Dataset

from gaussiandir.errors import FailedResultWarning, RegistrationWarning
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.dicom.derived import different_patients, marked_status
from gaussiandir.io.report import worst_status
from gaussiandir.io.transforms import is_rigid
from gaussiandir.io.written import write_record
from gaussiandir.version import __version__
from gaussiandir.workflows.dicom.series import caution
from gaussiandir.workflows.radiotherapy.pair import Pair, Scan
from gaussiandir.workflows.result import mapping_of

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Record:
    """`notes` grows while the job runs. `inherited` has the statuses of inputs that we carried earlier."""

    pairs: Sequence[Pair]
    to: str
    notes: list[str]
    inherited: list[str] = field(default_factory=list)

    @property
    def target(self) -> Scan:
        return self.pairs[0].scans[self.to]

    @property
    def status(self) -> str:
        return worst_status([*(pair.result.status for pair in self.pairs), *self.inherited])

    @property
    def is_rigid(self) -> bool:
        transforms = (mapping_of(pair.result, "fixed")[0] for pair in self.pairs)
        return all(isinstance(each, Transform) and each.is_linear and is_rigid(each.affine) for each in transforms)

    @property
    def done(self) -> str:
        """What happened to the contours or the dose."""
        return "moved" if self.is_rigid else "deformed"

    def inherit(self, name: str, header: Dataset) -> None:
        """What a failed registration has misplaced is no better for being carried by a good one."""
        if (status := marked_status(header)) != "ok":
            self.inherited.append(status)
            self.notes.append(note := f"{name} was carried through a {status} registration before.")
            if status == "failed":
                warnings.warn(note, FailedResultWarning, stacklevel=3)

    def caution(self, sources: Iterable[Dataset]) -> str:
        headers = [*sources, *(scan.header for pair in self.pairs for scan in pair.scans.values() if scan.header)]
        is_mixed = any(different_patients(header, self.target.header or header) for header in headers)
        return caution(self.status, is_mixed)

    def note_no_dicom(self, kind: str) -> None:
        self.notes.append(
            f"No {kind} is written, as the {self.to} scan is not a DICOM series with its UIDs. "
            f"Give its DICOM folder with --{self.to}."
        )

    def write(self, path: Path, files: dict[str, str], **content: Any) -> dict[str, Any]:
        """`files` are those that may have been written beside `path`."""
        notes = [*(note for pair in self.pairs for note in pair.warnings), *self.notes]
        summary = {"format_version": FORMAT_VERSION, "version": __version__, "status": self.status, "to": self.to}
        summary["files"] = {key: name if path.with_name(name).exists() else None for key, name in files.items()}
        summary |= content | {"warnings": list(dict.fromkeys(notes))}
        write_record(summary, path)
        return summary


def announced(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The summary for a caller, with whole paths. Its warnings are raised too."""
    for note in summary["warnings"]:
        warnings.warn(note, RegistrationWarning, stacklevel=3)
    return summary | {"files": {key: name and str(folder.absolute() / name) for key, name in summary["files"].items()}}
