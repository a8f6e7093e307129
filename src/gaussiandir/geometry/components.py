"""Connected pieces of a mask. Importing SciPy's labelling would take a tenth of a whole registration's time."""

import numpy as np

from gaussiandir.compiled.kernels import inlined, serial_kernel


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
    labels, parents = np.zeros(mask.shape, np.int32), np.zeros(mask.size + 1, np.int32)
    return labels, _label(np.ascontiguousarray(mask), np.arange(3) != apart, labels, parents)
