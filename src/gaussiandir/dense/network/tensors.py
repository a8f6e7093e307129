"""Filtering and warping tensors. Each filter looks a known distance, so tiles can join exactly.

A flow is shaped (batch, 3, slices, rows, columns), in voxels along those axes.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_AXES = (-3, -2, -1)
_SLAB_VOXELS = 1 << 18


def _add_shifted(target: Tensor, source: Tensor, axis: int, shift: int, sign: int = 1) -> None:
    """target[i] += sign × source[i + shift], repeating the edge."""
    size = source.shape[axis]
    edge = min(abs(shift), size)
    kept = size - edge
    target.narrow(axis, 0 if shift > 0 else edge, kept).add_(source.narrow(axis, edge * (shift > 0), kept), alpha=sign)
    target.narrow(axis, kept * (shift > 0), edge).add_(source.narrow(axis, (size - 1) * (shift > 0), 1), alpha=sign)


def smoothed(values: Tensor, *steps: int) -> Tensor:
    """Under the filter 1 2 1, once with its taps each of `steps` apart. It looks their sum far."""
    for step in steps:
        for axis in _AXES:
            total = 2 * values
            _add_shifted(total, values, axis, step)
            _add_shifted(total, values, axis, -step)
            values = total
    return values.mul_(1 / 64 ** len(steps))


def halved(values: Tensor) -> Tensor:
    """Every second voxel of `smoothed(values, 1)`."""
    for axis in _AXES:
        even, odd = (values.movedim(axis, 0)[start::2] for start in (0, 1))
        total = 2 * even
        total[: len(odd)] += odd
        total[1:] += odd[: len(even) - 1]
        total[0] += even[0]
        if len(even) > len(odd):
            total[-1] += even[-1]
        values = total.movedim(0, axis)
    return values.mul_(1 / 64).contiguous()


def doubled(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Linear interpolation from every second voxel back to all of `shape`."""
    for axis, size in zip(_AXES, shape, strict=True):
        wider = values.new_empty([size if n == values.ndim + axis else old for n, old in enumerate(values.shape)])
        source, target = values.movedim(axis, 0), wider.movedim(axis, 0)
        target[::2] = source
        target[1:-1:2].copy_(source[:-1]).lerp_(source[1:], 0.5)
        if size % 2 == 0:
            target[-1] = source[-1]
        values = wider
    return values


def slopes(values: Tensor) -> Tensor:
    """Central differences of one channel, as three."""
    out = values.new_zeros((len(values), 3, *values.shape[2:]))
    for channel, axis in enumerate(_AXES):
        _add_shifted(out[:, channel], values[:, 0], axis, 1)
        _add_shifted(out[:, channel], values[:, 0], axis, -1, sign=-1)
    return out.mul_(0.5)


def symmetric_solve(matrix: Tensor, right: Tensor) -> Tensor:
    """At each voxel, solve a 3×3 system given as the six channels aa, bb, cc, ab, bc, ca."""
    (aa, bb, cc, ab, bc, ca), (a, b, c) = matrix.unbind(1), right.unbind(1)
    m_aa, m_bb, m_cc = bb * cc - bc * bc, aa * cc - ca * ca, aa * bb - ab * ab
    m_ab, m_bc, m_ca = bc * ca - ab * cc, ab * ca - aa * bc, ab * bc - bb * ca
    solution = [m_aa * a + m_ab * b + m_ca * c, m_ab * a + m_bb * b + m_bc * c, m_ca * a + m_bc * b + m_cc * c]
    return torch.stack(solution, 1) / (aa * m_aa + ab * m_ab + ca * m_ca)[:, None]


def symmetric_product(matrix: Tensor, vector: Tensor) -> Tensor:
    """What `symmetric_solve` undoes."""
    (aa, bb, cc, ab, bc, ca), (a, b, c) = matrix.unbind(1), vector.unbind(1)
    return torch.stack([aa * a + ab * b + ca * c, ab * a + bb * b + bc * c, ca * a + bc * b + cc * c], 1)


def in_slabs(work: Callable[[Tensor], Tensor], values: Tensor, *, axis: int, reach: int = 0, step: int = 1) -> Tensor:
    """What `work(values)` gives, if that keeps every `step`th voxel and looks `reach` far, a multiple of `step`."""
    length = values.shape[axis]
    thickness = max(_SLAB_VOXELS * length // values[0, 0].numel() // step * step, 8 * reach, step)
    if thickness >= length or values.is_cuda:
        return work(values)
    out = None
    for start in range(0, length, thickness):
        first, last = max(start - reach, 0), min(start + thickness + reach, length)
        piece = work(values.narrow(axis, first, last - first))
        if out is None:
            out = piece.new_empty([-(-length // step) if n == axis else size for n, size in enumerate(piece.shape)])
        count = min(thickness // step, out.shape[axis] - start // step)
        out.narrow(axis, start // step, count).copy_(piece.narrow(axis, (start - first) // step, count))
    assert out is not None
    return out


def voxel_indices(shape: tuple[int, ...], device: torch.device | None = None) -> Tensor:
    lines = [torch.arange(size, dtype=torch.float32, device=device) for size in shape]
    return torch.stack(torch.meshgrid(*lines, indexing="ij"))[None]


def sampled(values: Tensor, indices: Tensor) -> Tensor:
    """Linear interpolation at continuous indices, shaped as a flow is. Beyond the volume its edge holds."""
    scale = indices.new_tensor([2 / max(size - 1, 1) for size in values.shape[:1:-1]])
    places = indices.flip(1).movedim(1, -1) * scale - 1
    return functional.grid_sample(values, places, padding_mode="border", align_corners=True)


def warped(values: Tensor, flow: Tensor) -> Tensor:
    return sampled(values, voxel_indices(tuple(flow.shape[2:]), flow.device) + flow)
