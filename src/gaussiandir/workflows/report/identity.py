"""Who and what was scanned: shown when asked for, and otherwise kept out of every text."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from gaussiandir.io.dicom.series import Series
from gaussiandir.io.input_paths import WITHHELD

_RARE_LETTERS = 5
_OUR_WORDS = {"fixed", "moving", "image", "mask", "result", "transform", "registration", "scans", "patients"}
# Whatever is quoted, a path or a file's name with the rest of its clause (it may hold spaces), and a UID.
_SUSPECT = re.compile(
    r"""(?<!\w)'.*?'(?!\w)|".*?"|(?<![\w.<])(?:[A-Za-z]:[\\/]|\\\\|~?/)[^\s/].*?(?=[,;:.](?:\s|$)|$)"""
    r"|\S+\.(?:nii|nrrd|nhdr|mh[ad]|dcm|tiff?|zarr|h5|tfm|csv|json|png|jpe?g)\b(?:\.gz)?|\b\d+(?:\.\d+){4,}",
    re.IGNORECASE,
)


def identifiers_of(source: object, series: Series | None) -> dict[str, str]:
    """An image's path and, for a DICOM series, whose it is."""
    found = {"Path": os.path.abspath(source)} if isinstance(source, str | os.PathLike) else {}  # noqa: PTH100
    if series is None:
        return found
    facts = dict(zip(("Patient ID", "Patient's name", "Date of birth"), series.patient, strict=True))
    facts |= {
        "Date": series.date,
        "Series": series.description,
        "Series UID": series.uid,
    }
    return found | {label: fact for label, fact in facts.items() if fact}


def patient_facts(series: Series | None) -> list[str]:
    return list(series.patient) if series else []


def without_patient(text: str, facts: Iterable[str]) -> str:
    """For a name that a user chose, such as a structure's. `facts` are patients' IDs, names and dates of birth."""
    words = {word for fact in facts for word in (fact, *re.split(r"[\^=,\s_-]+", fact))}
    for word in sorted(filter(_is_telling, words), key=len, reverse=True):
        # Names get joined to other words, as in "PTVSmith", but a short one is part of many a word by chance.
        is_rare = len(word) >= _RARE_LETTERS and not any(word.casefold() in own for own in _OUR_WORDS)
        pattern = re.escape(word) if is_rare else rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])"
        text = re.sub(pattern, WITHHELD, text, flags=re.IGNORECASE)
    return text


def without_files(text: str, report: Mapping[str, Any], paths: Iterable[object] = ()) -> str:
    """No warning of ours names a file or a patient, but a report.json may come from anywhere."""
    recorded = [report.get("initial_transform"), report.get("refined"), report.get("registration", {}).get("path")]
    recorded += recorded[0] if isinstance(recorded[0], list) else []
    recorded += [report[role].get(key) for role in ("fixed", "moving") for key in ("path", "mask")]
    known = {os.fspath(path) for path in (*recorded, *paths) if isinstance(path, str | os.PathLike)}
    names = {name for path in known for name in PureWindowsPath(path).name.split("#")}
    for secret in sorted(filter(_is_telling, (known | names) - _OUR_WORDS), key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?!\w)", WITHHELD, text)
    return _SUSPECT.sub(WITHHELD, text)


def _is_telling(word: str) -> bool:
    """A folder called "10", or an initial, is part of many a harmless sentence."""
    return bool(re.search(r"[^\W\d_]{3}|\d{4}|[^\0-\u2e7f]{2}", word))
