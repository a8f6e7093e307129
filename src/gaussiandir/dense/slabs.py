"""Local work on a large tensor, done in slabs whose temporaries are small enough to be reused and to stay in cache."""

from collections.abc import Callable

from torch import Tensor

_SLAB_VOXELS = 1 << 18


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
