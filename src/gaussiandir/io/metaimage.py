"""MetaImage files. ITK's reader reports their faults on stderr and not in its exception, so they are handled here."""

import math
import os
from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage, check_components, checked_grid
from gaussiandir.io.voxel_stream import VoxelStream, detached_file, zlib_blocks

_TYPES = {
    "MET_UCHAR": "u1",
    "MET_CHAR": "i1",
    "MET_USHORT": "u2",
    "MET_SHORT": "i2",
    "MET_UINT": "u4",
    "MET_INT": "i4",
    "MET_ULONG": "u4",
    "MET_LONG": "i4",
    "MET_ULONG_LONG": "u8",
    "MET_LONG_LONG": "i8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_MAX_HEADER_BYTES = 2**22


def read_grid(path: Path) -> Grid:
    return _open(path).grid


def read_volume(path: Path, *, vectors: bool) -> Volume:
    stream = _open(path)
    check_components(stream.components, vectors=vectors)
    return Volume(stream.shaped(stream.read()), stream.grid)


def write_volume(volume: Volume, path: Path) -> None:
    grid, values, dimension = volume.grid, volume.array, volume.grid.dimension
    blocks = zlib_blocks(values)
    fields = {
        "ObjectType": "Image",
        "NDims": dimension,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, blocks)),
        "TransformMatrix": (grid.axes / grid.spacing).T[::-1][:dimension, :dimension],
        "Offset": grid.origin[:dimension],
        "ElementSpacing": grid.spacing[::-1][:dimension],
        "DimSize": grid.shape[::-1][:dimension],
        "ElementNumberOfChannels": math.prod(values.shape[3:]),
        "ElementType": next(name for name, code in _TYPES.items() if code == values.dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    header = "".join(f"{name} = {' '.join(map(str, np.ravel(value)))}\n" for name, value in fields.items())
    with path.open("wb") as file:
        file.writelines([header.encode(), *blocks])


def _open(path: Path) -> VoxelStream:
    fields, start = _read_header(path)
    if not _flag(fields, "BinaryData", default=True):
        raise UnusableImage("keeps its voxels as text. Save it as binary MetaImage, NIfTI or NRRD.")
    if fields["ElementDataFile"].upper() != "LOCAL":
        path, start = detached_file(path, fields["ElementDataFile"]), 0
    try:
        grid = _grid(fields)
        big_endian = _flag(fields, "BinaryDataByteOrderMSB", default=_flag(fields, "ElementByteOrderMSB"))
        dtype = np.dtype((">" if big_endian else "<") + _TYPES[fields["ElementType"].removesuffix("_ARRAY")])
        components = max(int(fields.get("ElementNumberOfChannels", 1)), 1)
        header_size = int(fields.get("HeaderSize", 0))
    except (KeyError, ValueError) as error:
        raise UnusableImage(f"has a damaged MetaImage header ({error}). {FETCH_AGAIN}") from error
    deflated = _flag(fields, "CompressedData")
    if header_size == -1 and not deflated:  # The voxels are the file's last bytes.
        start = max(path.stat().st_size - math.prod(grid.shape) * components * dtype.itemsize, start)
    return VoxelStream(path, grid, dtype, components, deflated, header_size if header_size > 0 else start)


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, and the position of the byte after it."""
    fields = {}
    with path.open("rb") as file:
        while file.tell() < _MAX_HEADER_BYTES and (line := file.readline(_MAX_HEADER_BYTES)):
            name, _, value = os.fsdecode(line).partition("=")
            fields[name.strip()] = value.strip()
            if "ElementDataFile" in fields:
                return fields, file.tell()
    raise UnusableImage(f"is not a MetaImage file, or is cut off within its header. {FETCH_AGAIN}")


def _grid(fields: dict[str, str]) -> Grid:
    rank = int(fields["NDims"])
    size = [int(word) for word in fields["DimSize"].split()]
    if len(size) != rank or rank > 10:
        raise ValueError("DimSize does not fit NDims")
    spacing = _numbers(fields, ("ElementSpacing", "ElementSize"), np.ones(rank))
    direction = _numbers(fields, ("TransformMatrix", "Rotation", "Orientation"), np.eye(rank)).T
    return checked_grid(size, spacing, direction, _numbers(fields, ("Origin", "Offset", "Position"), np.zeros(rank)))


def _numbers(fields: dict[str, str], synonyms: tuple[str, ...], default: np.ndarray) -> np.ndarray:
    for name in synonyms:
        if name in fields:
            if len(words := fields[name].split()) != default.size:
                raise ValueError(f"{name} needs {default.size} numbers")
            return np.array(words, float).reshape(default.shape)
    return default


def _flag(fields: dict[str, str], name: str, default: bool = False) -> bool:
    return fields[name].startswith(("T", "t", "1")) if name in fields else default
