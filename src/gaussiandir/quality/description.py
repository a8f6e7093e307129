"""What was registered and how, as named lines. Who was scanned is shown when asked for, and otherwise kept out."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from gaussiandir.io.dicom.series import Series
from gaussiandir.io.result_members import REG_METHOD, TRANSFORM
from gaussiandir.results.input_paths import WITHHELD
from gaussiandir.results.report import Report
from gaussiandir.results.result import Result
from gaussiandir.results.summary import Row, choice_rows, intensity_rows, linear_rows, match_rows, steering_rows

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


def without_files(text: str, report: Report, paths: Iterable[object] = ()) -> str:
    """No warning of ours names a file or a patient, but a report.json may come from anywhere."""
    recorded = [report.initial_transform, report.refined, report.registration.get("path")]
    recorded += recorded[0] if isinstance(recorded[0], list) else []
    recorded += [path for scan in report.scans for path in (scan.path, scan.mask)]
    recorded += report.registration.get("parts") or ()
    known = {os.fspath(path) for path in (*recorded, *paths) if isinstance(path, str | os.PathLike)}
    names = {name for path in known for name in PureWindowsPath(path).name.split("#")}
    for secret in sorted(filter(_is_telling, (known | names) - _OUR_WORDS), key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?!\w)", WITHHELD, text)
    return _SUSPECT.sub(WITHHELD, text)


def _is_telling(word: str) -> bool:
    """A folder called "10", or an initial, is part of many a harmless sentence."""
    return bool(re.search(r"[^\W\d_]{3}|\d{4}|[^\0-\u2e7f]{2}", word))


def image_rows(result: Result, role: str, has_mask: bool) -> dict[str, str]:
    grid = result.facts.scan(role).grid
    size = " × ".join(map(str, grid.shape[::-1][: grid.dimension]))
    if result.medium.in_pixels:
        return {"Pixels": size}
    rows = {
        "Voxels": size,
        "Voxel size": " × ".join(f"{side:.3g}" for side in grid.spacing[::-1][: grid.dimension]) + " mm",
        "Centre (LPS)": ", ".join(f"{place:.4g}" for place in grid.centre[: grid.dimension].round(3) + 0) + " mm",
    }
    tilt = np.degrees(np.arccos(np.minimum(np.abs(grid.axes / grid.spacing).max(axis=0), 1))).max()
    rows["Axes"] = f"oblique by {tilt:.1f}°" if tilt > 0.05 else "the patient's"
    return rows | ({"Mask": "yes" if has_mask else "none recorded"} if result.facts.method.takes_masks else {})


def method_rows(report: Report, shown: Callable[[str], str]) -> list[Row]:
    """`shown` gives a text with structures' names as the report may show it."""
    rows, guidance = [("Method", report.method.title)], report.scan("fixed").guidance
    if registration := report.registration:
        rows.append(("Written by", f"{registration['software'] or 'an unnamed system'} ({registration['kind']})"))
    if links := report.links:
        named = (f"{link['method']}{' inverted' * link['inverted']} ({_verdict_on(link)})" for link in links)
        rows.append(("Links", ", then ".join(named)))
    if preset := report.preset:
        rows.append(("Preset", preset))
    rows += choice_rows(report) + [(shown(name), shown(text)) for name, text in steering_rows(report)]
    rows += [row for row in linear_rows(report) if row[0] == "Scaling"]
    if (model := report.model) and model["checksum"]:
        rows.append(("Model", f"{model['architecture']}, checksum {model['checksum']}"))
    history = {
        "started from an initial transform": report.initial_transform,
        "a phase of a sequence, started from its neighbour": report.started_from,
        "refines an earlier result": report.refined,
        f"guided by {len(guidance)} point pairs": guidance,
        "the computed inverse of a registration in the other direction": report.inverted,
        "the reduced preview of a large result": report.preview,
    }
    if happened := [text for text, is_so in history.items() if is_so]:
        rows.append(("Also", "; ".join(happened)))
    if similarity := report.similarity:
        measure = f"{similarity['measure'].replace('_', ' ')} in the {similarity['part']}; it has no tolerance"
        rows.append(("Similarity", "{before:.2f} before, {after:.2f} after".format_map(similarity) + f" ({measure})"))
    rows += intensity_rows(report.intensity) + match_rows(report)
    if versions := report.versions:
        rows.append(("Software", ", ".join(f"{name} {version}" for name, version in versions.items())))
    return rows


def _verdict_on(link: dict[str, Any]) -> str:
    return link["status"] if link["checked"] or link["status"] != "ok" else "not checked"


def checksum_rows(report: Report, folder: Path | None) -> list[Row]:
    """What ties a page without names to its result."""
    file = folder / TRANSFORM if folder else report.registration.get("path")
    if not file or not Path(file).is_file():
        return []
    with Path(file).open("rb") as stored:
        digest = hashlib.file_digest(stored, "sha256").hexdigest()
    name = "the REG file" if report.entries.get("method") == REG_METHOD else "the transform file"
    return [("Checksum", f"{digest[:16]}… (SHA-256 of {TRANSFORM if folder else name})")]


def settings_line(report: Report) -> str:
    def shown(value: object) -> object:
        return "auto" if value is None else f"{value:.4g}" if isinstance(value, float) else value

    return ", ".join(f"{name}\N{NO-BREAK SPACE}{shown(value)}" for name, value in report.settings.items())
