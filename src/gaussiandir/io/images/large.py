"""Images of any size, opened without reading their voxels where the format allows."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import SimpleITK as sitk

from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Content, Grid
from gaussiandir.io.dicom.series import is_dicom_source, open_series
from gaussiandir.io.images.checks import explaining_failures
from gaussiandir.io.images.image_files import ImageSource, check_source, read_grid, read_image
from gaussiandir.io.images.stacks import VoxelSize, find_stack, is_stack, parse_voxel_size


def open_image(source: ImageSource, role: str, voxel_size: VoxelSize | None = None) -> BlockVolume:
    """A TIFF stack, a folder of TIFF slices or an OME-Zarr image, left on disk; or any other image, read whole.

    `voxel_size` replaces what a TIFF or OME-Zarr states, and is needed if it states none. Other formats keep theirs.
    """
    return open_with_content(source, role, voxel_size)[0]


def open_with_content(
    source: ImageSource, role: str, voxel_size: VoxelSize | None = None
) -> tuple[BlockVolume, Content]:
    """As `open_image`, with what the header says that the voxels are."""
    spacing = None if voxel_size is None else parse_voxel_size(voxel_size)
    with explaining_failures(source, role):
        if stack := find_stack(source, role):
            return stack.placed(spacing), stack.content
    volume = read_image(source, role)
    return BlockVolume.of(volume), volume.content


def open_grid(source: ImageSource, role: str, voxel_size: VoxelSize | None = None) -> Grid:
    """The grid that `open_image` would give, from headers alone."""
    return open_image(source, role, voxel_size).grid if is_stack(source) else read_grid(source, role)


def fingerprint(source: ImageSource) -> str:
    """Text that changes when the image does. Files are known by their names, sizes and times, and are not read."""
    check_source(source, "image")
    if isinstance(source, sitk.Image):
        header = source.GetSize(), source.GetSpacing(), source.GetOrigin(), source.GetDirection(), source.GetPixelID()
        digest = hashlib.sha256(repr(header).encode())
        digest.update(sitk.GetArrayViewFromImage(source).data)
        return digest.hexdigest()
    digest = hashlib.sha256(os.fsencode(os.path.realpath(source)))
    with explaining_failures(source, "image"):
        for file in sorted(_files_of(source)):
            status = file.stat()
            digest.update(os.fsencode(f"{file.name} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


def _files_of(source: str | os.PathLike[str]) -> Iterable[Path]:
    path = Path(source)
    if stack := find_stack(source, "image"):
        if not stack.files[0].is_dir():
            return stack.files
        level = stack.files[0]
        described = [file for name in (".zattrs", "zarr.json") if (file := level.parent / name).exists()]
        chunks = (Path(folder, name) for folder, _, names in os.walk(level) for name in names if name != ".DS_Store")
        return [*described, *chunks]
    if is_dicom_source(source):
        return open_series(source, "image").files
    if path.is_dir():
        return [file for file in path.iterdir() if file.is_file() and not file.name.startswith(".")]
    if path.suffix.lower() in (".nhdr", ".mhd"):  # Their voxels are in a file that the header names.
        header = os.fsdecode(path.read_bytes())
        return [path, *(file for file in path.parent.iterdir() if file.is_file() and file.name in header)]
    return [path]
