"""Warping an image into OME-Zarr as a job that can use a cluster, and that resumes after a kill.

The work is kept in a hidden folder beside the output, so that nothing has the output's name until it is whole.
"""

import hashlib
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.budget import check_disk
from gaussiandir.cluster.job import ResumableJob, held_bytes, is_bookkeeping, open_job
from gaussiandir.cluster.pyramid import chunked, fill_levels
from gaussiandir.cluster.watched_input import WatchedVoxels
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume, Box, boxes
from gaussiandir.geometry.grid import Content, Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.atomic import check_writable_ome_zarr, sync, whole_ome_zarr, writing
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.channels import Channels
from gaussiandir.io.images.ome_zarr import create_multiscale, finish_multiscale, level_grids, volumes_beside
from gaussiandir.io.images.zarr_voxels import ZarrVoxels
from gaussiandir.io.result_members import JOB_RECIPE, UNFINISHED
from gaussiandir.progress import Progress
from gaussiandir.results.large.resources import Resources
from gaussiandir.results.large.streaming import (
    COPY,
    TILE,
    Layer,
    bytes_of,
    is_in_memory,
    needs_copy,
    opened_sources,
    prepared_layers,
    share,
    shared_content,
    warp_tile,
)
from gaussiandir.results.large.transform import AnyTransform, BlockTransform
from gaussiandir.results.warp import check_warp

_LEVELS, _FIELD = "levels", "field.npy"
_OWN_NAME = re.compile(rf"{_LEVELS}|{re.escape(_FIELD)}|{COPY}\d+")


def warp_to_ome_zarr(
    volume: BlockVolume,
    onto: Grid,
    transform: AnyTransform,
    path: Path,
    *,
    channels: Channels,
    told: str | None,
    fill: float | None,
    resources: Resources,
    progress: Progress,
    overwrite: bool,
) -> tuple[Content, int]:
    """What the image was taken for, and how many tasks an earlier run had finished. `volume` is the first channel."""
    dtype, count, times = volume.voxels.dtype, len(channels.voxels), len(channels.voxels[0])
    check_warp(volume.grid, dtype, onto, transform, fill)
    check_writable_ome_zarr(path, overwrite=overwrite)
    folder, tiles = _work_folder(path), boxes(onto.shape, TILE)
    sources, transform = _watched(opened_sources(channels, volume.grid), channels.first), _watched_field(transform)
    field = transform.field if isinstance(transform, BlockTransform) else BlockVolume.of(transform.field)
    recipe = {
        "image": [_identity(sources), count, times, describe_grid(volume.grid)],
        "transform": [_identity([field]), describe_grid(field.grid), transform.affine.tolist(), transform.backward],
        "onto": describe_grid(onto),
        "options": [told, channels.content.kind, channels.content.is_smoothed, repr(fill)],
    }
    on_disk = [each.voxels for each in (*sources, field) if isinstance(each.voxels, WatchedVoxels)]
    held = sum(each.voxels.nbytes for each in (*sources, field) if isinstance(each.voxels, np.ndarray))
    with resources.opened(len(sources) * math.prod(onto.shape), len(tiles), held) as (workers, are_processes):
        written = len(sources) * sum(math.prod(grid.shape) for grid in level_grids(onto)) * dtype.itemsize
        copies = sum(map(bytes_of, filter(needs_copy, sources))) + are_processes * held
        check_disk(path, written + copies - held_bytes(path, folder=folder))
        checking = replace(progress, end=progress.start, stage="Checking the earlier work")
        with _naming_kept_work(folder), open_job(path, recipe, workers, on_disk, checking, folder=folder) as job:
            workers.start()
            if job.has_earlier_work:
                progress.part(0.01, 0.01, "Resuming the earlier work")
            leading = tuple(size for size in (times, count) if size > 1)
            levels = create_multiscale(folder / _LEVELS, onto, dtype, leading=leading)
            by_time = list(zip(*map(volumes_beside, levels), strict=True))
            pyramids = [pyramid for number in range(count) for pyramid in by_time[number::count]]
            targets, reading = [pyramid[0] for pyramid in pyramids], progress.part(0.01, 0.2, "Reading the image")
            first = reading.part(0, 0.8)
            layers, found = prepared_layers(job.run, sources, targets, channels, told, fill, folder, first)
            task = partial(warp_tile, layers, transform, resources.threads)
            if are_processes:
                task = _for_other_processes(job, layers, transform, resources.threads, reading.part(0.8, 1))
            job.run("warp", task, tiles, progress.part(0.2, 0.9, "Warping the image"))
            coarser = progress.part(0.9, 1, "Writing the coarser levels")
            for number, pyramid in enumerate(pyramids):
                labels = found[number // times].kind == "labels"
                fill_levels(job.run, f"levels-{number}", pyramid, share(coarser, number, len(pyramids)), labels=labels)
            workers.close()
            content = shared_content(found)
            _publish(folder / _LEVELS, path, content, channels, by_time[:count], overwrite)
    return content, job.resumed


def _work_folder(out: Path) -> Path:
    """It is emptied in the end, so it must hold nothing of the user's."""
    target = Path(os.path.realpath(out))
    folder = target.with_name(f".{target.name}{UNFINISHED}")
    with writing(out):
        if folder.is_symlink() or folder.is_file():
            raise InputError(f"{folder} is in the way, and no job wrote it. Move it, or choose another name.")
        with suppress(FileNotFoundError):
            for entry in folder.iterdir():
                if not (is_bookkeeping(entry.name) or _OWN_NAME.fullmatch(entry.name)):
                    raise InputError(f"{entry} would be lost with its folder. Move it, or choose another name.")
    return folder


@contextmanager
def _naming_kept_work(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as stop:
        if os.path.lexists(folder / JOB_RECIPE):
            stop.add_note(f"The work so far, with copies of the image, is kept in {folder} to resume from.")
        raise


def _watched(sources: list[BlockVolume], name: Path) -> list[BlockVolume]:
    if is_in_memory(sources[0]):
        return sources
    first = WatchedVoxels(sources[0].voxels, name, "image to warp")
    return [BlockVolume(first.beside(source.voxels, number), source.grid) for number, source in enumerate(sources)]


def _watched_field(transform: AnyTransform) -> AnyTransform:
    if isinstance(transform, BlockTransform) and isinstance(stored := transform.field.voxels, ZarrVoxels):
        return replace(
            transform, field=replace(transform.field, voxels=WatchedVoxels(stored, stored.path, stored.role))
        )
    return transform


def _identity(volumes: Sequence[BlockVolume]) -> str:
    """Text that changes when the voxels of one image's channels do."""
    if isinstance(volumes[0].voxels, WatchedVoxels):
        return volumes[0].voxels.identity()
    digest = hashlib.sha256(str(volumes[0].voxels.dtype).encode())
    for volume in volumes:
        for plane in volume.read().array:
            digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()


def _for_other_processes(
    job: ResumableJob, layers: Sequence[Layer], transform: AnyTransform, threads: int | None, progress: Progress
) -> partial[None]:
    """`warp_tile`, with all that is in memory put into the job's folder, since a task is sent anew for each tile."""
    layers = list(layers)
    for number, layer in enumerate(layers):
        if is_in_memory(layer.source):
            name, part = f"{COPY}{number}", share(progress, number, len(layers))
            layers[number] = replace(layer, source=chunked(job.run, name, layer.source, job.folder / name, part))
    if isinstance(transform, BlockTransform):
        return partial(warp_tile, layers, transform, threads)
    with writing(job.folder):
        np.save(job.folder / _FIELD, transform.field.array)
    saved = _SavedTransform(job.folder / _FIELD, transform.field.grid, transform.affine, transform.backward)
    return partial(saved.warp_tile, layers, threads)


@dataclass(frozen=True)
class _SavedTransform:
    """The very numbers of a `Transform`, so that the voxels do not depend on where a tile is warped."""

    file: Path
    nodes: Grid
    affine: np.ndarray
    backward: bool

    def warp_tile(self, layers: Sequence[Layer], threads: int | None, box: Box) -> None:
        vectors = np.asarray(np.load(self.file, mmap_mode="c"))  # A read-only array would need kernels of its own.
        warp_tile(layers, Transform(self.affine, Volume(vectors, self.nodes), self.backward), threads, box)


def _publish(
    levels: Path,
    path: Path,
    content: Content,
    channels: Channels,
    pyramids: Sequence[Sequence[BlockVolume]],
    overwrite: bool,
) -> None:
    """`pyramids` are those of each channel's first time point."""
    finish_multiscale(
        levels,
        labels=content.kind == "labels" and len(pyramids) == 1,
        frames=content.frames,
        displays=[_whole_display(*pair) for pair in zip(channels.displays, pyramids, strict=False)],
        label_names=channels.label_names,
    )
    with whole_ome_zarr(path, overwrite=overwrite) as staged:
        levels.rename(staged)
    with writing(path):
        sync(Path(os.path.realpath(path)).parent)  # Before the work that could make it again is deleted.


def _whole_display(stated: Mapping[str, Any], pyramid: Sequence[BlockVolume]) -> dict[str, Any]:
    """Viewers insist on a colour and a window."""
    values = pyramid[-1].read().array
    low, high = float(values.min()), float(values.max())
    limits = (low, high) if values.dtype.kind == "f" else (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    window = {"min": limits[0], "max": limits[1], "start": low, "end": high} | (stated.get("window") or {})
    return {"active": True, "color": "FFFFFF", **stated, "window": window}
