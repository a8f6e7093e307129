"""Carrying a user's image through any result box by box, with all its channels and time points."""

import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.budget import check_disk, check_fits
from gaussiandir.cluster.pyramid import Run, chunked, is_chunked
from gaussiandir.cluster.workers import Workers
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume, Box, boxes, grid_of
from gaussiandir.geometry.grid import Content, Grid, Volume
from gaussiandir.geometry.resample import Interpolation, interpolation_for
from gaussiandir.io.images.channels import Channels
from gaussiandir.io.images.ome_zarr import CHUNK
from gaussiandir.io.scratch import scratch_folder
from gaussiandir.progress import Progress
from gaussiandir.results.large.resources import Resources
from gaussiandir.results.large.transform import AnyTransform, box_sampler, lowest_in
from gaussiandir.results.warp import check_warp, content_of_frames

TILE = 2 * CHUNK  # Whole chunks, so that no two tasks write the same one.
COPY = "copy-"
_READ_WHOLE_BYTES = 256 << 20


@dataclass(frozen=True)
class Layer:
    """One channel at one time point."""

    source: BlockVolume
    target: BlockVolume
    how: Interpolation
    fill: float


def warped_in_memory(
    volume: BlockVolume,
    onto: Grid,
    transform: AnyTransform,
    *,
    channels: Channels,
    told: str | None,
    fill: float | None,
    resources: Resources,
    progress: Progress,
    scratch: Path | None = None,
) -> Volume:
    """`volume` is the first of its `channels`.

    `scratch` is where a chunked copy of the input may be kept meanwhile, by default the temporary folder.
    """
    dtype, count, times = volume.voxels.dtype, len(channels.voxels), len(channels.voxels[0])
    check_warp(volume.grid, dtype, onto, transform, fill)
    if count > 1 and times > 1:
        raise InputError(
            f"This image has {count} channels at each of {times} time points, which only OME-Zarr can hold. Write it "
            "with `gaussiandir warp --out NAME.ome.zarr`, or name one channel by adding #1 to its path."
        )
    remedy = "Write it with `gaussiandir warp --out NAME.ome.zarr`, or onto a coarser reference image."
    check_fits("The warped image", onto, count * times * dtype.itemsize, remedy)
    scratch, sources = scratch or Path(tempfile.gettempdir()), opened_sources(channels, volume.grid)
    check_disk(scratch, copied := sum(map(bytes_of, filter(needs_copy, sources))))
    warped = np.empty((count * times, *onto.shape), dtype)
    targets, workers = [BlockVolume(frame, onto) for frame in warped], Workers(at_once=resources.tasks_at_once())

    def run(_stage: str, task: Callable[[Any], Any], items: Sequence[Any], part: Progress) -> list[Any]:
        return [result for _, result in workers.as_completed(task, items, part)]

    with scratch_folder(scratch) if copied else nullcontext(scratch) as folder:
        reading = progress.part(0, 0.2, "Reading the image")
        layers, found = prepared_layers(run, sources, targets, channels, told, fill, folder, reading)
        task = partial(warp_tile, layers, transform, resources.threads)
        run("warp", task, boxes(onto.shape, TILE), progress.part(0.2, 1, "Warping the image"))
    content = shared_content(found)
    if count * times == 1:
        return Volume(warped[0], onto, content)
    word = "list" if content.components == "vector" else content.components
    return Volume(np.moveaxis(warped, 0, -1), onto, replace(content, components=word))


def opened_sources(channels: Channels, grid: Grid) -> list[BlockVolume]:
    """Each channel's time points in turn. A small image whose boxes are slow to read is read whole."""
    sources = [BlockVolume(voxels, grid) for frames in channels.voxels for voxels in frames]
    if is_chunked(sources[0]) or sum(map(bytes_of, sources)) > _READ_WHOLE_BYTES:
        return sources
    return [BlockVolume(source.read().array, grid) for source in sources]


def bytes_of(volume: BlockVolume) -> int:
    return math.prod(volume.grid.shape) * volume.voxels.dtype.itemsize


def is_in_memory(volume: BlockVolume) -> bool:
    return isinstance(volume.voxels, np.ndarray)


def needs_copy(source: BlockVolume) -> bool:
    return not (is_in_memory(source) or is_chunked(source))


def prepared_layers(
    run: Run,
    sources: Sequence[BlockVolume],
    targets: Sequence[BlockVolume],
    channels: Channels,
    told: str | None,
    fill: float | None,
    folder: Path,
    progress: Progress,
) -> tuple[list[Layer], list[Content]]:
    """Each channel as it would be warped alone, and what each was taken for. Chunked copies go into `folder`."""
    times, stated, layers, contents = len(channels.voxels[0]), channels.content, [], []
    quick, copying = list(sources), progress.part(0, 0.7)
    for number, source in enumerate(sources):
        if needs_copy(source):
            name = f"{COPY}{number}"
            quick[number] = chunked(run, name, source, folder / name, share(copying, number, len(sources)))
    measuring = progress.part(0.7, 1)
    for number, (source, target) in enumerate(zip(quick, targets, strict=True)):
        if number % times == 0:
            contents.append(content_of_frames(quick[number : number + times], stated, told))
        labels, part = contents[-1].kind == "labels", share(measuring, number, len(sources))
        how = interpolation_for(source.grid, target.grid, labels=labels, is_smoothed=stated.is_smoothed)
        outside = fill if fill is not None else 0 if labels else _lowest(run, f"lowest-{number}", source, part)
        layers.append(Layer(source, target, how, outside))
    return layers, contents


def warp_tile(layers: Sequence[Layer], transform: AnyTransform, threads: int | None, box: Box) -> None:
    with limited_threads(threads):  # Each Python thread has a limit of its own.
        sample = box_sampler(layers[0].source.grid, grid_of(box, layers[0].target.grid), transform)
        for layer in layers:
            layer.target.write(box, sample(layer.source, layer.how, layer.fill))


def shared_content(contents: Sequence[Content]) -> Content:
    """An image with a mask among its channels is still an image."""
    masks = [str(number) for number, content in enumerate(contents, 1) if content.kind == "labels"]
    if len(masks) in (0, len(contents)):
        return contents[0]
    reason = f"only channel {' and '.join(masks)} has flat regions of whole numbers, which were not blended"
    return replace(contents[0], kind="image", reason=reason)


def share(progress: Progress, number: int, count: int) -> Progress:
    return progress.part(number / count, (number + 1) / count)


def _lowest(run: Run, stage: str, volume: BlockVolume, progress: Progress) -> float:
    task, slabs = partial(lowest_in, volume), boxes(volume.grid.shape, (CHUNK, 4 * CHUNK, 4 * CHUNK))
    # A task would carry an array in memory with it.
    lowest = min(map(task, slabs) if is_in_memory(volume) else run(stage, task, slabs, progress))
    return lowest if np.isfinite(lowest) else 0
