"""Deep features on a lattice, and finding chosen points in the other photograph by their cosine."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import ndimage

from gaussiandir.photograph import Matches, View
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.matches import sift

_COUNT = 1000
_SIFT_SPACING = 10 / 920
_SURROUNDINGS = 6


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """`values` is shaped (rows, columns, channels). Cell (x, y) describes the pixel at (x, y) × `step` + `origin`."""

    values: np.ndarray
    step: float
    origin: float

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        return cells * self.step + self.origin

    def nearest_cells(self, pixels: np.ndarray) -> np.ndarray:
        return np.rint((pixels - self.origin) / self.step).astype(int).clip(0, len(self.values) - 1)

    def within(self, mask: np.ndarray) -> np.ndarray:
        """True for the cells whose middle lies in the mask, and which have a neighbour on every side."""
        along = np.rint(self.pixels(np.arange(1, len(self.values) - 1))).astype(int)
        return np.pad(mask[np.ix_(along, along)], 1)


class Extractor(Protocol):
    @property
    def size(self) -> int:
        """The side of the views that it takes."""

    def picture(self, view: View) -> np.ndarray:
        """What the network is shown: float32, shaped (size, size, 3), and 0 outside the field of view."""

    def features(self, picture: np.ndarray, progress: Progress) -> FeatureMap: ...


def control_points(flat: np.ndarray, mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """SIFT points of a flattened photograph that keep their distance, and as many again at random."""
    spread = np.zeros((0, 2))
    for point in sift((128 + 32 * flat).clip(0, 255).astype(np.uint8), mask, 4 * _COUNT).points:
        if len(spread) < _COUNT and np.all(np.hypot(*(spread - point).T) > _SIFT_SPACING * len(mask)):
            spread = np.vstack([spread, point])
    if not len(spread):  # Features also tell of their place in the frame, so blank photographs would match by that.
        return spread
    inside = np.argwhere(mask)[:, ::-1]
    return np.vstack([spread, random.choice(inside, min(_COUNT, len(inside)), replace=False)])


def _local_detail(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """What varies slowly tells of lighting, and of the place in the frame, which a transformer writes into features."""
    weights = inside[..., None].astype(np.float32)
    total, weight = (ndimage.gaussian_filter(each, _SURROUNDINGS, axes=(0, 1)) for each in (values * weights, weights))
    return (values - total / (weight + 1e-6)) * weights


def _comparable(*details: np.ndarray) -> list[np.ndarray]:
    """Of unit length, and partly whitened, so that a few strong directions do not decide every cosine."""
    rows = [detail.reshape(-1, detail.shape[2]) for detail in details]
    variances, directions = np.linalg.eigh(sum(each.T @ each for each in rows))
    whitening = directions / np.sqrt(variances.clip(0) + variances.mean() + 1e-12)
    whitened = ((each @ whitening).reshape(details[0].shape) for each in rows)
    return [each / (np.linalg.norm(each, axis=2, keepdims=True) + 1e-12) for each in whitened]


def _at(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return values[cells[:, 1], cells[:, 0]]


def _likest_cells(wanted: np.ndarray, values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return np.argwhere(inside)[(wanted @ values[inside].T).argmax(axis=1), ::-1]


def _peak_offsets(wanted: np.ndarray, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Between cells, by the mean of a tent and a parabola: the first suits sharp peaks, and the second round ones."""
    before, middle, after = (
        np.column_stack([(wanted * _at(values, cells + sign * axis)).sum(axis=1) for axis in np.eye(2, dtype=int)])
        for sign in (-1, 0, 1)
    )
    drops = np.maximum([middle - np.minimum(before, after), 2 * middle - before - after], 1e-6)
    return ((after - before) / (2 * drops)).clip(-1, 1).mean(axis=0)


def round_trip_matches(
    points: np.ndarray, fixed: FeatureMap, moving: FeatureMap, fixed_mask: np.ndarray, moving_mask: np.ndarray
) -> Matches:
    """Each point moves to its nearest cell. It is kept if its match's own match is that cell or one beside it."""
    in_fixed, in_moving = fixed.within(fixed_mask), moving.within(moving_mask)
    cells = np.unique(fixed.nearest_cells(points), axis=0)
    cells = cells[_at(in_fixed, cells)]
    if not (len(cells) and in_moving.any()):
        return Matches(points[:0], points[:0])
    here, there = _comparable(_local_detail(fixed.values, in_fixed), _local_detail(moving.values, in_moving))
    found = _likest_cells(_at(here, cells), there, in_moving)
    returns = np.abs(_likest_cells(_at(there, found), here, in_fixed) - cells).max(axis=1) <= 1
    cells, found = cells[returns], found[returns]
    # A peak is lopsided even in the point's own photograph, and that part of its offset is no motion.
    offsets = _peak_offsets(_at(here, cells), there, found) - _peak_offsets(_at(here, cells), here, cells)
    return Matches(fixed.pixels(cells), moving.pixels(found + offsets))
