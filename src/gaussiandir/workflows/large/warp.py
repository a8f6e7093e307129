"""Warping one box of a volume that stays on disk."""

import math

import numpy as np

from gaussiandir.geometry.blocks import BlockVolume, box_around, ends, grid_of
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.workflows.large.transform import AnyTransform, halves

_MOST_TARGET_VOXELS = 1 << 21
_MOST_SOURCE_VOXELS = 1 << 24


def warp_box(
    volume: BlockVolume, onto: Grid, transform: AnyTransform, *, labels: bool = False, fill: float = 0
) -> np.ndarray:
    """What `resampled` gives, from only the voxels needed. Voxels that are not finite count as `fill`."""
    if math.prod(onto.shape) <= _MOST_TARGET_VOXELS:
        indices = transform.map_grid(onto, volume.grid)
        by_row = indices.reshape(-1, 3 * onto.shape[2])  # numpy is slow along an axis of three.
        extremes = np.stack([np.fmin.reduce(by_row), np.fmax.reduce(by_row)]).reshape(-1, 3)
        box = box_around(extremes, volume.grid.shape)
        start, stop = ends(box)
        if np.prod(stop - start) <= _MOST_SOURCE_VOXELS:
            by_row -= np.tile(start, onto.shape[2])
            return _sampled(volume.read(box).array, indices, labels, fill)
        del indices, by_row
    values = np.empty(onto.shape, volume.voxels.dtype)
    for half in halves(onto):
        values[half] = warp_box(volume, grid_of(half, onto), transform, labels=labels, fill=fill)
    return values


def _sampled(source: np.ndarray, indices: np.ndarray, labels: bool, fill: float) -> np.ndarray:
    is_float = source.dtype.kind == "f"
    if is_float and not (known := np.isfinite(source)).all():
        source = np.where(known, source, source.dtype.type(fill))
    if labels:
        return nearest_values(np.ascontiguousarray(source), indices, fill)
    values = values_at(np.ascontiguousarray(source, np.float32), indices, fill)
    return (values if is_float else np.rint(values, out=values)).astype(source.dtype, copy=False)
