"""Writing NIfTI, NRRD and MetaImage, straight from memory.

ITK's writers report no full disk, mishandle upper-case suffixes, and call every list of values a vector.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images import nifti_forms
from gaussiandir.io.images.checks import BLOCK_BYTES, widened
from gaussiandir.io.images.stated_values import (
    CONTENT_KEY,
    DISPLACEMENT,
    DISPLACEMENT_INTENT,
    LABEL_INTENT,
    VECTOR_INTENT,
)
from gaussiandir.io.images.text_headers import nrrd_vector

_NRRD_TYPES = {"float32": "float", "float64": "double"}
_META_INTEGERS = {1: "CHAR", 2: "SHORT", 4: "INT", 8: "LONG_LONG"}
_FASTEST_COMPRESSION = 1


def write_volume(volume: Volume, path: Path, suffix: str) -> None:
    stored = widened(volume.array.dtype).newbyteorder("<")
    volume = Volume(volume.array.astype(stored, copy=False), volume.grid, volume.content)
    with path.open("wb") as file:
        if suffix == ".nrrd":
            _write_nrrd(volume, file)
        elif suffix == ".mha":
            _write_metaimage(volume, file)
        elif suffix == ".nii":
            file.writelines(_nifti_blocks(volume))
        else:  # Each block becomes a gzip member, as in bgzip, so that all cores compress.
            with ThreadPoolExecutor(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()) as pool:
                compress = partial(gzip.compress, compresslevel=_FASTEST_COMPRESSION, mtime=0)
                file.writelines(pool.map(compress, _nifti_blocks(volume)))


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _blocks(array: np.ndarray) -> Iterator[memoryview]:
    stored = _bytes_of(array)
    return (stored[start : start + BLOCK_BYTES] for start in range(0, len(stored), BLOCK_BYTES))


def _nifti_blocks(volume: Volume) -> Iterator[bytes | memoryview]:
    import nibabel  # Slicer's own process lacks it, and writes no NIfTI.

    array, grid, content = volume.array, volume.grid, volume.content
    header, count = nibabel.Nifti1Header(endianness="<"), array.shape[3] if array.ndim == 4 else 1
    is_colour = array.dtype == np.uint8 and content.components.lower() == {3: "rgb-color", 4: "rgba-color"}.get(count)
    header.set_data_dtype("RGBA"[:count] if is_colour else array.dtype)
    if count == 1 or is_colour:
        header.set_data_shape(grid.shape[::-1][: grid.dimension])
        header["intent_code"] = LABEL_INTENT if content.kind == "labels" and not is_colour else 0
    else:
        header.set_data_shape((*grid.shape[::-1], 1, count))
        is_ras = content.kind == "vectors" and content.components == DISPLACEMENT
        header["intent_code"] = DISPLACEMENT_INTENT if is_ras else VECTOR_INTENT
        header["intent_name"] = content.kind if content.kind in ("image", "labels") else ""
        array = np.moveaxis(array, -1, 0)
        if is_ras and count == 3:
            array = array * np.array([-1, -1, 1], array.dtype).reshape(3, 1, 1, 1)
    forms = grid.nifti_forms or {}
    unit = forms.get("unit", "mm")
    codes = [forms.get(f"{name}_code", nifti_forms.SCANNER) for name in nifti_forms.FORMS]
    # Without a code, a header gives only voxel sizes.
    if grid.origin.any() or not np.allclose(grid.axes, np.eye(3)[::-1] * grid.spacing):
        codes = [code or nifti_forms.SCANNER for code in codes]
    qform, sform = (nifti_forms.affine_of(nifti_forms.placed_by(name, grid), unit) for name in nifti_forms.FORMS)
    header.set_qform(qform)
    header.set_sform(sform)
    header["qform_code"], header["sform_code"] = codes
    header.set_xyzt_units(unit)
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    yield header.binaryblock.ljust(header.single_vox_offset, b"\0")
    yield from _blocks(array)


def _write_nrrd(volume: Volume, file: BinaryIO) -> None:
    array, grid, content, size = volume.array, volume.grid, volume.content, volume.grid.dimension
    counts = [count for count in array.shape[3:] if count > 1]
    word = "vector" if content.components == DISPLACEMENT else content.components
    directions = [nrrd_vector(axis[:size]) for axis in grid.axes.T[::-1][:size]]
    lines = [
        "NRRD0005" if content.kind == "vectors" else "NRRD0004",
        f"type: {_NRRD_TYPES.get(array.dtype.name, array.dtype.name)}",
        f"dimension: {size + len(counts)}",
        "space: left-posterior-superior" if size == 3 else "space dimension: 2",
        f"sizes: {_listed([*counts, *grid.shape[::-1][:size]])}",
        f"space directions: {_listed(['none'] * len(counts) + directions)}",
        f"kinds: {_listed([word] * len(counts) + ['domain'] * size)}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {nrrd_vector(grid.origin[:size])}",
    ]
    if content.kind == "vectors":
        lines.append(f"measurement frame: {_listed(map(nrrd_vector, np.eye(size)))}")
    elif content.kind == "labels" or (content.kind and counts):
        lines.append(f"{CONTENT_KEY}:={content.kind}")
    extent = _listed(f"0 {count - 1}" for count in grid.shape[::-1])
    for line in content.segments:
        segment, is_id, _ = line.partition("_ID:=")
        lines += [line, f"{segment}_Extent:={extent}"] if is_id else [line]
    file.write("\n".join([*lines, "\n"]).encode(errors="surrogateescape"))
    with gzip.GzipFile("", "wb", _FASTEST_COMPRESSION, file, mtime=0) as packed:
        packed.writelines(_blocks(array))


def _write_metaimage(volume: Volume, file: BinaryIO) -> None:
    array, grid, kind, size = volume.array, volume.grid, volume.content.kind, volume.grid.dimension
    integer = "U" * (array.dtype.kind == "u") + _META_INTEGERS[array.itemsize]
    packed = zlib.compress(_bytes_of(array), _FASTEST_COMPRESSION)
    fields = {
        "ObjectType": "Image",
        "NDims": size,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(packed),
        "TransformMatrix": _listed((grid.axes / grid.spacing).T[::-1][:size, :size].ravel().tolist()),
        "Offset": _listed(grid.origin[:size].tolist()),
        "ElementSpacing": _listed(grid.spacing[::-1][:size].tolist()),
        **({CONTENT_KEY: kind} if kind in ("labels", "vectors") else {}),
        "DimSize": _listed(grid.shape[::-1][:size]),
        **({"ElementNumberOfChannels": array.shape[3]} if array.ndim == 4 else {}),
        "ElementType": "MET_" + _NRRD_TYPES.get(array.dtype.name, integer).upper(),
        "ElementDataFile": "LOCAL",
    }
    file.write("".join(f"{name} = {value}\n" for name, value in fields.items()).encode())
    file.write(packed)


def _listed(values: Iterable[object]) -> str:
    return " ".join(map(str, values))
