"""Guards around ITK's readers of NRRD and MetaImage, the formats whose voxels follow a text header."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import itk_images
from gaussiandir.io.calibration import calibrated
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage, check_frame_count, spatial_size
from gaussiandir.io.stated_content import nrrd_content
from gaussiandir.io.stored_voxels import check_capacity, check_length, stored_blocks
from gaussiandir.io.text_placement import signs_to_lps, stated_grid

_MAX_HEADER_BYTES = 2**24


def read_grid(path: Path) -> Grid:
    grid = itk_images.checked_grid_of(checked_reader(path, whole=False))
    return stated_grid(grid, header_fields(path, is_nrrd=_is_nrrd(path))[0])


def read_volume(path: Path, *, vectors: bool) -> Volume:
    volume = itk_images.read_volume(checked_reader(path, whole=True), vectors=vectors)
    fields = header_fields(path, is_nrrd=_is_nrrd(path))[0]
    if _is_nrrd(path):
        volume = replace(volume, content=nrrd_content(volume.content, fields, path.name, signs_to_lps(fields)))
    return as_stated(volume, fields)


def as_stated(volume: Volume, fields: dict[str, str]) -> Volume:
    """What ITK has read, with the units, offsets and calibration that it passes over."""
    try:
        slope = float(fields.get("elementtointensityfunctionslope", 1))
        offset = float(fields.get("elementtointensityfunctionoffset", 0))
    except ValueError:
        slope = offset = math.nan
    if not (slope and math.isfinite(slope + offset)):
        raise UnusableImage("has an ElementToIntensityFunction that gives no values. Correct it in the header.")
    return Volume(calibrated(volume.array, (offset, slope)), stated_grid(volume.grid, fields), volume.content)


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


def checked_reader(path: Path, *, whole: bool, frames: bool = False) -> sitk.ImageFileReader:
    """A reader of a file that is large enough for its header. With `whole`, compressed voxels are verified too.

    With `frames`, it may have a fourth axis.
    """
    is_nrrd = _is_nrrd(path)
    fields, start = header_fields(path, is_nrrd=is_nrrd)
    _check_spacing(fields)
    data_file, name = path, fields.get("datafile" if is_nrrd else "elementdatafile", "LOCAL")
    if name.upper() != "LOCAL":
        data_file, start = _detached_file(path, name), 0
    reader = itk_images.header_reader(path, "NrrdImageIO" if is_nrrd else "MetaImageIO")
    count = _voxels_of_frames(reader) if frames else itk_images.voxel_count(reader)
    needed = count * itk_images.voxel_bytes(reader)
    encoding = fields.get("encoding", "raw").lower()
    deflated = encoding in ("gz", "gzip") or _is_true(fields.get("compresseddata", "False"))
    if not (deflated or encoding == "raw") or not _is_true(fields.get("binarydata", "True")):
        needed = count  # As text, a voxel may take as little as one character.
    if fields.get("headersize", "").isdecimal():
        start = int(fields["headersize"]) or start
    check_capacity(data_file, start, needed, deflated=deflated)
    if whole and deflated and fields.get("lineskip", "0") == "0":
        check_length(sum(map(len, stored_blocks(data_file, start, deflated=True))), needed)
    return reader


def nrrd_vector(values: np.ndarray) -> str:
    return f"({','.join(map(repr, values.tolist()))})"


def _voxels_of_frames(reader: sitk.ImageFileReader) -> int:
    each, count = math.prod(spatial_size(reader.GetSize()[:3])), math.prod(reader.GetSize()[3:])
    check_frame_count(count * reader.GetNumberOfComponents(), each)
    return count * each


def header_fields(path: Path, *, is_nrrd: bool) -> tuple[dict[str, str], int]:
    """The header's fields, named in lower case without spaces, and the position of the byte after it."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        if is_nrrd and not file.readline(16).startswith(b"NRRD"):
            raise UnusableImage(f"is not a NRRD file, despite its name. {FETCH_AGAIN}")
        while file.tell() < _MAX_HEADER_BYTES and "elementdatafile" not in fields:
            line = file.readline(_MAX_HEADER_BYTES)
            if not (line.strip() if is_nrrd else line):
                break
            name, _, value = os.fsdecode(line).partition(": " if is_nrrd else "=")
            fields[name.replace(" ", "").lower()] = value.strip()
        if not is_nrrd and "elementdatafile" not in fields:
            raise UnusableImage(f"is not a MetaImage file, or is cut off within its header. {FETCH_AGAIN}")
        return fields, file.tell()


def _check_spacing(fields: dict[str, str]) -> None:
    """ITK puts 1 mm or 0 mm for a spacing that it cannot parse. In NRRD, NaN is right for an axis outside space."""
    steps = re.findall(r"\(.*?\)", fields.get("spacedirections", ""))
    if not steps and "axismaxs" not in fields:
        spacings = fields.get("spacings", "").split()
        kinds = fields.get("kinds", "").lower().split()
        steps = [step for step, kind in zip(spacings, kinds, strict=False) if kind in ("domain", "space")][:3]
        steps = steps if kinds else spacings[:3]
    if any("nan" in step.lower() for step in steps):
        raise UnusableImage("has a voxel spacing of NaN. Put the true spacing in its header.")
    if re.search(r"[^-+.\deE\s]", spacing := fields.get("elementspacing", "")):
        shown = " × ".join(spacing[:60].split())
        raise UnusableImage(f"has a voxel spacing of {shown} mm. Put the true spacing in its header.")


def _detached_file(header: Path, name: str) -> Path:
    if (path := header.parent / name).is_file():
        return path
    if name.startswith("LIST") or "%" in name:
        raise UnusableImage("spreads its voxels over several files. Save it as one .nii.gz, .nrrd or .mha file.")
    raise UnusableImage(f"is a header whose data file, {path}, is missing. Keep the two together.")


def _is_true(flag: str) -> bool:
    return flag.startswith(("T", "t", "1"))
