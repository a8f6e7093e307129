"""Separable blurring and shrinking, and the connected components of a mask."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gaussiandir.compiled.kernels import inlined, kernel, prange, serial_kernel
from gaussiandir.geometry.grid import Volume


@kernel
def _filter_middle_axis(source: np.ndarray, taps: np.ndarray, step: int, target: np.ndarray) -> None:
    """Convolve along the middle axis and keep every `step`th value, repeating the edge."""
    outer, length, inner = source.shape
    kept, reach = target.shape[1], len(taps) // 2
    for job in prange(outer * kept):
        block, position = job // kept, job % kept
        row = target[block, position]
        for tap in range(len(taps)):
            weight = taps[tap]
            source_row = source[block, min(max(position * step + tap - reach, 0), length - 1)]
            for column in range(inner):
                row[column] += weight * source_row[column]


def _filter_axis(array: np.ndarray, axis: int, taps: np.ndarray, step: int) -> np.ndarray:
    if axis == array.ndim - 1:  # the kernel vectorises across the axes that follow
        return _filter_axis(array.swapaxes(-1, -2), axis - 1, taps, step).swapaxes(-1, -2)
    before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    source = np.ascontiguousarray(array, np.float32).reshape(math.prod(before), length, -1)
    target = np.zeros((len(source), (length - 1) // step + 1, source.shape[2]), np.float32)
    _filter_middle_axis(source, taps.astype(np.float32), step, target)
    return target.reshape(*before, -1, *after)


def blurred(volume: Volume, sigma: ArrayLike, steps: ArrayLike = 1) -> Volume:
    """A float32 copy under a Gaussian blur of `sigma` millimetres, keeping every `steps`th voxel of each axis."""
    array, steps = volume.array, np.broadcast_to(steps, 3)
    for axis, (width, step) in enumerate(zip(np.asarray(sigma) / volume.grid.spacing, steps, strict=True)):
        if array.shape[axis] > 1 and (width > 0.25 or step > 1):
            reach = math.ceil(2.5 * width)
            taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(width, 1e-6)) ** 2)
            array = _filter_axis(array, axis, taps / taps.sum(), int(step))
    return Volume(np.ascontiguousarray(array, np.float32), volume.grid.lattice((0, 0, 0), steps, array.shape[:3]))


def doubled(array: np.ndarray, axis: int) -> np.ndarray:
    """The array with the mean of each two neighbours along an axis put between them."""
    source = np.moveaxis(array, axis, 0)
    target = np.empty((*array.shape[:axis], 2 * len(source) - 1, *array.shape[axis + 1 :]), array.dtype)
    along = np.moveaxis(target, axis, 0)
    along[::2], along[1::2] = source, 0.5 * (source[:-1] + source[1:])
    return target


def coarsened(volume: Volume, sigma: float) -> Volume:
    """A blurred copy with as few voxels as that blur needs."""
    most = np.maximum(np.array(volume.grid.shape) // 8, 1)
    return blurred(volume, sigma, np.clip((sigma / volume.grid.spacing + 0.01).astype(int), 1, most))


@inlined
def _root(parents: np.ndarray, piece: int) -> int:
    while parents[piece] != piece:
        parents[piece] = parents[parents[piece]]
        piece = parents[piece]
    return piece


@serial_kernel
def _label(mask: np.ndarray, joins: np.ndarray, labels: np.ndarray, parents: np.ndarray) -> int:
    count = 0
    for k in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            for i in range(mask.shape[2]):
                if not mask[k, j, i]:
                    continue
                own = labels[k, j, i - 1] if i and joins[2] else 0
                if not own:
                    own = count = count + 1
                    parents[own] = own
                labels[k, j, i] = own
                for other in (labels[k - 1, j, i] * (k > 0) * joins[0], labels[k, j - 1, i] * (j > 0) * joins[1]):
                    if other and parents[other] != parents[own]:
                        a, b = _root(parents, own), _root(parents, other)
                        parents[max(a, b)] = min(a, b)
    found = 0
    for piece in range(1, count + 1):  # a parent comes before its children, so it already holds its final number
        is_root = parents[piece] == piece
        found += is_root
        parents[piece] = found if is_root else parents[parents[piece]]
    flat = labels.reshape(-1)
    for voxel in range(len(flat)):
        flat[voxel] = parents[flat[voxel]]
    return found


def labelled(mask: np.ndarray, apart: int | None = None) -> tuple[np.ndarray, int]:
    """Each voxel's piece, from 1, and their count. Voxels join by their faces, but not along the axis `apart`."""
    # Importing SciPy's labelling would take a tenth of a whole registration's time.
    labels, parents = np.zeros(mask.shape, np.int32), np.zeros(mask.size + 1, np.int32)
    return labels, _label(np.ascontiguousarray(mask), np.arange(3) != apart, labels, parents)
