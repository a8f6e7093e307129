"""Carrying a user's image through any result in this process, box by box."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.budget import check_disk, check_fits
from gaussiandir.cluster.pyramid import chunked, fill_levels, is_chunked
from gaussiandir.geometry.blocks import BlockVolume, Box, boxes, grid_of
from gaussiandir.geometry.grid import Content, Grid, Volume
from gaussiandir.io.atomic import whole_ome_zarr
from gaussiandir.io.images.ome_zarr import CHUNK, create_multiscale, finish_multiscale, level_grids
from gaussiandir.io.scratch import scratch_folder
from gaussiandir.progress import Progress
from gaussiandir.results.large.transform import AnyTransform, lowest_in, warp_box
from gaussiandir.results.warp import check_warp, decided_content

_TILE = 2 * CHUNK
_READ_WHOLE_BYTES = 256 << 20
_THREADS = 2  # The kernels and Zarr have threads of their own; this lets one box be read while another is computed.
_QUIET, _UNSTATED = Progress(), Content()


def warp_to_ome_zarr(
    volume: BlockVolume,
    onto: Grid,
    transform: AnyTransform,
    path: Path,
    *,
    stated: Content = _UNSTATED,
    told: str | None = None,
    fill: float | None = None,
    overwrite: bool = False,
    progress: Progress = _QUIET,
) -> Content:
    """Returns what the volume was taken for."""
    dtype = volume.voxels.dtype
    check_warp(volume.grid, dtype, onto, transform, fill)
    check_disk(path, sum(math.prod(grid.shape) for grid in level_grids(onto)) * dtype.itemsize + _copy_bytes(volume))
    with whole_ome_zarr(path, overwrite=overwrite) as staged:
        levels = create_multiscale(staged, onto, dtype)
        content = _warp_into(levels[0], volume, transform, stated, told, fill, staged.parent, progress.part(0, 0.9))
        labels = content.kind == "labels"
        fill_levels(_run, "levels", levels, progress.part(0.9, 1, "Writing the coarser levels"), labels=labels)
        finish_multiscale(staged, labels=labels)
    return content


def warped_in_memory(
    volume: BlockVolume,
    onto: Grid,
    transform: AnyTransform,
    *,
    stated: Content = _UNSTATED,
    told: str | None = None,
    fill: float | None = None,
    scratch: Path | None = None,
    progress: Progress = _QUIET,
) -> Volume:
    """`scratch` is where a chunked copy of the input may be kept meanwhile, by default the temporary folder."""
    check_warp(volume.grid, volume.voxels.dtype, onto, transform, fill)
    remedy = "Write it with `gaussiandir warp --out NAME.ome.zarr`, or onto a coarser reference image."
    check_fits("The warped image", onto, volume.voxels.dtype.itemsize, remedy)
    scratch = scratch or Path(tempfile.gettempdir())
    check_disk(scratch, _copy_bytes(volume))
    warped = Volume(np.empty(onto.shape, volume.voxels.dtype), onto)
    content = _warp_into(BlockVolume.of(warped), volume, transform, stated, told, fill, scratch, progress)
    return Volume(warped.array, onto, content)


def _warp_into(
    target: BlockVolume,
    volume: BlockVolume,
    transform: AnyTransform,
    stated: Content,
    told: str | None,
    fill: float | None,
    scratch: Path,
    progress: Progress,
) -> Content:
    with _quick_to_read(volume, scratch, progress.part(0, 0.15, "Reading the image")) as source:
        content = decided_content(source, stated, told)
        labels = content.kind == "labels"
        if fill is None:
            fill = 0 if labels else _lowest(source, progress.part(0.15, 0.2, "Reading the image"))

        def warp(box: Box) -> None:
            target.write(box, warp_box(source, grid_of(box, target.grid), transform, labels=labels, fill=fill))

        _run("warp", warp, boxes(target.grid.shape, _TILE), progress.part(0.2, 1, "Warping the image"))
    return content


def _copy_bytes(volume: BlockVolume) -> int:
    """The disk that a chunked copy may take; none if the volume needs no copy."""
    size = math.prod(volume.grid.shape) * volume.voxels.dtype.itemsize
    return 0 if isinstance(volume.voxels, np.ndarray) or is_chunked(volume) or size <= _READ_WHOLE_BYTES else size


@contextmanager
def _quick_to_read(volume: BlockVolume, scratch: Path, progress: Progress) -> Iterator[BlockVolume]:
    if not _copy_bytes(volume):
        yield volume if is_chunked(volume) else BlockVolume.of(volume.read())
        return
    with scratch_folder(scratch) as folder:
        yield chunked(_run, "copy", volume, folder, progress)


def _lowest(volume: BlockVolume, progress: Progress) -> float:
    slabs = boxes(volume.grid.shape, (CHUNK, 4 * CHUNK, 4 * CHUNK))
    lowest = min(_run("lowest", partial(lowest_in, volume), slabs, progress))
    return lowest if np.isfinite(lowest) else 0


def _run(_stage: str, task: Callable[[Any], Any], items: Sequence[Any], progress: Progress) -> list[Any]:
    pool, results = ThreadPoolExecutor(_THREADS), []
    try:
        for result in pool.map(task, items):
            results.append(result)
            progress.reach(len(results) / len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return results
