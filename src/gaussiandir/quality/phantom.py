"""A synthetic pair of chest CT scans whose motion is known exactly.

The anatomy is defined breathed out, as the moving scan shows it. The fixed scan shows at each point what the
anatomy holds at `fixed_to_moving` of that point, so the truth owes nothing to an inversion.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.quality.phantom_anatomy import SPINE_Y, TUMOUR_CENTRE, lungs, paint_chest
from gaussiandir.quality.phantom_motion import DEEPEST_BREATH, Breath
from gaussiandir.quality.phantom_vessels import LungInterior, Vessel, grow_vessels

_LANDMARKS = 200
_NOISE = 12.0
_INFLATION_PER_MM = 0.012
_VOXELS_AT_ONCE = 32768  # few enough to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Phantom:
    """Inhale (fixed) and exhale (moving) in Hounsfield units, with labels as in `phantom_anatomy.Label`.

    The landmarks are vessel branchings, in LPS millimetres, shaped (n, 3); z is 0 in a 2D phantom.
    """

    fixed: Volume
    moving: Volume
    fixed_labels: Volume
    moving_labels: Volume
    fixed_points: np.ndarray
    moving_points: np.ndarray
    breath: Breath

    def fixed_to_moving(self, points: ArrayLike) -> np.ndarray:
        """The true motion of world points shaped (..., 3)."""
        grid = self.fixed.grid
        return _to_world(self.breath.inhale_to_exhale(_to_chest(np.asarray(points, float), grid)), grid)


def breathing_phantom(grid: Grid | None = None, *, seed: int = 0, depth: float = 14.0) -> Phantom:
    """A chest of about 305 × 215 × 260 mm around the grid's centre, whose diaphragm moves `depth` mm.

    A 2D grid gets a coronal section, head up, that moves within its plane. The seed sets the vessels and the noise.
    """
    if not 0 <= depth <= DEEPEST_BREATH:
        raise InputError(f"A breath cannot be {depth} mm deep. Choose a depth from 0 to {DEEPEST_BREATH:g} mm.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Choose one that is 0 or more.")
    if grid is None:
        grid = Grid((104, 96, 128), 2.5 * np.eye(3)[::-1], np.array([-158.75, -118.75, -128.75]))
    random, coronal = np.random.default_rng(seed), grid.dimension == 2
    breath, vessels = Breath.of_depth(depth, coronal=coronal), grow_vessels(random, coronal=coronal)
    interior = LungInterior(vessels, random, _voxel_size(grid))
    fixed_points, moving_points = _landmarks(vessels, breath, grid, random)
    fixed, fixed_labels = _scan(grid, interior, breath, random)
    moving, moving_labels = _scan(grid, interior, None, random)
    return Phantom(fixed, moving, fixed_labels, moving_labels, fixed_points, moving_points, breath)


def _scan(
    grid: Grid, interior: LungInterior, inhaled: Breath | None, random: np.random.Generator
) -> tuple[Volume, Volume]:
    values, labels = np.empty(grid.shape, np.int16), np.empty(grid.shape, np.uint8)
    inflation = 1 + _INFLATION_PER_MM * inhaled.amplitude if inhaled else 1.0
    for first in range(0, values.size, _VOXELS_AT_ONCE):
        run = slice(first, min(first + _VOXELS_AT_ONCE, values.size))
        indices = np.column_stack(np.unravel_index(np.arange(run.start, run.stop), grid.shape))
        points = np.ascontiguousarray(_to_chest(grid.index_to_world(indices), grid), np.float32)
        if inhaled:
            points = inhaled.inhale_to_exhale(points)
        clean, labels.ravel()[run] = paint_chest(
            points, lambda inside: interior.values(inside, inflation), 1.3 * _voxel_size(grid)
        )
        values.ravel()[run] = np.maximum(np.rint(clean + _NOISE * random.standard_normal(len(clean))), -1024)
    return Volume(values, grid), Volume(labels, grid)


def _landmarks(
    vessels: list[Vessel], breath: Breath, grid: Grid, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Branchings that stand clear of the lung's edge and of the tumour, and that both scans show."""
    forks = np.array([vessel.end for vessel in vessels if vessel.forks])
    forks = forks[(lungs(*forks.T) < -4) & (np.linalg.norm(forks - TUMOUR_CENTRE, axis=1) > 17)]
    fixed, moving = _to_world(breath.exhale_to_inhale(forks.T), grid), _to_world(forks.T, grid)
    chosen = random.permutation(np.flatnonzero(grid.contains(fixed) & grid.contains(moving)))[:_LANDMARKS]
    return fixed[chosen], moving[chosen]


def _voxel_size(grid: Grid) -> float:
    return float(grid.spacing[-grid.dimension :].prod() ** (1 / grid.dimension))


def _to_chest(points: np.ndarray, grid: Grid) -> np.ndarray:
    """From world points shaped (..., 3) to the anatomy's, shaped (3, ...)."""
    x, y, z = np.moveaxis(points - grid.centre, -1, 0)
    return np.stack([x, z + SPINE_Y, -y] if grid.dimension == 2 else [x, y, z])


def _to_world(points: np.ndarray, grid: Grid) -> np.ndarray:
    x, y, z = points
    return np.stack([x, -z, y - SPINE_Y] if grid.dimension == 2 else [x, y, z], axis=-1) + grid.centre
