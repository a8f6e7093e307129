"""Writing chunked volumes: scratch arrays, and multiscale OME-Zarr 0.4."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import ArrayLike, DTypeLike

from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume, halved
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.atomic import writing
from gaussiandir.io.durable import sync, sync_tree
from gaussiandir.io.grid_record import describe_grid, described_grid
from gaussiandir.io.images.zarr_voxels import ZarrVoxels, lost_chunk, missing_chunk

CHUNK = 64
OWN_KEY = "gaussiandir"
FORMAT_VERSION = 1

_COARSEST_SIDE = 128
_COMPRESSOR = Blosc("lz4", clevel=5, shuffle=Blosc.SHUFFLE)


def scratch_volume(
    path: str | os.PathLike[str], grid: Grid, dtype: DTypeLike, *, vectors: bool = False, chunk: ArrayLike = CHUNK
) -> BlockVolume:
    """Create or reopen an array. Processes may write to it at once, as long as each writes whole chunks."""
    path = Path(path).absolute()
    shape, chunks = (3,) * vectors + grid.shape, (3,) * vectors + tuple(np.minimum(chunk, grid.shape).tolist())
    with writing(path):
        if not (path / ".zarray").exists():
            zarr.create_array(
                path,
                shape=shape,
                chunks=chunks,
                dtype=np.dtype(dtype),
                fill_value=0,
                compressors=_COMPRESSOR,
                chunk_key_encoding={"name": "v2", "separator": "/"},
                zarr_format=2,
                overwrite=False,
            )
        # With every chunk written, even one of zeros, a chunk that is lost later can be noticed.
        array = zarr.open_array(path, mode="r+", zarr_format=2).with_config({"write_empty_chunks": True})
    if array.shape != shape or array.dtype != np.dtype(dtype):
        raise InputError(f"{path} was left by other work. Delete it, and run the command again.")
    axes = tuple("czyx" if vectors else "zyx")
    return BlockVolume(ZarrVoxels(array, axes, path, "working copy", has_every_chunk=True), grid)


def level_grids(grid: Grid) -> list[Grid]:
    """A pyramid's grids, finest first."""
    grids = [grid]
    while max(grids[-1].shape) > _COARSEST_SIDE:
        grids.append(halved(grids[-1])[0])
    return grids


def create_multiscale(
    path: str | os.PathLike[str], grid: Grid, dtype: DTypeLike, *, vectors: bool = False
) -> list[BlockVolume]:
    """Create or reopen the levels, finest first. They are no image to any reader until `finish_multiscale`."""
    own: dict[str, Any] = {"format_version": FORMAT_VERSION, "grid": describe_grid(grid)}
    with writing(path):
        zarr.open_group(Path(path).absolute(), mode="a", zarr_format=2).attrs.put({OWN_KEY: own})
    return [
        scratch_volume(Path(path, str(number)), level, dtype, vectors=vectors)
        for number, level in enumerate(level_grids(grid))
    ]


def finish_multiscale(
    path: str | os.PathLike[str], attributes: Mapping[str, Any] | None = None, *, labels: bool = False
) -> None:
    """Make the written levels an OME-Zarr image. `attributes` join our own, which other programs ignore."""
    path = Path(path).absolute()
    group = zarr.open_group(path, mode="r+", zarr_format=2)
    own: Any = group.attrs[OWN_KEY]
    grids = level_grids(described_grid(own["grid"]))
    for name in map(str, range(len(grids))):
        array = zarr.open_array(path / name, mode="r", zarr_format=2)
        if missing := missing_chunk(array, path / name):
            raise lost_chunk(missing)
    described = {OWN_KEY: own | dict(attributes or {}), "multiscales": [_multiscales(grids, array.ndim == 4)]}
    if labels:
        described["image-label"] = {"version": "0.4"}
    with writing(path):
        for leftover in list(path.rglob("*.partial")):  # Of a killed writer.
            leftover.unlink(missing_ok=True)
        sync_tree(path)  # The voxels reach the disk before the attributes that call them whole.
        group.attrs.put(described)
        sync(path / ".zattrs")
        sync(path)


def _multiscales(grids: list[Grid], vectors: bool) -> dict[str, Any]:
    """OME-Zarr 0.4 cannot rotate, so each level is placed along the finest one's own axes."""
    finest, datasets = grids[0], []
    for number, grid in enumerate(grids):
        translation = finest.origin[::-1] + (grid.spacing - finest.spacing) / 2
        placement = [
            {"type": "scale", "scale": [1.0] * vectors + grid.spacing.tolist()},
            {"type": "translation", "translation": [0.0] * vectors + translation.tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": placement})
    space = [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"]
    axes = [{"name": "c", "type": "channel"}] * vectors + space
    return {"version": "0.4", "name": "image", "axes": axes, "datasets": datasets}
