"""Opening the network's volumes, refusing those that it cannot use, and scaling their intensities to 0..1."""

import hashlib
import math
import os

import numpy as np

from gaussiandir.cluster.budget import in_units
from gaussiandir.cluster.watched_input import WatchedVoxels
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import ImageSource, VoxelSize, open_image, read_grid
from gaussiandir.io.images.stacks import is_stack

Range = tuple[float, float]
_LEAST_VOXELS_ACROSS = 16
_READING_BYTES_PER_VOXEL = 8  # float32, in ITK's memory and in ours


def intensity_range(voxels: np.ndarray) -> Range:
    """What counts as black and as white. A few very bright voxels do not decide it."""
    values = voxels.ravel()[:: voxels.size // 2_000_000 | 1]
    values = values[np.isfinite(values)]
    black, bright, brightest = np.percentile(values, [0.1, 99, 99.9]).tolist() if values.size else (0, 0, 0)
    white = min(brightest, black + 4 * (bright - black)) if bright > black else float(values.max(initial=black))
    return black, white


def scaled(voxels: np.ndarray, limits: Range) -> np.ndarray:
    """As float32. What is not a number is black."""
    values = np.subtract(voxels, limits[0], dtype=np.float32)
    values *= 1 / (limits[1] - limits[0])
    return np.fmin(np.fmax(values, 0, out=values), 1, out=values)


def open_volume(source: ImageSource, role: str, voxel_size: VoxelSize | None, spare_bytes: int) -> BlockVolume:
    """Formats that can only be read whole are refused, unread, if they would not fit."""
    if (
        not is_stack(source)
        and (needed := _READING_BYTES_PER_VOXEL * math.prod(read_grid(source, role).shape)) > spare_bytes
    ):
        raise InputError(
            f"The {role} has to be read whole, which takes up to {in_units(needed)}: more than the memory allows. "
            "Raise `memory`, or save it as OME-Zarr or TIFF, which are read in parts."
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
