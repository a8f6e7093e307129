"""Poses of one scan within another, refined and scored against each other."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaussiandir.gaussian.intensities import Scan, coarsened_scan, windowed
from gaussiandir.gaussian.linear.refinement import Candidate, Windows
from gaussiandir.gaussian.linear.search import ShiftSearch
from gaussiandir.gaussian.sampling import draw_samples
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.linear import linear_motion
from gaussiandir.geometry.resample import mask_on

# Soft tissue gets half of the range, or air and bone would be all that counts.
_CT_SCALE = (-1000, -200, 200, 1000), (0, 0.3, 0.8, 1)
_MOST_SHIFTS = 100_000
# Poses closer than this share of the subject's radius are the same one.
_DISTINCT = 0.25
_LOPSIDED = 1.5


@dataclass(frozen=True)
class Pose:
    """One way for the scans to lie: rigidly, and let free to scale and shear."""

    rigid: Candidate
    stretched: Candidate

    @property
    def score(self) -> float:
        """Two subjects need the stretching, but it flatters a wrong pose too."""
        return (self.rigid.score + self.stretched.score) / 2

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.rigid.affine) < 0)

    def converted(self, after: np.ndarray, invert: bool) -> "Pose":
        def convert(candidate: Candidate) -> Candidate:
            affine = after @ candidate.affine
            return replace(candidate, affine=np.linalg.inv(affine) if invert else affine)

        return Pose(convert(self.rigid), convert(self.stretched))


def _comparable(survey: Survey, blur: float) -> Scan:
    """A blurred copy with values from 0 to 1."""
    scan = survey.scan
    steps = np.clip((blur / survey.grid.spacing + 0.01).astype(int), 1, np.maximum(np.array(survey.grid.shape) // 8, 1))
    # Shrunk before it is scaled, which is cheaper, but no further than keeps thin bone and air from spilling over.
    image = blurred(scan.image, np.where(steps > 1, 0.5 * blur, 0), steps)
    if survey.modality == "ct":
        image = Volume(np.interp(image.array, *_CT_SCALE).astype(np.float32), image.grid)
    else:
        image = windowed(image, *survey.limits)
    mask = scan.mask and Volume(scan.mask.array[:: steps[0], :: steps[1], :: steps[2]].astype(np.float32), image.grid)
    return Scan(blurred(image, 0.8 * blur), mask)


class Contest:
    """Matrices take points of the first scan, which should be the smaller, to the second."""

    def __init__(self, small: Survey, large: Survey, start: np.ndarray, seed: int) -> None:
        self._surveys, self.start, self._random = (small, large), start, np.random.default_rng(seed)
        # A mask has only its outline, which takes wide windows to meet.
        self._size = max(small.size * (1 + (small.modality == "mask")), 36 * float(small.grid.spacing.min()))
        sharp = [_comparable(each, self._size / 64) for each in self._surveys]
        self._blurred = [coarsened_scan(scan, self._size / 28) for scan in sharp]
        self._coarse = self._windows(self._blurred, self._size / 3.2, 192)
        self._fine = self._windows(sharp, self._size / 6.5, 1024)
        self._poses: list[Pose] = []

    def _windows(self, scans: list[Scan], window: float, count: int) -> Windows:
        small = self._surveys[0]
        near = coarsened(small.subject, window / 6)
        region = near.array > min(0.15, 0.5 * near.array.max())
        if small.scan.mask and (within := region & mask_on(small.scan.mask, near.grid)).any():
            region = within
        samples = draw_samples(scans[0].image, Volume(region, near.grid), window, count, self._random)
        return Windows(samples, small.grid, scans[1])

    @cached_property
    def search(self) -> ShiftSearch:
        grid = self._surveys[1].grid
        least = (np.prod(grid.extent[grid.free_axes]) / _MOST_SHIFTS) ** (1 / grid.free_axes.sum())
        side = max(self._size / (13 if grid.free_axes.all() else 32), least)
        return ShiftSearch(self._blurred, [each.subject for each in self._surveys], self.start, side)

    def unmoved(self) -> Pose:
        [candidate] = self._fine.refined(self.start[None], 0)
        return Pose(candidate, candidate)

    def _distinct(self, candidates: list[Candidate], most: int) -> np.ndarray:
        left = np.array([each.affine for each in sorted(candidates, key=lambda each: -each.score)])
        kept: list[np.ndarray] = []
        while len(left) and len(kept) < most:
            kept.append(left[0])
            left = left[self._fine.distances(left, left[0]) > _DISTINCT]
        return np.array(kept)

    def enter(self, starts: np.ndarray, finalists: int, *, as_they_are: bool = False) -> Pose | None:
        """Refine the starts on the blurred copies, and the best of them on the sharp ones. Returns their best."""
        if not len(starts):
            return None
        rough = self._distinct(self._coarse.refined(starts, 10), finalists)
        rigid = self._fine.refined(np.concatenate([starts, rough]) if as_they_are else rough, 10)
        stretched = self._fine.refined(np.array([each.affine for each in rigid]), 8, rigid=False)
        stretches = np.linalg.svd([each.affine[:3, :3] for each in stretched], compute_uv=False)
        poses = [
            Pose(plain, free if most < _LOPSIDED * least else plain)
            for plain, free, (most, _, least) in zip(rigid, stretched, stretches, strict=True)
        ]
        self._poses += poses
        return max(poses, key=lambda pose: pose.score)

    def best(self, *, mirrored: bool, unlike: Pose | None = None) -> Pose | None:
        poses = [
            pose
            for pose in self._poses
            if pose.is_mirrored == mirrored
            and (unlike is None or self._fine.distances(pose.rigid.affine, unlike.rigid.affine) > _DISTINCT)
        ]
        return max(poses, key=lambda pose: pose.score, default=None)

    def best_turned_from(self, other: Pose, degrees: float) -> Pose | None:
        undo = np.linalg.inv(other.rigid.affine)
        poses = [
            pose
            for pose in self._poses
            if not pose.is_mirrored and linear_motion(undo @ pose.rigid.affine, np.zeros(3)).whole_turn > degrees
        ]
        return max(poses, key=lambda pose: pose.score, default=None)

    def stretched_further(self, pose: Pose) -> Pose:
        """A large difference in size shows only on the blurred copies."""
        rough = self._coarse.refined(pose.rigid.affine[None], 10, rigid=False)[0]
        found = self._fine.refined(np.array([pose.stretched.affine, rough.affine]), 12, rigid=False)
        return replace(pose, stretched=max(found, key=lambda each: each.score))
