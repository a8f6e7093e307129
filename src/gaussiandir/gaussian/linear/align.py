"""Finding where one scan lies in the other. The search widens only while no pose stands out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.intensities import Scan, coarsened_scan, windowed
from gaussiandir.gaussian.linear.poses import all_turns, by_headers, square_turns
from gaussiandir.gaussian.linear.refinement import Candidate, Windows
from gaussiandir.gaussian.linear.search import ShiftSearch
from gaussiandir.gaussian.sampling import draw_samples
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on
from gaussiandir.geometry.transform import apply
from gaussiandir.progress import Progress

# Soft tissue gets half of the range, or air and bone would be all that counts.
_CT_SCALE = (-1000, -200, 200, 1000), (0, 0.3, 0.8, 1)
_TURNS = 2500
_MOST_SHIFTS = 100_000
# Poses closer than this share of the subject's radius are the same one.
_DISTINCT = 0.25
_CONVINCING_ALONE = 0.62
_SOME_LEAD, _CLEAR_LEAD, _CLEAR_DEFEAT = 1.15, 1.3, 1.08


@dataclass(frozen=True)
class Alignment:
    """The best pose that does not mirror, and what it competed with. All map fixed points to moving points."""

    headers: np.ndarray
    best: Candidate
    stretched: Candidate  # the same, let free to scale and shear
    runner_up: Candidate | None
    mirrored: Candidate | None
    searched: str  # "headers", "square turns" or "all turns"


def comparable(survey: Survey, blur: float) -> Scan:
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


class _Contest:
    """Poses of the smaller scan within the larger."""

    def __init__(self, small: Survey, large: Survey, start: np.ndarray, random: np.random.Generator) -> None:
        self._surveys, self.start, self._random = (small, large), start, random
        # A mask has only its outline, which takes wide windows to meet.
        self._size = max(small.size * (1 + (small.modality == "mask")), 36 * float(small.grid.spacing.min()))
        sharp = [comparable(each, self._size / 64) for each in self._surveys]
        self._blurred = [coarsened_scan(scan, self._size / 28) for scan in sharp]
        self.coarse = self._windows(self._blurred, self._size / 3.2, 192)
        self.fine = self._windows(sharp, self._size / 6.5, 1024)
        self.found: list[Candidate] = []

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

    def distinct(self, candidates: list[Candidate], most: int) -> list[Candidate]:
        left, kept = sorted(candidates, key=lambda each: -each.score), []
        while left and len(kept) < most:
            kept.append(left[0])
            distances = self.fine.distances(np.array([each.affine for each in left]), left[0].affine)
            left = [each for each, distance in zip(left, distances, strict=True) if distance > _DISTINCT]
        return kept

    def enter(self, poses: np.ndarray, finalists: int) -> list[Candidate]:
        """Refine the poses on the blurred copies, and the best of them on the sharp ones."""
        if not len(poses):
            return []
        rough = self.distinct(self.coarse.refined(poses, 10), finalists)
        fine = self.fine.refined(np.array([each.affine for each in rough]), 10)
        self.found += fine
        return fine

    def ranked(self, mirrored: bool) -> list[Candidate]:
        return self.distinct([each for each in self.found if each.is_mirrored == mirrored], 2)

    def is_decided(self, headers: Candidate) -> bool:
        """A pose that the headers vouch for needs less of a lead."""
        leaders = max((self.ranked(False), self.ranked(True)), key=lambda each: each[0].score if each else -1)
        lead = _SOME_LEAD if leaders[0].score < _CLEAR_DEFEAT * headers.score else _CLEAR_LEAD
        return len(leaders) > 1 and leaders[0].score > max(lead * leaders[1].score, 0.26)


def _searched(contest: _Contest, free_axes: np.ndarray, progress: Progress) -> tuple[Candidate, str]:
    turns = square_turns(free_axes)
    reflections = turns[(np.linalg.det(turns) < 0) & (np.trace(turns, axis1=1, axis2=2) == 1)]
    contest.found += contest.fine.refined(contest.start[None], 12)
    contest.enter(contest.start[None], 1)
    headers, searched = contest.ranked(False)[0], "headers"
    if headers.score < _CONVINCING_ALONE:
        progress.reach(0.2)
        contest.enter(contest.search.best(turns[:1], 8, 8), 3)
        contest.enter(contest.search.best(turns[np.linalg.det(turns) > 0][1:], 3, 32), 5)
        searched = "square turns"
        if not contest.is_decided(headers):
            contest.enter(contest.search.best(all_turns(free_axes, _TURNS), 1, 160, progress.part(0.3, 0.8)), 12)
            searched = "all turns"
    best = contest.ranked(False)[0]
    best = best if best.score > _CLEAR_DEFEAT * headers.score else headers
    # Bodies are nearly symmetric, so a mirrored scan fits fairly well. Only the mirrored pose fits better.
    progress.reach(0.8)
    contest.enter(contest.search.best(contest.search.as_turn(best.affine) @ reflections, 2, 6), 2)
    return best, searched


def align(
    fixed: Survey,
    moving: Survey,
    seed: int,
    progress: Progress,
    pairs: PointPairs | None = None,
    *,
    stays: bool = False,
) -> Alignment:
    """With `stays`, the headers' pose is only scored."""
    swap = moving.size < 0.85 * fixed.size and not fixed.mask

    def turned(affine: np.ndarray) -> np.ndarray:
        return np.linalg.inv(affine) if swap else affine

    def outward(candidate: Candidate) -> Candidate:
        return replace(candidate, affine=turned(candidate.affine))

    headers = by_headers(fixed.source, moving.source)
    small, large = (moving, fixed) if swap else (fixed, moving)
    contest = _Contest(small, large, turned(headers), np.random.default_rng(seed))
    if stays:
        only = outward(contest.fine.refined(contest.start[None], 0)[0])
        return Alignment(headers, only, only, None, None, "nothing")
    best, searched = _searched(contest, fixed.grid.free_axes, progress)
    if pairs:
        start = PointPairs(apply(headers, pairs.fixed), pairs.moving).rigid_fit(moving.grid) @ headers
        guided = contest.enter(turned(start)[None], 1)[0]
        if pairs.distance(turned(guided.affine)) < 0.5 * pairs.distance(turned(best.affine)):
            best = guided
    others = [
        each
        for each in contest.found
        if not each.is_mirrored and contest.fine.distances(each.affine, best.affine) > _DISTINCT
    ]
    runner_up, mirrored = max(others, key=lambda each: each.score, default=None), contest.ranked(True)
    stretched = contest.fine.refined(
        np.array([best.affine, contest.coarse.refined(best.affine[None], 10, False)[0].affine]), 15, False
    )
    return Alignment(
        headers,
        outward(best),
        outward(max(stretched, key=lambda each: each.score)),
        runner_up and outward(runner_up),
        outward(mirrored[0]) if mirrored else None,
        searched,
    )
