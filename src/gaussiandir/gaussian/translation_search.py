"""The best overall shift between two images, however far apart they start."""

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform, apply

_VOXELS_ACROSS = 28
_LEAST_OVERLAP = 0.3


def _box_around(corners: np.ndarray, like: Grid, side: float) -> Grid:
    """A grid of cubes parallel to `like` that holds the given world points."""
    indices, free = like.world_to_index(corners), like.free_axes
    step = np.where(free, side / like.spacing, 1)
    counts = np.ptp(indices, axis=0) // step + 1
    return like.lattice(np.where(free, indices.min(axis=0), 0), step, np.where(free, counts, 1))


def best_shift(fixed: Volume, moving: Volume, start: np.ndarray) -> np.ndarray:
    """`start` after the shift that correlates the images best where they overlap; an FFT tries them all."""
    side = max(fixed.grid.extent.max(), moving.grid.extent.max()) / _VOXELS_ACROSS
    fixed_box = _box_around(fixed.grid.corners, fixed.grid, side)
    moving_box = _box_around(apply(np.linalg.inv(start), moving.grid.corners), fixed.grid, side)
    f = resampled(fixed, fixed_box, fill=np.nan).array.astype(float)
    m = resampled(moving, moving_box, Transform.linear(start, moving_box), fill=np.nan).array.astype(float)
    size, axes = tuple(np.add(f.shape, m.shape) - 1), (0, 1, 2)

    def spectra(values: np.ndarray) -> list[np.ndarray]:
        return [np.fft.rfftn(np.where(np.isnan(values), 0, values**power), size, axes) for power in range(3)]

    of_fixed, of_moving = spectra(f), spectra(m)

    def summed(fixed_power: int, moving_power: int) -> np.ndarray:
        return np.fft.irfftn(of_fixed[fixed_power].conj() * of_moving[moving_power], size, axes)

    count, sum_f, sum_m = np.maximum(summed(0, 0), 1), summed(1, 0), summed(0, 1)
    spreads = (summed(2, 0) - sum_f**2 / count + 1e-3 * count) * (summed(0, 2) - sum_m**2 / count + 1e-3 * count)
    overlap = count / count.max()
    score = (summed(1, 1) - sum_f * sum_m / count) / np.sqrt(np.maximum(spreads, 1e-12)) * overlap**0.25
    peak = np.array(np.unravel_index(np.argmax(np.where(overlap > _LEAST_OVERLAP, score, -np.inf)), size))
    shift = np.eye(4)
    shift[:3, 3] = moving_box.index_to_world(np.where(peak < m.shape, peak, peak - size)) - fixed_box.origin
    return start @ shift
