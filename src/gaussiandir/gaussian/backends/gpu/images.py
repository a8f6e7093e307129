"""Blurring, shrinking and warping whole images."""

import math

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from gaussiandir.gaussian.backends.gpu.device import Device, Pointer, Tile, apply_matrix, inlined, interpolate, kernel
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform


@kernel
def filter_middle_axis(
    source: Pointer,
    taps: Pointer,
    target: Pointer,
    outer: int,
    length: int,
    kept: int,
    inner: int,
    reach: int,
    step: int,
    tile: tl.constexpr,
) -> None:
    """Convolve along the middle axis and keep every `step`th value, repeating the edge."""
    place = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    block, position = place // inner // kept, place // inner % kept
    line = source + block * length * inner + place % inner
    value, tap = tl.zeros((tile,), tl.float32), 0
    while tap <= 2 * reach:
        along = tl.minimum(tl.maximum(position * step + tap - reach, 0), length - 1)
        value += tl.load(taps + tap) * tl.load(line + along * inner, block < outer, 0.0)
        tap += 1
    tl.store(target + place, value, block < outer)


def coarsened(voxels: Tensor, grid: Grid, sigma: float, device: Device) -> tuple[Tensor, Grid]:
    """As `geometry.filters.coarsened`. Where there is nothing to do, the same tensor comes back."""
    widths = sigma / grid.spacing
    steps = np.clip((widths + 0.01).astype(int), 1, np.maximum(np.array(grid.shape) // 8, 1))
    for axis, (length, width, step) in enumerate(zip(grid.shape, widths.tolist(), steps.tolist(), strict=True)):
        if length > 1 and width > 0.25:
            reach, before, after = math.ceil(2.5 * width), voxels.shape[:axis], voxels.shape[axis + 1 :]
            taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
            target = device.zeros(*before, (length - 1) // step + 1, *after)
            filter_middle_axis(
                triton.cdiv(target.numel(), device.elements),
                voxels,
                device.upload(taps / taps.sum()),
                target,
                math.prod(before),
                voxels.shape[axis],
                target.shape[axis],
                math.prod(after),
                reach,
                step,
                tile=device.elements,
            )
            voxels = target
    return voxels, grid.lattice((0, 0, 0), steps, tuple(voxels.shape[:3]))


@inlined
def _is_inside(slices: Tile, rows: Tile, columns: Tile, k: Tile, j: Tile, i: Tile) -> Tile:
    return (k >= -0.5) & (k < slices - 0.5) & (j >= -0.5) & (j < rows - 0.5) & (i >= -0.5) & (i < columns - 0.5)


@kernel
def warp_voxels(
    image: Pointer,
    field: Pointer,
    matrices: Pointer,
    out: Pointer,
    slices: int,
    rows: int,
    columns: int,
    node_slices: int,
    node_rows: int,
    node_columns: int,
    out_slices: int,
    out_rows: int,
    out_columns: int,
    fill: float,
    tile: tl.constexpr,
) -> None:
    """`field` is shaped (3, *nodes). `matrices` lead from `out` to the nodes, and from the nodes to `image`."""
    place = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    out_slice = place // out_columns // out_rows
    k, j, i = apply_matrix(matrices, out_slice, place // out_columns % out_rows, place % out_columns)
    moves, nodes = _is_inside(node_slices, node_rows, node_columns, k, j, i), node_slices * node_rows * node_columns
    shift_k = interpolate(field, node_slices, node_rows, node_columns, k, j, i)[0]
    shift_j = interpolate(field + nodes, node_slices, node_rows, node_columns, k, j, i)[0]
    shift_i = interpolate(field + nodes + nodes, node_slices, node_rows, node_columns, k, j, i)[0]
    k, j, i = tl.where(moves, k + shift_k, k), tl.where(moves, j + shift_j, j), tl.where(moves, i + shift_i, i)
    k, j, i = apply_matrix(matrices + 16, k, j, i)
    value = interpolate(image, slices, rows, columns, k, j, i)[0]
    tl.store(out + place, tl.where(_is_inside(slices, rows, columns, k, j, i), value, fill), out_slice < out_slices)


def warped(voxels: Tensor, grid: Grid, onto: Grid, transform: Transform, fill: float, device: Device) -> Tensor:
    """For a transform that is not `backward`."""
    nodes, out = transform.field.grid, device.zeros(*onto.shape)
    matrices = [np.linalg.inv(nodes.matrix) @ onto.matrix, np.linalg.inv(grid.matrix) @ transform.affine @ nodes.matrix]
    field = device.upload(transform.field.array).permute(3, 0, 1, 2).contiguous()
    warp_voxels(
        triton.cdiv(out.numel(), device.elements),
        voxels,
        field,
        device.upload(np.stack(matrices), np.float64),
        out,
        *voxels.shape,
        *field.shape[1:],
        *out.shape,
        float(fill),
        tile=device.elements,
    )
    return out
