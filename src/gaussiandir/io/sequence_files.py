"""The frames of a 4D image: NIfTI, NRRD, MetaImage, a Slicer .seq.nrrd, or a SimpleITK image."""

import math
import struct
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import itk_images, nifti, text_headers
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage, check_frame_count, checked_grid, spatial_size
from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.images import ImageSource, check_source, has_image_suffix, read_image
from gaussiandir.io.stored_voxels import GZIP_MAGIC, check_capacity, check_length, stored_blocks

_ROLE = "sequence"
_DIM, _BITPIX, _VOX_OFFSET = 40, 72, 108  # Offsets in a NIfTI header.
_MOST_CHANNELS = 4  # of a colour or a vector


@dataclass(frozen=True)
class Index:
    """How a Slicer sequence counts its frames. Slicer plays two sequences together only if they agree in this."""

    name: str = "frame"
    unit: str = ""
    kind: str = "numeric"
    values: tuple[str, ...] = ()  # empty to count from 0


@dataclass(frozen=True, eq=False)
class Frames:
    volumes: list[Volume]
    index: Index = field(default_factory=Index)


def read_frames(source: ImageSource) -> Frames:
    """An image without a time axis gives one frame."""
    check_source(source, _ROLE)
    with explaining_failures(source, _ROLE):
        if isinstance(source, sitk.Image):
            return Frames(_split(source, ""))
        path = Path(source)
        if has_image_suffix(path) and path.is_file() and path.stat().st_size:
            if not path.name.lower().endswith((".nii", ".nii.gz")):
                return _text_header_frames(path)
            if volumes := _nifti_frames(path):
                return Frames(volumes)
    return Frames([read_image(source, _ROLE)])


def slices_as_frames(volume: Volume) -> list[Volume]:
    """The 2D frames of an image whose third axis is time."""
    axes, origin = np.eye(3)[:, ::-1].copy(), np.append(volume.grid.origin[:2], 0)
    if np.abs(volume.grid.axes[2, 1:]).max() < 1e-6 * volume.grid.spacing.min():
        axes[:2, 1:] = volume.grid.axes[:2, 1:]
        grid = Grid((1, *volume.grid.shape[1:]), axes, origin, dimension=2)
    else:  # the plane is not an axial one, so it keeps its place in space
        normal = np.cross(volume.grid.axes[:, 2], volume.grid.axes[:, 1])
        axes = np.column_stack([normal / np.linalg.norm(normal), volume.grid.axes[:, 1:]])
        grid = Grid((1, *volume.grid.shape[1:]), axes, volume.grid.origin)
    return [Volume(plane[None], grid) for plane in volume.array]


def _text_header_frames(path: Path) -> Frames:
    reader = text_headers.checked_reader(path, whole=True, frames=True)
    fields = text_headers.header_fields(path, is_nrrd=reader.GetImageIO() == "NrrdImageIO")[0]
    kinds = fields.get("kinds", "").lower().split()
    if "time" in kinds[:-1]:
        raise UnusableImage("has time before an axis of space. Save it with time as the last axis.")
    with itk_images.calling_itk("is cut off or damaged"):
        image = reader.Execute()
    axis = next((number for number, kind in enumerate(kinds) if kind not in ("domain", "space")), None)
    volumes = _split(image, "" if axis is None else kinds[axis])
    if kinds[2:] == ["time"]:
        volumes = slices_as_frames(volumes[0])
    stored = {key: reader.GetMetaData(key).encode(errors="replace").decode() for key in reader.GetMetaDataKeys()}
    return Frames(volumes, Index() if axis is None else _index(fields, stored, axis, len(volumes)))


def _index(fields: Mapping[str, str], stored: Mapping[str, str], axis: int, count: int) -> Index:
    values = tuple(map(unquote, stored.get(f"axis {axis} index values", "").split()))
    if not len(values) == len(set(values)) == count:
        return Index()
    name, unit = ("".join(fields.get(key, "").split('"')[1::2][axis : axis + 1]) for key in ("labels", "units"))
    return Index(
        name or "frame", unit, "text" if stored.get(f"axis {axis} index type") == "text" else "numeric", values
    )


def _split(image: sitk.Image, kind: str) -> list[Volume]:
    """`kind` is what a NRRD header calls the axis that is not space."""
    size, channels = image.GetSize(), image.GetNumberOfComponentsPerPixel()
    if len(size) <= 3 and channels == 1:
        return [itk_images.checked_volume(image, vectors=False)]
    if len(size) > 4 or (channels > 1 and (len(size) > 3 or (kind != "list" and channels <= _MOST_CHANNELS))):
        raise UnusableImage("holds colours or vectors, and not frames. Give a 4D image with one value in each voxel.")
    array = sitk.GetArrayFromImage(image)
    if array.dtype.kind == "c":
        raise UnusableImage("has complex voxels. Save their magnitude and give that.")
    direction = np.reshape(image.GetDirection(), (len(size), len(size)))
    grid = checked_grid(size[:3], image.GetSpacing(), direction, image.GetOrigin())
    frames = np.moveaxis(array, -1, 0) if channels > 1 else array
    return [Volume(np.ascontiguousarray(frame).reshape(grid.shape), grid) for frame in frames]


def _nifti_frames(path: Path) -> list[Volume]:
    """Each frame becomes a file of its own, so that it passes the checks of any other. Empty if it is not 4D."""
    with path.open("rb") as file:
        deflated = file.read(2) == GZIP_MAGIC
    with TemporaryDirectory() as folder, closing(stored_blocks(path, deflated=deflated)) as blocks:
        pending = bytearray()

        def take(count: int) -> bytearray:
            while len(pending) < count and (block := next(blocks, None)) is not None:
                pending.extend(block)
            taken, pending[:count] = pending[:count], b""
            return taken

        header = take(nifti.HEADER_BYTES)
        order = nifti.BYTE_ORDERS.get(bytes(header[:4]))
        if not order or len(header) < nifti.HEADER_BYTES:
            return []
        rank, *counts = struct.unpack_from(f"{order}8h", header, _DIM)
        if rank < 4 or counts[3] < 2 or math.prod(counts[4:rank]) > 1:
            return []
        check_frame_count(counts[3], voxels := math.prod(spatial_size(counts[:3])))
        size = voxels * struct.unpack_from(f"{order}h", header, _BITPIX)[0] // 8
        start = struct.unpack_from(f"{order}f", header, _VOX_OFFSET)[0]
        if size < 1 or not nifti.HEADER_BYTES <= start < 2**28:
            raise UnusableImage(f"has a damaged header. {FETCH_AGAIN}")
        needed = int(start) + counts[3] * size
        check_capacity(path, 0, needed, deflated=deflated)
        held = len(header) + len(take(int(start) - len(header)))
        struct.pack_into(f"{order}5h", header, _DIM, 3, *counts[:3], 1)
        struct.pack_into(f"{order}f", header, _VOX_OFFSET, nifti.HEADER_BYTES)
        volumes, copy = [], Path(folder, "frame.nii")
        for _ in range(counts[3]):
            held += len(frame := take(size))
            if len(frame) < size:
                check_length(held, needed)
            copy.write_bytes(header + frame)
            volumes.append(nifti.read_volume(copy, vectors=False))
        for _block in blocks:  # to the end, where the checksum is
            pass
        return volumes
