"""Point pairs that a user placed, and that the field has to obey."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.geometry.transform import apply

# A correction is at least this many times as wide as it is long, so that it cannot fold by itself.
_WIDTH_PER_LENGTH = 1.5
# Keeps close points that disagree from flinging their surroundings apart.
_SLACK = 0.01
_ROUNDS = 20


@dataclass(frozen=True)
class PointPairs:
    """World points, shaped (n, 3). With `local` set, the field is kept only around them."""

    fixed: np.ndarray
    moving: np.ndarray
    local: bool = False

    def distance(self, matrix: np.ndarray) -> float:
        return float(np.linalg.norm(apply(matrix, self.fixed) - self.moving, axis=1).mean())

    def rigid_fit(self, moving_grid: Grid) -> np.ndarray:
        """The rigid matrix that fits best; only a shift, if the points leave the turn open."""
        fixed, moving = self.fixed - self.fixed.mean(axis=0), self.moving - self.moving.mean(axis=0)
        covariance, normals = moving.T @ fixed, (moving_grid.axes / moving_grid.spacing)[:, ~moving_grid.free_axes]
        # A single slice's normal counts as a heavy pair of its own, so that the slice is not flipped over.
        left, spreads, right = np.linalg.svd(covariance + 2 * np.linalg.norm(covariance) * normals @ normals.T)
        matrix = np.eye(4)
        if spreads[1] > 1e-3 * spreads[0]:
            matrix[:3, :3] = left * [1, 1, np.linalg.det(left @ right)] @ right
        matrix[:3, 3] = self.moving.mean(axis=0) - apply(matrix, self.fixed.mean(axis=0))
        return matrix


@dataclass(frozen=True)
class GuidedMotion:
    """The displacement that is wanted at each point, in the engine's frame."""

    points: np.ndarray
    motion: np.ndarray

    @classmethod
    def of(cls, pairs: PointPairs, frame_to_world: np.ndarray, affine: np.ndarray, free_axes: np.ndarray) -> Self:
        points = apply(np.linalg.inv(frame_to_world), pairs.fixed) * free_axes
        return cls(points, apply(np.linalg.inv(affine @ frame_to_world), pairs.moving) * free_axes - points)

    def only(self, chosen: np.ndarray) -> "GuidedMotion | None":
        return GuidedMotion(self.points[chosen], self.motion[chosen]) if chosen.any() else None

    def correction(self, field: Callable[[np.ndarray], np.ndarray], places: np.ndarray, spacing: float) -> np.ndarray:
        """A smooth motion at `places` that makes up what the field misses at the points."""
        width, amounts = self._bumps(self.motion - field(self.points), spacing)
        return _closeness(places, self.points, width) @ amounts

    def obeyed(self, field: Volume, first: np.ndarray, spacing: float) -> Volume:
        """A field in node units, whose first node is at `first`, bent until it carries the points."""
        step, motion = field.grid.spacing, field.array.copy()
        indices = (self.points - first) / step
        for _ in range(_ROUNDS):
            found = [values_at(np.ascontiguousarray(motion[..., axis]), indices, 0) for axis in range(3)]
            missed = self.motion - np.stack(found, axis=1) * step
            if np.abs(missed).max() < 0.002 * spacing:
                break
            width, amounts = self._bumps(missed, spacing)
            k, j, i = (np.exp(-0.5 * (offsets / width) ** 2) for offsets in self._offsets(field, first))
            along_rows = (i[:, :, None] * (amounts / step)[:, None]).reshape(len(amounts), -1)
            for section, closeness in zip(motion, k.T, strict=True):
                section += ((j.T * closeness) @ along_rows).reshape(section.shape)
        return Volume(motion, field.grid)

    def confined(self, field: Volume, first: np.ndarray, spacing: float) -> Volume:
        """The field near the points, fading to nothing at twice that distance."""
        nearness = np.zeros(field.grid.shape, np.float32)
        reaches = 1.25 * spacing + _WIDTH_PER_LENGTH * np.linalg.norm(self.motion, axis=1)
        for k, j, i, reach in zip(*self._offsets(field, first), reaches, strict=True):
            np.maximum(nearness, 2 - np.sqrt(k[:, None, None] ** 2 + j[:, None] ** 2 + i**2) / reach, out=nearness)
        share = np.minimum(nearness, 1)[..., None]
        return Volume(field.array * (share * share * (3 - 2 * share)), field.grid)

    def _bumps(self, missed: np.ndarray, spacing: float) -> tuple[float, np.ndarray]:
        width = max(spacing, _WIDTH_PER_LENGTH * float(np.linalg.norm(missed, axis=1).max()))
        overlaps = _closeness(self.points, self.points, width) + _SLACK * np.eye(len(missed))
        return width, np.linalg.solve(overlaps, missed)

    def _offsets(self, field: Volume, first: np.ndarray) -> list[np.ndarray]:
        """For each axis, the distance from each point to each plane of nodes."""
        grid = field.grid
        return [first[a] + np.arange(grid.shape[a]) * grid.spacing[a] - self.points[:, a, None] for a in range(3)]


def _closeness(places: np.ndarray, points: np.ndarray, width: float) -> np.ndarray:
    squares = np.square(places).sum(axis=1)[:, None] - 2 * places @ points.T + np.square(points).sum(axis=1)
    return np.exp(-0.5 * squares / width**2)
