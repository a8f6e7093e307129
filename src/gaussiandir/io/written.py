"""Which files in a folder GaussianDIR wrote, and may therefore replace.

Every folder of outputs has a record in JSON, such as report.json, with a checksum of each file beside it. A name alone
proves nothing: a planning system writes a dose.dcm too, and a user may correct our contours in place.
"""

import json
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from gaussiandir.io.result_members import (
    DICOM,
    DICOM_MEMBERS,
    GAUSSIANS,
    LARGE_FOLDERS,
    LARGE_STORAGE,
    PHASES,
    REGISTRATION,
    REPORT,
    RETINA_KIND,
    TRANSFORM,
    WARPED,
    WARPED_SERIES,
    is_our_dicom,
    listed_members,
)

CHECKSUMS = "checksums"
# Each record, and a key that it has beside `format_version`.
RECORDS = {
    REPORT: "moving",
    "contours.json": "files",
    "dose.json": "files",
    "sequence.json": "files",
    "validation.json": "share_left",
    "benchmark.json": "statistics",
}
_BLOCK_BYTES = 2**20


def write_record(content: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Write the record of the files that lie beside `path` now, and return it."""
    folder, checksums = path.parent, dict[str, str]()
    for member in sorted(folder.glob("[!.]*")):
        # A large image has too many chunks to read again, and a mark of its own.
        files = sorted(member.rglob("*")) if member.is_dir() and member.name not in LARGE_FOLDERS else [member]
        checksums |= {file.relative_to(folder).as_posix(): _checksum(file) for file in files if file.is_file()}
    record = {**content, CHECKSUMS: {name: value for name, value in checksums.items() if name != path.name}}
    path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return record


def our_members(folder: Path, owned: Collection[str]) -> set[str]:
    """Of the names that a job owns, and the members of a result, those that an earlier job of its kind wrote here."""
    if set(owned) == set(DICOM_MEMBERS):
        return {
            *[REGISTRATION] * is_our_dicom(folder / REGISTRATION),
            *[WARPED_SERIES] * (folder / WARPED_SERIES).is_dir(),
        }
    name, record = _record(folder, owned)
    listed = set(listed_members(folder) if name == REPORT else ())
    if not record:
        return listed
    if CHECKSUMS in record:
        written = {file.partition("/")[0] for file in record[CHECKSUMS]} - {DICOM}
    elif name == REPORT:  # Records from 4201bb5 have no checksums.
        has_volume = record.get("storage") != LARGE_STORAGE and record.get("kind") != RETINA_KIND
        written = {TRANSFORM, *[WARPED] * has_volume, *[GAUSSIANS] * ("gaussians" in record)}
    else:
        written = {*record["files"].values(), PHASES} if "files" in record else set(owned)
    return {name, *written.intersection(owned), *listed}


def changed_file(folder: Path, owned: Collection[str], members: Collection[str]) -> Path | None:
    """A file among the `members` that is no longer as it was written. An empty one has nothing to lose."""
    for name, checksum in _record(folder, owned)[1].get(CHECKSUMS, {}).items():
        file, member = folder / name, name.partition("/")[0]
        # DICOM can be exported again later, so it is known by its content.
        is_checked = member in members and member != DICOM and not file.is_symlink()
        if is_checked and file.is_file() and file.stat().st_size and _checksum(file) != checksum:
            return file
    return None


def _record(folder: Path, owned: Collection[str]) -> tuple[str, dict[str, Any]]:
    if not (name := next((name for name in RECORDS if name in owned), "")):  # A DICOM export has none.
        return name, {}
    try:
        record = json.loads((folder / name).read_bytes())
        is_ours = {"format_version", RECORDS[name]} <= record.keys()
        is_whole = all(isinstance(record.get(key, {}), dict) for key in (CHECKSUMS, "files"))
    except (OSError, ValueError, AttributeError):
        return name, {}
    return name, record if is_ours and is_whole else {}


def _checksum(file: Path) -> str:
    value = 0
    with file.open("rb") as opened:
        while block := opened.read(_BLOCK_BYTES):
            value = zlib.crc32(block, value)
    return f"{value:08x}"
