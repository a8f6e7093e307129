"""Guards around ITK's NIfTI reader.

ITK is given a plain temporary copy. Given the file itself, it would accept a cut-off one, refuse a suffix in mixed
case, and take the voxels of `scan.nii.gz` from a `scan.nii` beside it.
"""

import itertools
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import itk_images
from gaussiandir.io.image_checks import (
    FETCH_AGAIN,
    UnusableImage,
    check_spacing,
    checked_grid,
    spatial_size,
    unit_columns,
)
from gaussiandir.io.stored_voxels import GZIP_MAGIC, check_capacity, check_length, stored_blocks

HEADER_BYTES = 352
_DIM, _PIXDIM, _FORM_CODES, _SFORM, _MAGIC, _EXTENSION_FLAG = 40, 80, 252, 280, 344, 348  # Offsets in the header.
BYTE_ORDERS = {struct.pack(f"{order}i", 348): order for order in "<>"}  # A header begins with its own length.
_SCANNER_FRAME = 1
_ORTHOGONAL_WITHIN = 5e-5  # Safely inside what ITK accepts.
_MAX_DRIFT_VOXELS = 2
_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])


def read_grid(path: Path) -> Grid:
    with _reader_of_copy(path, whole=False) as reader:
        return itk_images.checked_grid_of(reader)


def read_volume(path: Path, *, vectors: bool) -> Volume:
    with _reader_of_copy(path, whole=True) as reader:
        return itk_images.read_volume(reader, vectors=vectors)


def without_shear(grid: Grid) -> Grid:
    """The nearest grid with orthogonal axes, the only kind that ITK takes from NIfTI."""
    left, _, right = np.linalg.svd(unit_columns(grid.axes))
    return replace(grid, axes=left @ right * grid.spacing)


def drift(grid: Grid, other: Grid) -> float:
    """At most how many millimetres apart the two grids put a voxel."""
    return float(np.linalg.norm(grid.corners - other.corners, axis=1).max())


@contextmanager
def _reader_of_copy(path: Path, *, whole: bool) -> Iterator[sitk.ImageFileReader]:
    with path.open("rb") as file:
        deflated = file.read(2) == GZIP_MAGIC
    with TemporaryDirectory() as folder, closing(stored_blocks(path, deflated=deflated)) as blocks:
        start, copy = b"", Path(folder, "image.nii")
        while len(start) < HEADER_BYTES and (block := next(blocks, None)) is not None:
            start += block
        sheared = _prepare_header(header := bytearray(start[:HEADER_BYTES]))
        copy.write_bytes(header)
        reader = itk_images.header_reader(copy, "NiftiImageIO")
        if sheared:
            _check_drift(sheared.moved(_RAS_TO_LPS), itk_images.checked_grid_of(reader))
        # ITK reports the type after rescaling, and the stored one only in its copy of the header.
        values = itk_images.voxel_count(reader) * max(int(reader.GetMetaData("dim[5]")), 1)
        needed = int(float(reader.GetMetaData("vox_offset"))) + values * int(reader.GetMetaData("bitpix")) // 8
        check_capacity(path, 0, needed, deflated=deflated)
        if whole:
            with copy.open("ab") as file:
                for block in itertools.chain([start[HEADER_BYTES:]], blocks):
                    file.write(block[: max(needed - file.tell(), 0)])
                check_length(file.tell(), needed)
        yield reader


def _prepare_header(header: bytearray) -> Grid | None:
    """Refuse faults that ITK would paper over. If a sheared sform places the voxels, return its grid, in RAS."""
    order = BYTE_ORDERS.get(bytes(header[:4]))
    if header[4:7] == b"n+2":
        raise UnusableImage("is in NIfTI-2 format. Save it as NIfTI-1, NRRD or MetaImage.")
    if order and len(header) < HEADER_BYTES:
        raise UnusableImage(f"is cut off within its header. {FETCH_AGAIN}")
    if not order or not header.startswith(b"n+1", _MAGIC):
        raise UnusableImage(f"is not a NIfTI file, despite its name. {FETCH_AGAIN}")
    header[_EXTENSION_FLAG] = 0  # ITK first sees the header alone, and uses no extension.
    rank, *counts = struct.unpack_from(f"{order}4h", header, _DIM)
    size = (*spatial_size(counts[:rank]), 1)[:3]
    check_spacing(np.array(struct.unpack_from(f"{order}3f", header, _PIXDIM))[: 3 if size[2] > 1 else 2])
    qform_code, sform_code, *qform = struct.unpack_from(f"{order}2h6f", header, _FORM_CODES)
    if qform_code > 0 and not np.isfinite(qform).all():
        raise UnusableImage("has an origin or rotation that is not finite. Correct it in the header.")
    if size[2] == 1 or not (sform_code == _SCANNER_FRAME or qform_code <= 0 < sform_code):
        return None
    sform = np.frombuffer(header, f"{order}f4", 12, _SFORM).reshape(3, 4)
    with np.errstate(invalid="ignore"):  # NaN and infinity are refused by name in checked_grid.
        direction = unit_columns(axes := sform[:, :3].astype(float))
        grid = checked_grid(size, np.linalg.norm(axes, axis=0), direction, sform[:, 3])
    if np.abs(direction @ direction.T - np.eye(3)).max() < _ORTHOGONAL_WITHIN:
        return None
    if qform_code <= 0:
        # ITK would refuse the file. Its ITK_NIFTI_SFORM_PERMISSIVE switch gives oblique images a wrong direction.
        sform[:, :3] = without_shear(grid).axes[:, ::-1]
    return grid


def _check_drift(sheared: Grid, placed: Grid) -> None:
    if (distance := drift(sheared, placed)) > _MAX_DRIFT_VOXELS * sheared.spacing.min():
        raise UnusableImage(
            f"has sheared axes, which ITK cannot take from NIfTI: voxels would be up to {distance:.3g} mm off. "
            "Resample it onto orthogonal axes, or give it as NRRD, MetaImage or its DICOM folder."
        )
