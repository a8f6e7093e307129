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

# Measured on Linux: the main process with its libraries loaded.
PROCESS_BYTES = 700 << 20
_RESULT_BYTES_PER_VOXEL = 40
_LEAST_TASK_BYTES, _GOOD_TASK_BYTES, _MOST_TASK_BYTES = 500 << 20, 900 << 20, 3 << 30
_WORTH_A_CLUSTER_VOXELS = 20_000_000
# The U-Net halves four times, so only tiles that start on a multiple of this see the same lattices.
_TILE_UNIT = 16
_PATCH = 64
_MOST_OVERLAP = 2


@dataclass(frozen=True)
class TileNeeds:
    """A refiner's: the memory of an idle worker, and a long job's peak for each voxel of a tile with its halo."""

    halo: int
    process_bytes: int
    bytes_per_voxel: int
    most_voxels: int | None = None  # With it, the tiles do not depend on the memory or the workers.
    # It leaves next to no seam, and serves where the whole halo would be most of the work.
    least_halo: int | None = None


@dataclass(frozen=True)
class TilePlan:
    """`tile` is what one task covers. With a `patch` side, that is done as patches which overlap by half."""

    workers: int
    task_bytes: int
    tile: tuple[int, ...]
    halo: int
    patch: int | None
    is_large: bool
    bytes_per_voxel: int

    def bytes_for(self, tile: Sequence[int], shape: tuple[int, ...]) -> int:
        return _haloed(tile, self.halo, shape) * self.bytes_per_voxel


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
    shape: tuple[int, ...], needs: TileNeeds, settings: DenseSettings, memory: int, cores: int, remote: bool
) -> TilePlan:
    voxels, spare, halo, idle = math.prod(shape), memory - PROCESS_BYTES, needs.halo, needs.process_bytes
    good = _LEAST_TASK_BYTES if needs.most_voxels else _GOOD_TASK_BYTES
    workers = 2 if remote else settings.workers
    if workers is None:
        workers = min(cores, spare // (idle + good)) if voxels > _WORTH_A_CLUSTER_VOXELS else 0
    task_bytes = min(
        spare // workers - idle if workers and not remote else spare // max(workers, 1),
        good if needs.most_voxels and not settings.tile else _MOST_TASK_BYTES,
    )
    if task_bytes < _LEAST_TASK_BYTES:
        least = PROCESS_BYTES + max(workers, 1) * _LEAST_TASK_BYTES + (not remote) * workers * idle
        remedy = "Raise `memory`, or use fewer workers." if workers and not remote else "Raise `memory`."
        raise InputError(f"A memory of {in_units(memory)} is too little: this needs {in_units(least)}. {remedy}")
    most_voxels, patch, unit = task_bytes // needs.bytes_per_voxel, None, _TILE_UNIT
    side = settings.tile and settings.tile // unit * unit
    if settings.tiling == "overlap":
        patch, side = side or _PATCH, None
        halo = unit = patch // 2
    limits = (needs.most_voxels, 1) if needs.most_voxels else (most_voxels, max(workers, 1))
    tile = (side,) * 3 if side else _cheapest_tile(shape, halo, unit, *limits)
    is_wasteful = not side and _haloed(tile, halo, shape) > _MOST_OVERLAP * _haloed(tile, 0, shape)
    if needs.least_halo and not patch and (is_wasteful or _haloed(tile, halo, shape) > most_voxels):
        halo = needs.least_halo
        tile = tile if side else _cheapest_tile(shape, halo, unit, *limits)
    if (needed := _haloed(tile, halo, shape)) > most_voxels:
        raise InputError(
            f"One tile needs {in_units(needed * needs.bytes_per_voxel)}, and {in_units(task_bytes)} is left for it. "
            "Raise `memory`, or use a smaller tile."
        )
    fits = voxels * _RESULT_BYTES_PER_VOXEL <= spare
    if settings.storage == "files" and not fits:
        raise InputError(
            f"The result needs about {in_units(PROCESS_BYTES + voxels * _RESULT_BYTES_PER_VOXEL)} of memory as "
            "ordinary files. Raise `memory`, or store it as ome-zarr."
        )
    is_large = settings.storage == "ome-zarr" or not fits
    return TilePlan(workers, task_bytes, tile, halo, patch, is_large, needs.bytes_per_voxel)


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
