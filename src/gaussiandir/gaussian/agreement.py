"""How well a transform makes two images agree, on samples that the fit never saw."""

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.sampling import BUNDLE, draw_samples
from gaussiandir.geometry.resample import values_at
from gaussiandir.geometry.transform import Transform, apply

_BUNDLES = 3000


def _correlation(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation along the last axis, and the larger of the two standard deviations."""
    fixed, moving = fixed - fixed.mean(-1, keepdims=True), moving - moving.mean(-1, keepdims=True)
    fixed_spread, moving_spread = fixed.std(-1), moving.std(-1)
    return (fixed * moving).mean(-1) / (fixed_spread * moving_spread + 1e-12), np.maximum(fixed_spread, moving_spread)


def agreement(part: Part, fixed_to_moving: Transform) -> dict[str, float]:
    """Global correlation, correlation of fine detail, and the share of the region that lands in the moving image."""
    image, moving = part.alike[0].image, part.alike[1]
    bundles = draw_samples(image, part.region, 0.6 * part.plan.window, _BUNDLES, np.random.default_rng(0)).bundles
    points = apply(frame_to_world(image.grid), bundles[:, :3].transpose(0, 2, 1).reshape(-1, 3))
    indices = moving.image.grid.world_to_index(fixed_to_moving.map_points(points)).reshape(-1, BUNDLE, 3)
    values = values_at(moving.image.array, indices, np.nan)
    counts = ~np.isnan(values)
    if moving.mask:
        counts &= values_at(moving.mask.array.astype(np.float32), indices, 0) >= 0.5
    whole = counts.all(axis=1)
    if not whole.any():
        return {"correlation": 0.0, "local_correlation": 0.0, "overlap": float(counts.mean())}
    local, spreads = _correlation(bundles[whole, 3], values[whole])
    # Flat cells hold only noise, so they count little; but a few strong edges must not speak for all the rest.
    weights = np.minimum(spreads, np.quantile(spreads, 0.8)) ** 2 if np.quantile(spreads, 0.8) > 1e-4 else spreads**2
    return {
        "correlation": float(_correlation(bundles[:, 3][counts], values[counts])[0]),
        "local_correlation": float(weights @ local / (weights.sum() + 1e-20)),
        "overlap": float(counts.mean()),
    }
