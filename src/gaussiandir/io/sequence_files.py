"""The frames of a 4D image: NIfTI, NRRD, MetaImage, a Slicer .seq.nrrd, or a SimpleITK image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import itk_images, nifti, text_headers
from gaussiandir.io.image_checks import UnusableImage, checked_grid
from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.images import ImageSource, check_source, has_image_suffix, is_nifti_name, read_image

_ROLE = "sequence"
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
            if not is_nifti_name(path):
                return _text_header_frames(path)
            if volumes := nifti.read_frames(path):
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
    volumes = [text_headers.as_stated(frame, fields) for frame in _split(image, "" if axis is None else kinds[axis])]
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
