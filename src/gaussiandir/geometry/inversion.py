"""An explicit field for an inverse, which is what files and other programs need."""

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform, slabs
from gaussiandir.geometry.unfold import covering_lattice, unfolded

_LEAST_JACOBIAN = 0.01


def explicit_inverse(transform: Transform, moving: Grid) -> Transform:
    """The inverse over the moving image, sampled twice as finely as the transform's own field."""
    if transform.is_linear:
        return Transform.linear(np.linalg.inv(transform.affine), moving)
    field = transform.field.grid
    nodes = covering_lattice(moving, field.spacing[field.free_axes].min(initial=moving.extent.max()) / 2)
    undone = np.linalg.inv(transform.affine)
    vectors = np.empty((*nodes.shape, 3), np.float32)
    for where, piece, _ in slabs(nodes):
        indices = transform.inverse().map_grid(piece, piece.moved(undone))
        vectors[where] = (indices - np.moveaxis(np.indices(piece.shape), 0, -1)) * nodes.free_axes
    if not np.isfinite(vectors).all():
        raise InputError("This transform folds, so it has no inverse. Register the images the other way round.")
    return Transform(undone, unfolded(Volume(vectors, nodes), _LEAST_JACOBIAN))
