"""Nearest Gaussians, and the continuous field that they give. Every query looks at every Gaussian."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussiandir.gaussian.backends import interface
from gaussiandir.gaussian.backends.gpu.device import Device, Pointer, Tile, inlined, kernel
from gaussiandir.gaussian.backends.gpu.step import COLUMNS, density
from gaussiandir.gaussian.model import Gaussians

_TAPER, _CANDIDATES = tl.constexpr(interface.TAPER), tl.constexpr(64)
# A key holds a squared distance's bits above a Gaussian's number, so keys sort by distance and never tie.
# These two sort after every real key.
_VACANT, _SPENT = tl.constexpr(0x7FF0_0000 << 32), tl.constexpr(0x7FFF_0000 << 32)


@inlined
def _nearest_keys(
    centres: Pointer, total: Tile, count: Tile, k: Tile, j: Tile, i: Tile, slots: tl.constexpr, tile: tl.constexpr
) -> Tile:
    """Each point's `count` smallest keys, in no order, then -1 in the other slots. `centres` is shaped (3, total)."""
    slot = tl.zeros((tile, slots), tl.int64) + tl.arange(0, slots)[None, :]
    kept = tl.where(slot < count, slot + _VACANT, -1)
    worst, first = tl.max(kept, 1), 0
    while first < total:
        number = first + tl.arange(0, _CANDIDATES)[None, :]
        first += _CANDIDATES
        is_real = number < total
        offset_k = k[:, None] - tl.load(centres + number, is_real, 0.0)
        offset_j = j[:, None] - tl.load(centres + total + number, is_real, 0.0)
        offset_i = i[:, None] - tl.load(centres + 2 * total + number, is_real, 0.0)
        square = offset_k * offset_k + offset_j * offset_j + offset_i * offset_i
        keys = tl.where(is_real, (square.to(tl.int32, bitcast=True).to(tl.int64) << 32) + number, _SPENT)
        best = tl.min(keys, 1)
        while tl.max((best < worst).to(tl.int32), 0) > 0:
            kept = tl.where(kept == worst[:, None], tl.minimum(best, worst)[:, None], kept)
            # Removing all keys up to the best, not just that one, ends the loop whatever the numbers are.
            keys = tl.where(keys <= best[:, None], _SPENT, keys)
            best, worst = tl.min(keys, 1), tl.max(kept, 1)
    return kept


@kernel
def find_nearest(
    centres: Pointer,
    queries: Pointer,
    out: Pointer,
    total: int,
    count: int,
    size: int,
    slots: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    place = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    query = queries + 3 * tl.minimum(place, size - 1)
    keys = _nearest_keys(centres, total, count, tl.load(query), tl.load(query + 1), tl.load(query + 2), slots, tile)
    slot = tl.arange(0, slots)[None, :]
    tl.store(out + place[:, None] * count + slot, keys.to(tl.int32), (place[:, None] < size) & (slot < count))


@kernel
def blend_points(
    gaussians: Pointer,
    centres: Pointer,
    anchors: Pointer,
    offsets: Pointer,
    out: Pointer,
    total: int,
    count: int,
    size: int,
    lanes: int,
    slots: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """`size` points, `lanes` to an anchor. The first Gaussian left out is found too: the weights fade toward it."""
    place = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    anchor, lane = tl.minimum(place, size - 1) // lanes, place % lanes
    k = tl.load(anchors + 3 * anchor) + tl.load(offsets + 3 * lane)
    j = tl.load(anchors + 3 * anchor + 1) + tl.load(offsets + 3 * lane + 1)
    i = tl.load(anchors + 3 * anchor + 2) + tl.load(offsets + 3 * lane + 2)
    keys = _nearest_keys(centres, total, tl.minimum(count + 1, total), k, j, i, slots, tile)
    is_used = keys >= 0
    square = (tl.maximum(keys, 0) >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    row = gaussians + tl.maximum(keys, 0).to(tl.int32) * COLUMNS
    cut_off = tl.maximum(tl.max(square, 1), 1e-30)[:, None]
    fade = tl.where(total > count, tl.minimum((1.0001 - square / cut_off) / _TAPER, 1.0), 1.0)
    weight = tl.where(is_used, density(square, 1.0 / tl.load(row + 3)) * (fade * fade * (3.0 - 2.0 * fade)), 0.0)
    weight = weight / tl.sum(weight, 1)[:, None]
    for axis in tl.static_range(3):
        tl.store(out + (3 * anchor + axis) * lanes + lane, tl.sum(weight * tl.load(row + 4 + axis), 1), place < size)


def _positions(points: np.ndarray, device: Device) -> Tensor:
    if not np.isfinite(points).all():
        raise FloatingPointError("a position is not a finite number")
    return device.upload(points)


def _slots(count: int) -> int:
    return max(triton.next_power_of_2(count), 16)


def nearest(centres: np.ndarray, queries: np.ndarray, count: int, device: Device) -> np.ndarray:
    count = min(count, len(centres))
    out = device.zeros(len(queries), count, dtype=torch.int32)
    if len(queries):
        find_nearest(
            triton.cdiv(len(queries), device.queries),
            _positions(centres.T, device),
            _positions(queries, device),
            out,
            len(centres),
            count,
            len(queries),
            slots=_slots(count),
            tile=device.queries,
        )
    return out.cpu().numpy()


def blend(gaussians: Gaussians, count: int, anchors: np.ndarray, offsets: np.ndarray, device: Device) -> np.ndarray:
    lanes = len(offsets) if offsets.any() else 1
    out, size = device.zeros(len(anchors), 3, lanes), len(anchors) * lanes
    if size:
        blend_points(
            triton.cdiv(size, device.queries),
            device.upload(gaussians.rows),
            _positions(gaussians.centres.T, device),
            _positions(anchors, device),
            _positions(offsets, device),
            out,
            len(gaussians),
            count,
            size,
            lanes,
            slots=_slots(count + 1),
            tile=device.queries,
        )
    motion = out.cpu().numpy()
    return motion if lanes == len(offsets) else motion.repeat(len(offsets), axis=2)
