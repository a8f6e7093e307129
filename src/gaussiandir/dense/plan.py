"""How a registration is fitted into the memory, the cores and the disk."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaussiandir.cluster.budget import in_units
from gaussiandir.cluster.pyramid import is_chunked
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume

# Measured on Linux: a process with its libraries loaded, and the peak of a long job for each voxel of a haloed tile.
PROCESS_BYTES = 700 << 20
_TILE_BYTES_PER_VOXEL = 120
_RESULT_BYTES_PER_VOXEL = 40
_LEAST_TASK_BYTES, _GOOD_TASK_BYTES, _MOST_TASK_BYTES = 500 << 20, 900 << 20, 3 << 30
_WORTH_A_CLUSTER_VOXELS = 20_000_000
# The U-Net halves four times, so only tiles that start on a multiple of this see the same lattices.
_TILE_UNIT = 16
_PATCH = 64


@dataclass(frozen=True)
class TilePlan:
    """`tile` is what one task covers. With a `patch` side, that is done as patches which overlap by half."""

    workers: int
    task_bytes: int
    tile: tuple[int, ...]
    halo: int
    patch: int | None
    is_large: bool

    def bytes_for(self, tile: Sequence[int], shape: tuple[int, ...]) -> int:
        return _haloed(tile, self.halo, shape) * _TILE_BYTES_PER_VOXEL


def _haloed(tile: Sequence[int], halo: int, shape: tuple[int, ...]) -> int:
    return math.prod(min(side + 2 * halo, size) for side, size in zip(tile, shape, strict=True))


def _cheapest_tile(shape: tuple[int, ...], halo: int, unit: int, most_voxels: int, workers: int) -> tuple[int, ...]:
    """The tile that fits, and with which the workers go through the fewest voxels, halos included."""

    def cost(sides: tuple[int, ...]) -> tuple[float, float]:
        counts = -(-np.array(shape) // sides)
        waves = math.ceil(counts.prod() / workers) * workers / counts.prod()
        return max(_haloed(sides, halo, shape), most_voxels), waves * float(np.prod(shape + 2 * halo * (counts - 1)))

    options = [{unit * math.ceil(size / count / unit) for count in range(1, size // 32 + 2)} for size in shape]
    return min(itertools.product(*(sorted(side for side in sides if side <= 1024) for sides in options)), key=cost)


def planned(
    shape: tuple[int, ...], halo: int, settings: DenseSettings, memory: int, cores: int, remote: bool
) -> TilePlan:
    voxels, spare = math.prod(shape), memory - PROCESS_BYTES
    workers = 2 if remote else settings.workers
    if workers is None:
        workers = min(cores, spare // (PROCESS_BYTES + _GOOD_TASK_BYTES)) if voxels > _WORTH_A_CLUSTER_VOXELS else 0
    task_bytes = min(
        spare // workers - PROCESS_BYTES if workers and not remote else spare // max(workers, 1), _MOST_TASK_BYTES
    )
    if task_bytes < _LEAST_TASK_BYTES:
        least = PROCESS_BYTES + max(workers, 1) * _LEAST_TASK_BYTES + (not remote) * workers * PROCESS_BYTES
        remedy = "Raise `memory`, or use fewer workers." if workers and not remote else "Raise `memory`."
        raise InputError(f"A memory of {in_units(memory)} is too little: this needs {in_units(least)}. {remedy}")
    most_voxels, patch, unit = task_bytes // _TILE_BYTES_PER_VOXEL, None, _TILE_UNIT
    side = settings.tile and settings.tile // unit * unit
    if settings.tiling == "overlap":
        patch, side = side or _PATCH, None
        halo = unit = patch // 2
    tile = (side,) * 3 if side else _cheapest_tile(shape, halo, unit, most_voxels, max(workers, 1))
    if (needed := _haloed(tile, halo, shape)) > most_voxels:
        raise InputError(
            f"One tile needs {in_units(needed * _TILE_BYTES_PER_VOXEL)}, and {in_units(task_bytes)} is left for it. "
            "Raise `memory`, or use a smaller tile."
        )
    fits = voxels * _RESULT_BYTES_PER_VOXEL <= spare
    if settings.storage == "files" and not fits:
        raise InputError(
            f"The result needs about {in_units(PROCESS_BYTES + voxels * _RESULT_BYTES_PER_VOXEL)} of memory as "
            "ordinary files. Raise `memory`, or store it as ome-zarr."
        )
    return TilePlan(workers, task_bytes, tile, halo, patch, settings.storage == "ome-zarr" or not fits)


def disk_bytes(fixed: BlockVolume, moving: BlockVolume, plan: TilePlan) -> int:
    """The most that a job holds at once, if nothing compresses."""
    pyramid, voxels = 4 / 3, math.prod(fixed.grid.shape)
    copies = sum(
        math.prod(volume.grid.shape) * volume.voxels.dtype.itemsize * (pyramid - is_chunked(volume))
        for volume in (fixed, moving)
    )
    residuals, field, warped = 1.5 * voxels, 3 * voxels, voxels * moving.voxels.dtype.itemsize
    saved = 0 if plan.is_large else 2 * field + warped  # ITK's field is float64
    return round(copies + pyramid * (residuals + field + warped) + saved) + (20 << 20)
