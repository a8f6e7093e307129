"""Opening the network's volumes, and refusing those that it cannot use."""

import hashlib
import math
import os

import numpy as np

from gaussiandir.dense.intensities import Range, intensity_range
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images import ImageSource, read_grid
from gaussiandir.io.large_images import VoxelSize, open_image
from gaussiandir.io.stack_formats import is_stack
from gaussiandir.workflows.large.budget import in_units
from gaussiandir.workflows.large.watched_input import WatchedVoxels

_LEAST_VOXELS_ACROSS = 16
_READING_BYTES_PER_VOXEL = 8  # float32, in ITK's memory and in ours


def open_volume(source: ImageSource, role: str, voxel_size: VoxelSize | None, spare_bytes: int) -> BlockVolume:
    """Formats that can only be read whole are refused, unread, if they would not fit."""
    if (
        not is_stack(source)
        and (needed := _READING_BYTES_PER_VOXEL * math.prod(read_grid(source, role).shape)) > spare_bytes
    ):
        raise InputError(
            f"The {role} has to be read whole, which takes up to {in_units(needed)}: more than the memory allows. "
            "Raise --memory, or save it as OME-Zarr or TIFF, which are read in parts."
        )
    volume = open_image(source, role, voxel_size)
    if min(volume.grid.shape) < _LEAST_VOXELS_ACROSS:
        size = "×".join(map(str, volume.grid.shape[::-1]))
        raise InputError(
            f"The {role} has {size} voxels, and the network needs at least {_LEAST_VOXELS_ACROSS} along each axis. "
            "Use `gaussiandir register` for slices and thin stacks."
        )
    if isinstance(volume.voxels, np.ndarray):
        return volume
    assert isinstance(source, str | os.PathLike)
    return BlockVolume(WatchedVoxels(volume.voxels, source, role), volume.grid)


def identity_of(volume: BlockVolume) -> str:
    """Text that changes when the voxels of an opened volume do."""
    if isinstance(volume.voxels, WatchedVoxels):
        return volume.voxels.identity()
    return f"{volume.voxels.dtype} {hashlib.sha256(np.ascontiguousarray(volume.read().array).data).hexdigest()}"


def open_pair(
    fixed: ImageSource, moving: ImageSource, voxel_size: VoxelSize | None, spare_bytes: int
) -> list[BlockVolume]:
    first = open_volume(fixed, "fixed image", voxel_size, spare_bytes)
    held = first.voxels.nbytes if isinstance(first.voxels, np.ndarray) else 0
    return [first, open_volume(moving, "moving image", voxel_size, spare_bytes - held)]


def checked_range(volume: Volume, role: str) -> Range:
    black, white = intensity_range(volume.array)
    if not white > black:
        raise InputError(f"The {role} is blank. Check that it is the right file, and was exported whole.")
    return black, white
