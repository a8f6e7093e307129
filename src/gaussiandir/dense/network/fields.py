"""Fields on the network's nodes, which lie at every second voxel. As in `Transform`, vectors are in node units."""

import numpy as np

from gaussiandir.geometry.blocks import Box
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform


def nodes_of(box: Box) -> Box:
    """The nodes among a box of voxels that starts on one."""
    return tuple(slice(side.start // 2, (side.stop + 1) // 2) for side in box)


def node_grid(grid: Grid) -> Grid:
    return grid.lattice((0, 0, 0), 2, (np.array(grid.shape) + 1) // 2)


def at_rest(nodes: Grid) -> Volume:
    return Volume(np.zeros((*nodes.shape, 3), np.float32), nodes)


def composed(first: Volume, then: Volume) -> Volume:
    """The motion by `first` and from there by `then`, on the nodes of `first`."""
    shape = first.grid.shape
    moved, indices = first.array.astype(float), np.indices(shape, sparse=True)
    for axis in range(3):
        moved[..., axis] += indices[axis]
    # With the first nodes' indices for a world, no point has to be converted.
    outer = Transform(np.eye(4), Volume(then.array, then.grid.moved(np.linalg.inv(first.grid.matrix))))
    moved = outer.map_points(moved.reshape(-1, 3)).reshape(*shape, 3)
    for axis in range(3):
        moved[..., axis] -= indices[axis]
    return Volume(moved.astype(np.float32), first.grid)
