"""Matching patches of vessels between two photographs that are nearly aligned."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from gaussiandir.retina.alignment import Matches, PointMap
from gaussiandir.retina.photograph import View
from gaussiandir.retina.vessels import vessel_map

_NODE_STEP = 8
_PATCHES_ACROSS = 12
_LEAST_INSIDE = 0.7


@dataclass(frozen=True, eq=False)
class Overlay:
    """The moving view laid on the fixed one, by a map between the photographs' pixels."""

    fixed: View
    moving: View
    fixed_to_moving: PointMap

    @cached_property
    def _places(self) -> np.ndarray:
        # The map is smooth, so it is computed on a lattice that reaches one node past every side.
        count = self.fixed.size // _NODE_STEP + 3
        along = (np.arange(count) - 0.5) * _NODE_STEP - 0.5
        nodes = self.fixed.to_photograph(np.stack(np.meshgrid(along, along), axis=-1))
        places = np.nan_to_num(self.moving.from_photograph(self.fixed_to_moving(nodes)), nan=-1e4).clip(-1e4, 1e4)
        dense = cv2.resize(places.astype(np.float32), (count * _NODE_STEP,) * 2, interpolation=cv2.INTER_LINEAR)
        return dense[_NODE_STEP:, _NODE_STEP:][: self.fixed.size, : self.fixed.size]

    def laid(self, image: np.ndarray) -> np.ndarray:
        """An image of the moving view, on the fixed view."""
        return cv2.remap(image, self._places, None, cv2.INTER_LINEAR)

    @cached_property
    def shared(self) -> np.ndarray:
        return self.fixed.mask & (self.laid(self.moving.mask.astype(np.float32)) > 0.5)

    @cached_property
    def vessels(self) -> tuple[np.ndarray, np.ndarray]:
        return vessel_map(self.fixed), self.laid(vessel_map(self.moving))

    def correlation(self) -> float:
        fixed, moving = (image[self.shared] for image in self.vessels)
        return float(np.corrcoef(fixed, moving)[0, 1]) if len(fixed) and fixed.std() * moving.std() > 0 else 0.0


def _peak(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """The highest score's (x, y), between pixels. One on the rim is no peak, and scores 0."""
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if not (0 < x < scores.shape[1] - 1 and 0 < y < scores.shape[0] - 1):
        return np.array([x, y], float), 0.0
    before, after = np.array([scores[y, x - 1], scores[y - 1, x]]), np.array([scores[y, x + 1], scores[y + 1, x]])
    return [x, y] + (after - before) / np.maximum(2 * (2 * best - before - after), 1e-6), best


def patch_matches(overlay: Overlay, reach: int, stride: float = 0.5) -> tuple[Matches, np.ndarray]:
    """For each patch of the overlap, its best place within `reach` view pixels, and the correlation there.

    Patches are `stride` of their side apart. The matches are in the photographs' pixels.
    """
    side = overlay.fixed.size // _PATCHES_ACROSS
    fixed, moving = (np.pad(image * overlay.shared, side + reach) for image in overlay.vessels)
    inside = cv2.boxFilter(np.pad(overlay.shared, side + reach).astype(np.float32), -1, (side, side), anchor=(0, 0))
    starts = range(reach + side // 2, len(fixed) - side - reach, round(side * stride))
    rows = []
    for top, left in ((top, left) for top in starts for left in starts if inside[top, left] > _LEAST_INSIDE):
        patch = fixed[top : top + side, left : left + side]
        around = moving[top - reach : top + side + reach, left - reach : left + side + reach]
        place, score = _peak(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED))
        rows.append([left, top, *place, score])
    table = np.reshape(rows, (-1, 5))
    centres = table[:, :2] + (side - 1) / 2 - side - reach
    to_photograph = overlay.fixed.to_photograph
    return Matches(
        to_photograph(centres), overlay.fixed_to_moving(to_photograph(centres + table[:, 2:4] - reach))
    ), table[:, 4]
