"""Correlation within cubic regions of a fixed image, as a transform carries them into a moving one."""

import numpy as np

from gaussiandir.compiled.kernels import kernel, prange
from gaussiandir.compiled.vectors import apply_matrix
from gaussiandir.geometry.displace import displaced
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import value_at
from gaussiandir.geometry.transform import Transform

# Of intensities in 0..1. Where both images are flatter than this, there is nothing to judge by.
_FLAT_VARIANCE = 0.005**2


@kernel
def _add_up(
    fixed: np.ndarray,
    moving: np.ndarray,
    field: np.ndarray,
    matrices: np.ndarray,
    boxes: np.ndarray,
    step: int,
    means: np.ndarray,
) -> None:
    to_nodes, to_moving = matrices[0], matrices[1]
    for n in prange(len(boxes)):
        count = x = y = xx = yy = xy = 0.0
        for k in range(boxes[n, 0, 0], boxes[n, 1, 0], step):
            for j in range(boxes[n, 0, 1], boxes[n, 1, 1], step):
                for i in range(boxes[n, 0, 2], boxes[n, 1, 2], step):
                    node = apply_matrix(to_nodes, (float(k), float(j), float(i)))
                    place = apply_matrix(to_moving, displaced(field, node))
                    a, b = float(fixed[k, j, i]), value_at(moving, place[0], place[1], place[2], -1.0)
                    if b >= 0:
                        count, x, y, xx, yy, xy = count + 1, x + a, y + b, xx + a * a, yy + b * b, xy + a * b
        count = max(count, 1)
        means[n, 0], means[n, 1], means[n, 2] = x / count, y / count, xx / count
        means[n, 3], means[n, 4] = yy / count, xy / count


def region_correlations(
    fixed: Volume, moving: Volume, transform: Transform, boxes: np.ndarray, step: int = 1
) -> np.ndarray:
    """Over every `step`th voxel of boxes shaped (n, start and stop, 3). It is 0 where both images are flat.

    Voxels that land beyond the moving image are left out.
    """
    nodes, means = transform.field.grid.matrix, np.empty((len(boxes), 5))
    matrices = [np.linalg.inv(nodes) @ fixed.grid.matrix, np.linalg.inv(moving.grid.matrix) @ transform.affine @ nodes]
    _add_up(
        fixed.array, moving.array, transform.field.array, np.array(matrices), np.ascontiguousarray(boxes), step, means
    )
    x, y, xx, yy, xy = means.T
    variances = np.maximum([xx - x * x, yy - y * y], 0)
    return np.where(variances.max(axis=0) > _FLAT_VARIANCE, (xy - x * y) / np.sqrt(variances.prod(axis=0) + 1e-16), 0)
