"""How well a transform makes two images agree, on samples that the fit never saw."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.sampling import BUNDLE
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.geometry.transform import Transform


def _correlation(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation along the last axis, and the larger of the two standard deviations."""
    fixed, moving = fixed - fixed.mean(-1, keepdims=True), moving - moving.mean(-1, keepdims=True)
    fixed_spread, moving_spread = fixed.std(-1), moving.std(-1)
    return (fixed * moving).mean(-1) / (fixed_spread * moving_spread + 1e-12), np.maximum(fixed_spread, moving_spread)


@dataclass(frozen=True)
class _Cells:
    local: np.ndarray  # each one's correlation
    weights: np.ndarray  # zero where it does not land wholly in the moving image
    overall: float
    overlap: float


def _compared(part: Part, fixed_to_moving: Transform) -> _Cells:
    (points, fixed), moving = part.held_out, part.comparable[1]
    indices = moving.image.grid.world_to_index(fixed_to_moving.map_points(points)).reshape(-1, BUNDLE, 3)
    values = values_at(moving.image.array, indices, np.nan)
    counts = ~np.isnan(values)
    if moving.mask:
        counts &= nearest_values(moving.mask.array, indices, False)
    whole = counts.all(axis=1)
    if not whole.any():
        return _Cells(np.zeros(len(whole)), np.zeros(len(whole)), 0.0, float(counts.mean()))
    local, spreads = _correlation(fixed, np.nan_to_num(values))
    # Flat cells hold only noise, so they count little; but a few strong edges must not speak for all the rest.
    usual = np.quantile(spreads[whole], 0.8)
    weights = whole * (np.minimum(spreads, usual) if usual > 1e-4 else spreads) ** 2
    overall = float(_correlation(fixed[counts], values[counts])[0])
    return _Cells(local, weights / (weights.sum() + 1e-20), overall, float(counts.mean()))


def agreement(part: Part, fixed_to_moving: Transform) -> dict[str, float]:
    """Global correlation, correlation of fine detail, and the share of the region that lands in the moving image."""
    cells = _compared(part, fixed_to_moving)
    local = float(cells.weights @ cells.local)
    return {"correlation": cells.overall, "local_correlation": local, "overlap": cells.overlap}


def improves_on(part: Part, deformable: Transform, linear: Transform, times: float = 1) -> bool:
    """Whether a field explains more than noise and interpolation: a little everywhere, or a lot in some place."""
    after, before = _compared(part, deformable), _compared(part, linear)
    weights, gains = np.minimum(after.weights, before.weights), after.local - before.local
    marked = weights @ (gains > 0.25) - weights @ (gains < -0.25)
    left = weights @ (1 - before.local)
    return bool(weights @ gains > times * (0.1 * left + 0.003) or marked > times * (0.05 * left + 0.01))
