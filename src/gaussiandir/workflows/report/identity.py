"""Who and what was scanned: shown when asked for, and otherwise kept out of every text."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PureWindowsPath

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.io.dicom.series import is_dicom_source, open_series

WITHHELD = "[withheld]"

_ATTRIBUTES = {
    "PatientName": "Patient's name",
    "PatientID": "Patient ID",
    "PatientBirthDate": "Date of birth",
    "StudyDate": "Study date",
    "SeriesDescription": "Series",
    "SeriesInstanceUID": "Series UID",
}
_OUR_WORDS = {"fixed", "moving", "image", "mask", "result", "transform", "registration"}
# Whatever is quoted, a path or a file's name with the rest of its clause (it may hold spaces), and a UID.
_SUSPECT = re.compile(
    r"""(?<!\w)'.*?'(?!\w)|".*?"|(?<![\w.])(?:[A-Za-z]:[\\/]|\\\\|~?/)[^\s/].*?(?=[,;:.](?:\s|$)|$)"""
    r"|\S+\.(?:nii|nrrd|nhdr|mh[ad]|dcm|tiff?|zarr|h5|tfm|csv|json|png|jpe?g)\b(?:\.gz)?|\b\d+(?:\.\d+){4,}",
    re.IGNORECASE,
)


def identifiers_of(source: object, role: str) -> dict[str, str]:
    """An image's path and, for a DICOM series, whose it is."""
    if not isinstance(source, str | os.PathLike):
        return {}
    found = {"Path": os.path.abspath(source)}  # noqa: PTH100
    if is_dicom_source(source):
        extras.require("dicom", "Showing a DICOM patient's identifiers")
        from gaussiandir.io.dicom.derived import read_dataset

        with suppress(InputError):  # The page says already that this image cannot be read.
            dataset = read_dataset(open_series(source, f"{role} image").files[0], f"{role} image")
            found |= {label: str(dataset[key].value) for key, label in _ATTRIBUTES.items() if dataset.get(key)}
    return found


def without_identifiers(text: str, report: Mapping[str, object], paths: Iterable[object] = ()) -> str:
    """No warning of ours names a file or a patient, but a report.json may come from anywhere."""
    known = {os.fspath(path) for path in (*_recorded_paths(report), *paths) if isinstance(path, str | os.PathLike)}
    names = {name for path in known for name in PureWindowsPath(path).name.split("#")}
    for secret in sorted((known | names) - _OUR_WORDS, key=len, reverse=True):
        if re.search(r"[^\W\d]{3}|\d{4}", secret):  # A folder called "10" or "a" is part of many a harmless sentence.
            text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?!\w)", WITHHELD, text)
    return _SUSPECT.sub(WITHHELD, text)


def _recorded_paths(report: Mapping[str, object]) -> list[object]:
    sides = [side for role in ("fixed", "moving") if isinstance(side := report[role], Mapping)]
    return [
        report.get("initial_transform"),
        report.get("refined"),
        *(s.get(k) for s in sides for k in ("path", "mask")),
    ]
