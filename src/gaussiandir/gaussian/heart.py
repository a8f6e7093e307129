"""Two phases of a heartbeat: one field for the heart, and a cheaper one for what lies still around it."""

from dataclasses import replace

import numpy as np

from gaussiandir.gaussian.intensities import Scan, robust_range
from gaussiandir.gaussian.parts import Part, surroundings, windowed_pair, within_mask
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.settings import Settings

_BLUR_MM = 20.0
# The heart's field counts fully within the first distance from its middle, and not at all past the second.
_REACH_MM = 75.0, 90.0


def _distance_from_heart(fixed: Volume, moving: Volume) -> np.ndarray:
    """The heart is where the two phases differ most. Distances are within slices, if the stack is a short one."""
    grid = fixed.grid
    change = np.nan_to_num(np.abs(resampled(moving, grid, fill=np.nan).array - fixed.array))
    nearby = coarsened(Volume(change, grid), _BLUR_MM)
    mass = np.maximum(nearby.array - 0.5 * nearby.array.max(), 0) + 1e-12
    middle = np.tensordot(np.indices(mass.shape), mass / mass.sum(), 3) * nearby.grid.spacing
    squares = [
        np.square(indices * voxel - centre, dtype=np.float32) * (extent > 2 * _REACH_MM[0] or voxel < 3)
        for indices, voxel, centre, extent in zip(
            np.indices(grid.shape, sparse=True), grid.spacing, middle, grid.extent, strict=True
        )
    ]
    return np.sqrt(squares[0] + squares[1] + squares[2])


def heart_and_body(fixed: Scan, moving: Scan, settings: Settings, farthest: Scan | None = None) -> list[Part]:
    """`farthest` is a phase to find the heart by, in place of the moving one."""
    assert settings.spacing and settings.window
    body, grid = windowed_pair(fixed, moving, settings), fixed.image.grid
    differing = windowed_pair(fixed, farthest, settings) if farthest else body
    distance = _distance_from_heart(differing[0].image, differing[1].image)
    inside = distance < _REACH_MM[1] - 5
    low, high = robust_range(fixed.image.array[inside])
    if settings.intensity_min is None and settings.intensity_max is None and low < high:
        fixed, moving = windowed_pair(fixed, moving, replace(settings, intensity_min=low, intensity_max=high))
    else:
        fixed, moving = body
    claim = Volume(np.clip((_REACH_MM[1] - distance) / (_REACH_MM[1] - _REACH_MM[0]), 0, 1), grid)
    coarser = replace(settings, spacing=2 * settings.spacing, levels=1, steps=max(settings.steps // 6, 1))
    return [
        Part("heart", fixed, moving, within_mask(Volume(inside, grid), fixed), settings, claim),
        Part("body", *body, surroundings(body[0].image, settings.window / 2), coarser),
    ]
