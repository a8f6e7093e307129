"""The pyramid between each volume and its small copy."""

import math
from dataclasses import dataclass

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.cluster.pyramid import block_means, chunked, fill_levels
from gaussiandir.dense.inputs import Range, checked_range, scaled
from gaussiandir.geometry.blocks import BlockVolume, Box, boxes, halved
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress

SMALL_VOXELS = 2_000_000
_SLAB_VOXELS = 1 << 25
_HELD_VOXELS = 20_000_000  # So few stay in memory, as copying them to disk would be much of the work.
# A voxel this many times as large as another is nearer to the next level than to that one.
_TOO_COARSE = 4


def pyramid(grid: Grid, most_voxels: int) -> list[Grid]:
    """From the grid itself down to the first level that is small enough."""
    grids = [grid]
    while math.prod(grids[-1].shape) > most_voxels:
        grids.append(halved(grids[-1])[0])
    return grids


def small_copy(volume: Volume | BlockVolume, most_voxels: int = SMALL_VOXELS) -> Volume:
    """The last level of the pyramid, made one slab at a time."""
    source = BlockVolume.of(volume) if isinstance(volume, Volume) else volume
    grids = pyramid(source.grid, most_voxels)
    factors = [halved(grid)[1] for grid in grids[:-1]]
    slices, rows, columns = source.grid.shape
    merged = math.prod(int(factor[0]) for factor in factors)
    slabs = []
    for box in boxes(
        (slices, rows, columns), (merged * max(_SLAB_VOXELS // (merged * rows * columns), 1), rows, columns)
    ):
        slab = source.read(box).array
        for factor in factors:
            slab = block_means(slab, factor)
        slabs.append(slab)
    return Volume(np.concatenate(slabs), grids[-1])


@dataclass(frozen=True)
class _ScaledVoxels:
    stored: BlockVolume
    limits: Range
    dtype = np.dtype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        return scaled(self.stored.read(box).array, self.limits)


def _voxel_ratio(grid: Grid, other: Grid) -> float:
    return float(abs(np.linalg.det(grid.axes) / np.linalg.det(other.axes)))


@dataclass(frozen=True)
class Levels:
    """One image's pyramid, finest first, and its black and white."""

    volumes: list[BlockVolume]
    limits: Range

    def scaled(self, level: BlockVolume) -> BlockVolume:
        """One of the levels, read in 0..1."""
        return BlockVolume(_ScaledVoxels(level, self.limits), level.grid)

    def at_most(self, voxels: int) -> Volume:
        return self.volumes[len(pyramid(self.volumes[0].grid, voxels)) - 1].read()

    def like(self, grid: Grid, affine: np.ndarray) -> BlockVolume:
        """The coarsest level that is about as fine as a grid which `affine` lays over it."""
        fine_enough = [level for level in self.volumes if _voxel_ratio(level.grid, grid.moved(affine)) <= 2]
        return (fine_enough or self.volumes[:1])[-1]

    def resolved_by(self, other: "Levels", affine: np.ndarray) -> list[BlockVolume]:
        """The levels, finest first, whose detail the other image can show too. The small copy is always one."""
        ratios = [_voxel_ratio(other.volumes[0].grid, level.grid.moved(affine)) for level in self.volumes[:-1]]
        return self.volumes[sum(ratio > _TOO_COARSE for ratio in ratios) :]


def built_levels(job: ResumableJob, name: str, source: BlockVolume, progress: Progress) -> Levels:
    volumes, is_held = [source], isinstance(source.voxels, np.ndarray) and job.workers.are_this_process
    if not (is_held and math.prod(source.grid.shape) <= _HELD_VOXELS):
        volumes = [chunked(job.run, f"{name}-copy", source, job.folder / f"{name}-0", progress.part(0, 0.6))]
    for number, grid in enumerate(pyramid(source.grid, SMALL_VOXELS)[1:], 1):
        volumes.append(scratch_volume(job.folder / f"{name}-{number}", grid, source.voxels.dtype))
    if len(volumes) > 1:
        fill_levels(job.run, f"{name}-level", volumes, progress.part(0.6, 1))
    return Levels(volumes, checked_range(volumes[-1].read(), f"{name} image"))
