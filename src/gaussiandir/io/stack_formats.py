"""Telling TIFF and OME-Zarr images from the others, without loading their libraries."""

import os
import re
from pathlib import Path

from gaussiandir import extras
from gaussiandir.io.dicom.tags import is_dicom
from gaussiandir.io.image_checks import UnusableImage
from gaussiandir.io.stack import Stack, channel_index, is_zarr, split_channel

_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")


def is_stack(source: object) -> bool:
    """Whether this names a TIFF file, a folder of TIFF slices or an OME-Zarr image."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = split_channel(source)[0]
    if not os.path.isdir(path):  # noqa: PTH112, as Path's raises where there is no permission.
        return _is_tiff(path) and os.path.isfile(path)  # noqa: PTH113
    return os.access(path, os.R_OK | os.X_OK) and (is_zarr(path) or bool(_slices_in(path)))


def find_stack(source: object, role: str) -> Stack | None:
    """The headers of a TIFF or OME-Zarr image, or None for any other source."""
    if not isinstance(source, str | os.PathLike):
        return None
    if re.match(r"(https?|s3|gs|ftp):/", os.fspath(source)) and not Path(source).exists():
        raise UnusableImage("is on a network. Download it, and give the local path.")
    if not is_stack(source):
        return None
    extras.require("large", "Reading TIFF or OME-Zarr")
    from gaussiandir.io import ome_zarr_reader, tiff_slices, tiff_stack

    path, channel = split_channel(source)
    if not path.is_dir():
        return tiff_stack.open_stack(path, role, channel)
    if is_zarr(path):
        return ome_zarr_reader.open_ome_zarr(path, role, channel)
    channel_index(channel, 1, path)
    return tiff_slices.open_slices(_slices_in(path), role)


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in _TIFF_SUFFIXES


def _slices_in(folder: Path) -> list[Path]:
    """A folder's TIFF files, unless they are only pictures beside a DICOM series."""
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith(".") and not entry.is_dir())
    slices = [entry for entry in entries if _is_tiff(entry)]
    others = (entry for entry in entries if not _is_tiff(entry) and entry.is_file())
    return [] if not slices or any(entry.suffix.lower() == ".dcm" or is_dicom(entry) for entry in others) else slices
