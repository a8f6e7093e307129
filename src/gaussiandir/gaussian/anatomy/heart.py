"""Two phases of a heartbeat: one field for the heart, and a cheaper one for what lies still around it."""

from dataclasses import replace

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Anatomy, Pair, Part, surroundings, windowed_pair, within_mask
from gaussiandir.gaussian.intensities import robust_range, windowed
from gaussiandir.gaussian.plan import Plan
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import mask_on, resampled
from gaussiandir.geometry.transform import Transform

_BLUR_MM = 20.0
# The heart's field counts fully within the first distance from its middle, and not at all past the second.
_REACH_MM = 75.0, 90.0
# Cine stacks have thick slices, and no head or limb is as wide as a chest.
_THICK_MM, _CHEST_MM = 4.5, 215.0


def _change(pair: Pair) -> Volume:
    """How much the two phases differ around each place, beyond what noise makes them."""
    fixed, moving = pair.fixed, pair.farthest or pair.moving
    grid, onto = fixed.grid, Transform.linear(pair.affine, fixed.grid)
    ours, theirs = (windowed(each.image, *fixed.limits) for each in (fixed, moving))
    change = np.nan_to_num(np.abs(resampled(theirs, grid, onto, fill=np.nan).array - ours.array))
    if fixed.field_of_view:
        change *= fixed.field_of_view.array
    if moving.field_of_view:
        change *= resampled(moving.field_of_view, grid, onto, nearest=True).array
    return coarsened(Volume(np.maximum(change - np.median(change), 0), grid), _BLUR_MM)


def shows_heartbeat(pair: Pair) -> bool:
    """Whether these are thick slices through a chest that lay still, but for one place."""
    grid, subject = pair.fixed.grid, pair.fixed.subject
    is_stack = grid.spacing.max() > max(_THICK_MM, 2 * np.median(grid.spacing)) or not grid.free_axes.all()
    widths = [np.count_nonzero(subject.array.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    if pair.fixed.modality not in ("mr", "other") or not is_stack or max(widths * subject.grid.spacing) < _CHEST_MM:
        return False
    if grid.dimension == 2 and np.all(grid.spacing == 1):  # a picture in pixels
        return False
    change = _change(pair)
    return bool(change.array.max() > max(3 * np.median(change.array[mask_on(subject, change.grid)]), 0.01))


def _distance_from_heart(pair: Pair, grid: Grid) -> np.ndarray:
    """The heart is where the two phases differ most. Distances are within slices, if the stack is a short one."""
    nearby = _change(pair)
    mass = np.maximum(nearby.array - 0.5 * nearby.array.max(), 0) + 1e-12
    middle = np.tensordot(np.indices(mass.shape), mass / mass.sum(), 3) * nearby.grid.spacing
    squares = [
        np.square(indices * voxel - centre, dtype=np.float32) * (extent > 2 * _REACH_MM[0] or voxel < 3)
        for indices, voxel, centre, extent in zip(
            np.indices(grid.shape, sparse=True), grid.spacing, middle, grid.extent, strict=True
        )
    ]
    return np.sqrt(squares[0] + squares[1] + squares[2])


class Heart(Anatomy):
    words = "a beating heart in a chest at rest"

    def parts(self, pair: Pair, plan: Plan) -> list[Part]:
        fixed, moving = body = windowed_pair(pair.fixed, pair.moving, plan)
        grid = fixed.image.grid
        distance = _distance_from_heart(pair, grid)
        inside = Volume(distance < _REACH_MM[1] - 5, grid)
        low, high = robust_range(pair.fixed.image.array[mask_on(inside, pair.fixed.grid)])
        if plan.intensity_min is None and plan.intensity_max is None and low < high:
            fixed, moving = windowed_pair(pair.fixed, pair.moving, replace(plan, intensity_min=low, intensity_max=high))
        claim = Volume(np.clip((_REACH_MM[1] - distance) / (_REACH_MM[1] - _REACH_MM[0]), 0, 1), grid)
        coarser = replace(plan, spacing=2 * plan.spacing, levels=1, steps=max(plan.steps // 6, 1))
        return [
            Part("heart", fixed, moving, within_mask(inside, fixed), plan, claim),
            Part("body", *body, within_mask(surroundings(body[0].image, plan.window / 2), body[0]), coarser),
        ]
