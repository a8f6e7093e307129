"""The slices in a folder as a scanner, an archive or a planning system exports it."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gaussiandir.io.dicom.slices import Slice
from gaussiandir.io.dicom.tags import is_dicom, read_tags, sop_class
from gaussiandir.io.image_checks import UnusableImage

MAX_FILES = 200_000

_COMPANION_MODALITIES = ("RTDOSE", "RTIMAGE", "SEG")  # Planning systems export these beside the scan.
_SCAN_CLASSES = {f"1.2.840.10008.5.1.4.1.1.{number}" for number in (2, 4, 128)}  # CT, MR and PET.
_SCREEN_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


def dicom_files(folder: Path) -> Iterator[Path]:
    """At any depth, without hidden files."""
    return (path for path in _files_below(folder) if path.suffix.lower() == ".dcm" or is_dicom(path))


def find_slices(folder: Path) -> tuple[list[Slice], list[Path]]:
    """The slices of scans, and the files that were slices before they were damaged."""
    files = [Slice(path, read_tags(path)) for path in dicom_files(folder)]
    images = [file for file in files if file.tags]
    classes = _SCAN_CLASSES | {image.tags.get("class", "") for image in images}
    unread = {file.path: sop_class(file.path) for file in files if not file.tags}
    damaged = [path for path, kind in unread.items() if any(name.startswith(kind) for name in classes)]
    return _without_copies([image for image in images if not _is_companion(image)] or images), damaged


def _files_below(folder: Path) -> list[Path]:
    files: list[Path] = []
    waiting, seen = [folder], {os.path.realpath(folder)}
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                if entry.is_file():
                    files.append(Path(entry))
                elif entry.is_dir() and os.access(entry, os.R_OK) and (place := os.path.realpath(entry)) not in seen:
                    seen.add(place)
                    waiting.append(Path(entry))
                if len(files) + len(seen) > MAX_FILES:
                    raise UnusableImage(f"holds more than {MAX_FILES:,} files. Give the folder of one patient.")
    return sorted(files)


def _is_companion(image: Slice) -> bool:
    return (
        image.tags.get("modality") in _COMPANION_MODALITIES
        or "LOCALIZER" in image.tags.get("image_type", "")
        or (not image.tags.get("position") and sop_class(image.path).startswith(_SCREEN_CAPTURE))
    )


def _without_copies(images: list[Slice]) -> list[Slice]:
    """Exporting twice into one folder leaves each file twice."""
    kept: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    for image in images:
        alike = kept[tuple(image.tags.values())]
        if not alike or not filecmp.cmp(alike[0].path, image.path, shallow=False):
            alike.append(image)
    return [image for alike in kept.values() for image in alike]
