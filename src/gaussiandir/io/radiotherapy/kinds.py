"""Telling DICOM-RT files from others by their first tags."""

from pathlib import Path

from gaussiandir.io.dicom.tags import is_dicom, sop_class

SOP_CLASSES = {"RTDOSE": "1.2.840.10008.5.1.4.1.1.481.2", "RTSTRUCT": "1.2.840.10008.5.1.4.1.1.481.3"}


def files_of_kind(path: Path, modality: str, *, only: bool = False) -> list[Path]:
    """The file itself, or those in a folder. With `only`, none if the folder holds other DICOM files too."""
    try:
        entries = sorted(path.iterdir()) if path.is_dir() else [path]
        kinds = {
            entry: sop_class(entry)
            for entry in entries
            if (entry == path or not entry.name.startswith(".")) and entry.is_file() and is_dicom(entry)
        }
    except OSError:
        return []
    found = [entry for entry, kind in kinds.items() if kind == SOP_CLASSES[modality]]
    return [] if only and len(found) < len(kinds) else found
