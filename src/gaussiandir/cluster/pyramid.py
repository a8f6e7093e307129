"""Chunked copies of the inputs, and their coarser levels."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gaussiandir.cluster.watched_input import WatchedVoxels
from gaussiandir.geometry.blocks import BlockVolume, Box, box_between, boxes, ends, halved, within
from gaussiandir.io.images.ome_zarr import CHUNK, scratch_volume
from gaussiandir.io.images.zarr_voxels import ZarrVoxels
from gaussiandir.progress import Progress

Run: TypeAlias = Callable[[str, Callable[[Any], Any], Sequence[Any], Progress], list[Any]]

_SLAB_BYTES = 192 << 20
_HALVED_BOX = (CHUNK, 2 * CHUNK, 2 * CHUNK)
_QUICK_CHUNK_SIDES = range(16, 257)


def is_chunked(source: BlockVolume) -> bool:
    """Whether any process can read a tile of it quickly, so that it needs no copy."""
    voxels = source.voxels.stored if isinstance(source.voxels, WatchedVoxels) else source.voxels
    return isinstance(voxels, ZarrVoxels) and all(
        min(side, size) in _QUICK_CHUNK_SIDES or size < _QUICK_CHUNK_SIDES.start
        for side, size in zip(voxels.chunks, source.grid.shape, strict=True)
    )


def chunked(run: Run, name: str, source: BlockVolume, path: Path, progress: Progress) -> BlockVolume:
    """`source` if it is chunked already, and otherwise a copy at `path`."""
    if is_chunked(source):
        return source
    copy = scratch_volume(path, source.grid, source.voxels.dtype)
    slabs = _slabs(source.grid.shape, source.voxels.dtype.itemsize)
    if isinstance(source.voxels, np.ndarray):  # A task would carry the whole array with it.
        for done, slab in enumerate(slabs):
            progress.reach(done / len(slabs))
            _copy(source, copy, slab)
    else:
        run(name, partial(_copy, source, copy), slabs, progress)
    return copy


def _slabs(shape: tuple[int, ...], itemsize: int) -> list[Box]:
    """Whole chunks, as many rows of them as fit: files of slices are quickest to read in whole rows."""
    chunks = max(_SLAB_BYTES // (CHUNK**3 * itemsize), 1)
    across = min(-(-shape[2] // CHUNK), chunks)
    return boxes(shape, (CHUNK, CHUNK * (chunks // across), CHUNK * across))


def _copy(source: BlockVolume, copy: BlockVolume, slab: Box) -> None:
    values, first = source.read(slab).array, ends(slab)[0]
    for piece in boxes(values.shape, (CHUNK, CHUNK, 32 * CHUNK)):  # Zarr copies all that it is given at once.
        box = box_between(*(end + first for end in ends(piece)))
        copy.write(box, values[within(box, slab)])


def fill_levels(
    run: Run, name: str, levels: Sequence[BlockVolume], progress: Progress, *, labels: bool = False
) -> None:
    """Compute each level from the one before. With `labels`, voxels are picked and not averaged."""
    shares = np.cumsum([0, *(np.prod(level.grid.shape) for level in levels[:-1])])
    for number, (fine, coarse) in enumerate(itertools.pairwise(levels)):
        part = progress.part(*(shares[number : number + 2] / shares[-1]).tolist())
        task = partial(_halve, fine, coarse, labels)
        run(f"{name}-{number + 1}", task, boxes(coarse.grid.shape, _HALVED_BOX), part)


def _halve(fine: BlockVolume, coarse: BlockVolume, labels: bool, box: Box) -> None:
    factors, (start, stop) = halved(fine.grid)[1], ends(box)
    values = fine.read(box_between(start * factors, np.minimum(stop * factors, fine.grid.shape))).array
    coarse.write(box, values[tuple(np.s_[::step] for step in factors)] if labels else block_means(values, factors))


def block_means(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Means over blocks of 1 or 2 voxels a side, in the same type. Voxels that are not finite are left out."""
    count = int(np.prod(factors))
    if values.dtype.kind != "f":
        if values.dtype.itemsize > 4:
            return np.rint(_sums(values, factors, np.float64) / count).astype(values.dtype)
        sums = _sums(values, factors, np.int32 if values.dtype.itemsize < 4 else np.int64)
        return ((sums + count // 2) >> (count.bit_length() - 1)).astype(values.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        means = _sums(values, factors, values.dtype.type) / count
        if not np.isfinite(means).all():
            known = np.isfinite(values)
            means = _sums(np.where(known, values, 0), factors, np.float64) / _sums(known, factors, np.uint8)
    return means.astype(values.dtype, copy=False)


def _sums(values: np.ndarray, factors: np.ndarray, dtype: type) -> np.ndarray:
    """A last voxel without a partner counts twice."""
    for axis in np.flatnonzero(factors == 2):
        lead = (slice(None),) * axis
        if values.shape[axis] % 2:
            values = np.concatenate([values, values[(*lead, np.s_[-1:])]], axis)
        values = np.add(values[(*lead, np.s_[::2])], values[(*lead, np.s_[1::2])], dtype=dtype)
    return values.astype(dtype, copy=False)
