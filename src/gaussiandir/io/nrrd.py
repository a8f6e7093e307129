"""NRRD files. ITK reads them, once their header is known not to claim more than the file holds."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import itk_images
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage, check_components
from gaussiandir.io.voxel_stream import check_capacity, detached_file, inflated_blocks, write_gzip

_MAX_HEADER_BYTES = 2**24
_GZIP_ENCODINGS = ("gz", "gzip")
_ITK_LOCK = threading.Lock()  # ITK's NRRD library keeps its messages and locale in global state.


def read_grid(path: Path) -> Grid:
    return _open(path)[1]


def read_volume(path: Path, *, vectors: bool) -> Volume:
    reader, _ = _open(path)
    check_components(reader.GetNumberOfComponents(), vectors=vectors)
    fields, data_file, start = _read_header(path)
    if fields.get("encoding") in _GZIP_ENCODINGS and "lineskip" not in fields:
        # ITK stops at the last voxel, short of the checksum that would reveal damage.
        with data_file.open("rb") as file:
            file.seek(start)
            for _block in inflated_blocks(file):
                pass
    with _calling_itk():
        image = reader.Execute()
    return itk_images.checked_volume(image, vectors=vectors)


def write_volume(volume: Volume, path: Path) -> None:
    grid, values, dimension = volume.grid, volume.array, volume.grid.dimension
    axes = [("vector", count, "none") for count in values.shape[3:]]
    axes += [("domain", grid.shape[axis], _vector(grid.axes[:dimension, axis])) for axis in (2, 1, 0)[:dimension]]
    kinds, sizes, directions = (" ".join(map(str, column)) for column in zip(*axes, strict=True))
    lines = [
        "NRRD0004",
        f"type: { {'float32': 'float', 'float64': 'double'}.get(values.dtype.name, values.dtype.name) }",
        f"dimension: {len(axes)}",
        "space: left-posterior-superior" if dimension == 3 else "space dimension: 2",
        f"sizes: {sizes}",
        f"space directions: {directions}",
        f"kinds: {kinds}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {_vector(grid.origin[:dimension])}",
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        write_gzip(file, values)


def _open(path: Path) -> tuple[sitk.ImageFileReader, Grid]:
    fields, data_file, start = _read_header(path)
    # The format reads NaN as "unknown", for which ITK would put 1 mm.
    steps = re.findall(r"\(.*?\)", fields.get("spacedirections", "")) or fields.get("spacings", "").split()[-2:]
    if any("nan" in step.lower() for step in steps):
        raise UnusableImage("has a voxel spacing of NaN. Put the true spacing in its header.")
    reader = itk_images.file_reader(path, "NrrdImageIO")
    with _calling_itk():
        reader.ReadImageInformation()
    grid = itk_images.checked_grid_of(reader)
    needed = math.prod(grid.shape) * reader.GetNumberOfComponents()
    if fields.get("encoding") in ("raw", *_GZIP_ENCODINGS):
        needed *= sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    check_capacity(data_file, start, needed, deflated=fields.get("encoding") in _GZIP_ENCODINGS)
    return reader, grid


def _read_header(path: Path) -> tuple[dict[str, str], Path, int]:
    """The header's fields, their names without spaces, and the file and position at which the data begin."""
    fields = {}
    with path.open("rb") as file:
        if not file.readline(16).startswith(b"NRRD"):
            raise UnusableImage(f"is not a NRRD file, despite its name. {FETCH_AGAIN}")
        while file.tell() < _MAX_HEADER_BYTES and (line := file.readline(_MAX_HEADER_BYTES).rstrip(b"\r\n")):
            name, _, value = os.fsdecode(line).partition(": ")
            fields[name.replace(" ", "").lower()] = value.strip()
        if "datafile" in fields:
            return fields, detached_file(path, fields["datafile"]), 0
        return fields, path, file.tell()


@contextmanager
def _calling_itk() -> Iterator[None]:
    try:
        with _ITK_LOCK:
            yield
    except RuntimeError as error:
        raise UnusableImage(f"is cut off or damaged ({itk_images.reason(error)}). {FETCH_AGAIN}") from error


def _vector(values: np.ndarray) -> str:
    return f"({','.join(map(str, values.tolist()))})"
