"""Fields on nodes that lie at every second voxel. As in `Transform`, vectors are in node units."""

import numpy as np

from gaussiandir.compiled.kernels import kernel, prange
from gaussiandir.compiled.vectors import apply_matrix, minus, plus, vector_at
from gaussiandir.geometry.blocks import Box
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import displaced

LONGEST_FLOW = 8.0  # of one pass, in voxels


def nodes_of(box: Box) -> Box:
    """The nodes among a box of voxels that starts on one."""
    return tuple(slice(side.start // 2, (side.stop + 1) // 2) for side in box)


def node_grid(grid: Grid) -> Grid:
    return grid.lattice((0, 0, 0), 2, (np.array(grid.shape) + 1) // 2)


def at_rest(nodes: Grid) -> Volume:
    return Volume(np.zeros((*nodes.shape, 3), np.float32), nodes)


@kernel
def _compose(first: np.ndarray, then: np.ndarray, there: np.ndarray, back: np.ndarray, out: np.ndarray) -> None:
    slices, rows, columns, _ = first.shape
    for row in prange(slices * rows):
        k, j = np.int64(row) // rows, np.int64(row) % rows
        for i in range(columns):
            node = float(k), float(j), float(i)
            moved = displaced(then, apply_matrix(there, plus(node, 1.0, vector_at(first, k, j, i))))
            out[k, j, i, 0], out[k, j, i, 1], out[k, j, i, 2] = minus(apply_matrix(back, moved), node)


def composed(first: Volume, then: Volume) -> Volume:
    """The motion by `first` and from there by `then`, on the nodes of `first`."""
    there, out = np.linalg.inv(then.grid.matrix) @ first.grid.matrix, np.empty(first.array.shape, np.float32)
    _compose(
        *(np.ascontiguousarray(each.array, np.float32) for each in (first, then)), there, np.linalg.inv(there), out
    )
    return Volume(out, first.grid)
