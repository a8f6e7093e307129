"""A result's motion where it has any. Another system's registration may leave places undefined."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.workflows.result import Result, mapping_of, undefined_at


@dataclass(frozen=True)
class DefinedMapping:
    """Fixed points to moving points. NaN stays NaN, and a point without a defined motion becomes NaN."""

    result: Result

    def map_points(self, points: np.ndarray) -> np.ndarray:
        known, moved = np.isfinite(points).all(axis=1), np.full(points.shape, np.nan)
        known[known] = ~undefined_at(self.result, points[known])
        if known.any():
            moved[known] = mapping_of(self.result, "fixed")[0].map_points(points[known])
        return moved
