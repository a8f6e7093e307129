"""Smooth random warps, whose true displacement a registration can be scored against."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gaussiandir.errors import InputError
from gaussiandir.geometry.filters import blurred
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform, jacobian_determinants

_NODES_PER_SIGMA = 4
_LEAST_JACOBIAN = 0.2
_SCORED_POINTS = 200_000


@dataclass(frozen=True, eq=False)
class RandomWarp:
    """A warp of a grid. `indices` sample the tissue that it keeps on the grid; `sigma` is its smoothness in voxels."""

    fixed_to_moving: Transform
    grid: Grid
    indices: np.ndarray
    sigma: float

    @property
    def points(self) -> np.ndarray:
        return self.grid.index_to_world(self.indices)

    def deformed(self, volume: Volume) -> Volume:
        """The moving image that belongs to a fixed one."""
        return resampled(volume, self.grid, self.fixed_to_moving.inverse(), fill=float(np.nanmin(volume.array)))

    def errors(self, found: np.ndarray) -> np.ndarray:
        """How many voxels each of `points` is from its true place, given the world points that it was taken to."""
        true = self.fixed_to_moving.map_points(self.points)
        return np.linalg.norm(self.grid.world_to_index(found) - self.grid.world_to_index(true), axis=1)


def tissue_mask(volume: Volume) -> np.ndarray:
    """By Otsu's threshold on the square root of the brightness, slightly blurred and with its top clipped."""
    from skimage.filters import threshold_otsu

    smooth = blurred(Volume(np.nan_to_num(volume.array, posinf=0, neginf=0), volume.grid), volume.grid.spacing).array
    values = smooth.ravel()[:: 1 + 2 * (smooth.size // 4_000_000)]
    floor = np.percentile(values, 1)
    above = values[values > floor] - floor
    if not above.size:
        return np.zeros(smooth.shape, bool)
    # On a linear scale the threshold falls between bright and dim tissue, and the harder part would go unscored.
    roots = np.sqrt(np.clip(values - floor, 0, np.percentile(above, 99)))
    return smooth > floor + threshold_otsu(roots) ** 2


def random_warp(
    grid: Grid, tissue: np.ndarray, voxels: float, *, seed: int = 0, sigma: float | None = None
) -> RandomWarp:
    """Blurred Gaussian noise, scaled so that the tissue moves by `voxels` on average, and in places by twice that.

    Lengths count each axis in its own voxels. The blur is `sigma` voxels, by default 12 or three times the motion,
    whichever is more. It is widened until the warp shrinks nothing below a fifth of its volume, so nothing folds.
    """
    inside = np.flatnonzero(tissue)
    if not inside.size:
        raise InputError("No tissue stands out from the background. Give a volume with bright tissue in it.")
    random = np.random.default_rng(seed)
    chosen = random.choice(inside, min(inside.size, _SCORED_POINTS), replace=False)
    indices = np.column_stack(np.unravel_index(chosen, grid.shape))
    points, sigma = grid.index_to_world(indices), sigma or max(12.0, 3.0 * voxels)
    while True:
        noise = _smooth_noise(grid, sigma, margin=4 * voxels + 2, random=random)
        motion = grid.world_to_index(Transform(np.eye(4), noise).map_points(points)) - indices
        scale = float(voxels / np.linalg.norm(motion, axis=1).mean())
        warp = Transform(np.eye(4), Volume(noise.array * scale, noise.grid))
        # Between the nodes, where the slopes are those of one cell.
        cells = noise.grid.lattice((0.25, 0.25, 0.25), 0.5, 2 * (np.array(noise.grid.shape) - 1))
        if jacobian_determinants(warp, cells).array.min() >= _LEAST_JACOBIAN:
            break
        sigma *= 1.1
    kept = grid.contains(warp.map_points(points))
    if kept.mean() < 0.5:
        raise InputError(
            f"A warp of {voxels:g} voxels takes most of the tissue out of the volume. Choose a smaller one."
        )
    return RandomWarp(warp, grid, indices[kept], sigma)


def _smooth_noise(grid: Grid, sigma: float, margin: float, random: np.random.Generator) -> Volume:
    """On nodes that reach `margin` voxels beyond the grid, as the field ends with them."""
    step, reach = sigma / _NODES_PER_SIGMA, 3 * _NODES_PER_SIGMA
    shape = np.ceil((np.array(grid.shape) - 1 + 2 * margin) / step).astype(int) + 1
    noise = random.standard_normal((*(shape + 2 * reach), 3), np.float32)
    smooth = ndimage.gaussian_filter(noise, _NODES_PER_SIGMA, radius=reach, axes=(0, 1, 2))
    vectors = smooth[reach:-reach, reach:-reach, reach:-reach] * grid.free_axes
    return Volume(np.ascontiguousarray(vectors), grid.lattice(np.full(3, -margin), step, shape))
