"""Finding where one scan lies in the other. Poses compete, and the search widens only while none stands out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaussiandir.compiled.together import together
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.intensities import Scan, coarsened_scan, windowed
from gaussiandir.gaussian.linear.refinement import ScoredAffine, Windows
from gaussiandir.gaussian.linear.search import ShiftSearch, all_turns, by_headers, square_turns
from gaussiandir.gaussian.sampling import draw_samples
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on
from gaussiandir.geometry.transform import apply, linear_motion
from gaussiandir.progress import Progress

# Soft tissue gets half of the range, or air and bone would be all that counts.
_CT_SCALE = (-1000, -200, 200, 1000), (0, 0.3, 0.8, 1)
_MOST_SHIFTS = 100_000
# Poses closer than this share of the subject's radius are the same one.
_DISTINCT = 0.25
_LOPSIDED = 1.5
_TURNS = 2500
# Unrelated scans score up to about the first, and the second leaves no room for a rival.
_ABOVE_CHANCE, _CONVINCING = 0.27, 0.62
_SOME_LEAD, _CLEAR_LEAD, _CLEAR_DEFEAT = 1.15, 1.3, 1.08
_ANOTHER_SIZE, _MAGNIFICATION = 1.25, 1.12
_FAIR, _SAME_TURN_DEGREES = 0.4, 15


@dataclass(frozen=True)
class Pose:
    """One way for the scans to lie: rigidly, and let free to scale and shear."""

    rigid: ScoredAffine
    stretched: ScoredAffine

    @property
    def score(self) -> float:
        """Two subjects need the stretching, but it flatters a wrong pose too."""
        return (self.rigid.score + self.stretched.score) / 2

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.rigid.affine) < 0)

    def converted(self, after: np.ndarray, invert: bool) -> "Pose":
        def convert(candidate: ScoredAffine) -> ScoredAffine:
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
        blur = self._size / 64
        sharp = list(together(lambda: _comparable(small, blur), lambda: _comparable(large, blur)))
        self._blurred = [coarsened_scan(scan, self._size / 28) for scan in sharp]
        # Two sections share their large structures, and few of those fit into a small window.
        self.has_pictures = small.tags.is_picture
        span = self._size * (1 + self.has_pictures)
        self._coarse = self._windows(self._blurred, span / 3.2, 192)
        self._fine = self._windows(sharp, span / 6.5, 1024)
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

    def _distinct(self, candidates: list[ScoredAffine], most: int) -> np.ndarray:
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
            if pose.is_mirrored == mirrored and (unlike is None or self._are_distinct(pose, unlike))
        ]
        return max(poses, key=lambda pose: pose.score, default=None)

    def _are_distinct(self, pose: Pose, other: Pose) -> bool:
        """Between unlike shapes several rigid poses fit, which are one if stretching brings them together."""
        pairs = (pose.rigid, other.rigid), (pose.stretched, other.stretched)
        return all(self._fine.distances(one.affine, another.affine) > _DISTINCT for one, another in pairs)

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


@dataclass(frozen=True)
class Alignment:
    """The best pose that does not mirror, and what it competed with. All map fixed points to moving points."""

    headers: np.ndarray
    best: Pose
    searched: str  # "nothing", "headers", "square turns", "all turns" or "sizes"
    runner_up: Pose | None = None
    mirrored: Pose | None = None


def _stands_out(contest: Contest, headers: Pose) -> bool:
    """A pose that the headers vouch for needs less of a lead."""
    best = contest.best(mirrored=False) or headers
    rival = contest.best(mirrored=False, unlike=best)
    lead = _SOME_LEAD if best.score < _CLEAR_DEFEAT * headers.score else _CLEAR_LEAD
    return rival is not None and best.score > max(lead * rival.score, _ABOVE_CHANCE)


def _keeps_turn(contest: Contest, headers: Pose) -> bool:
    """Whether the headers' turn clearly wins. A limb still fits further along itself, which no other turn decides."""
    best, turned = contest.best(mirrored=False) or headers, contest.best_turned_from(headers, _SAME_TURN_DEGREES)
    return turned is not None and best.score > max(_SOME_LEAD * turned.score, _FAIR)


def _try_square_turns(contest: Contest, turns: np.ndarray) -> None:
    contest.enter(contest.search.best(turns[:1], 8, 8), 2)
    contest.enter(contest.search.best(turns[np.linalg.det(turns) > 0][1:], 3, 32), 3)


def _try_all_turns(contest: Contest, free_axes: np.ndarray, progress: Progress | None = None) -> None:
    contest.enter(contest.search.best(all_turns(free_axes, _TURNS), 1, 160, progress), 12)


def _try_mirrored(contest: Contest, best: Pose, turns: np.ndarray, searched: str, progress: Progress) -> None:
    """Bodies are nearly symmetric, so a mirrored scan fits fairly well. Only the mirrored pose fits better."""
    mirrorings = turns[np.linalg.det(turns) < 0]
    reflections = mirrorings[np.trace(mirrorings, axis1=1, axis2=2) == 1]
    if searched == "headers":
        mirrorings = reflections[:0]
    tried = np.concatenate([contest.search.as_turn(best.rigid.affine) @ reflections, mirrorings])
    contest.enter(contest.search.best(tried, 2, min(2 * len(tried), 16)), 1 + (searched != "headers"))
    rival, mirrored = contest.best(mirrored=False, unlike=best), contest.best(mirrored=True)
    if contest.has_pictures or (
        searched == "all turns"
        and rival
        and max(best.score, mirrored.score if mirrored else 0) < _SOME_LEAD * rival.score
    ):
        free_axes = np.abs(turns - np.eye(3)).any(axis=(0, 1))
        contest.enter(contest.search.best(all_turns(free_axes, _TURNS) @ reflections[0], 1, 80, progress), 4)


def _ratios(small: Survey, large: Survey) -> list[float]:
    """The other sizes to try. Two pictures may also show unlike shares of the tissue, at any magnification."""
    ratio = large.size / small.size
    if small.tags.is_picture:
        return [ratio * _MAGNIFICATION**power for power in range(-4, 5)]
    return [ratio] * (max(ratio, 1 / ratio) >= _ANOTHER_SIZE)


def _resized(small: Survey, large: Survey, ratio: float, start: np.ndarray, seed: int) -> tuple[Contest, np.ndarray]:
    """The contest with both subjects made one size, as where a voxel size is wrong; and what undoes that."""
    grid, undo = large.grid, np.eye(4)
    undo[:3, :3] = grid.axes @ np.diag(np.where(grid.free_axes, ratio, 1)) @ np.linalg.inv(grid.axes)
    undo[:3, 3] = grid.centre - apply(undo, grid.centre)
    return Contest(small, large.moved(np.linalg.inv(undo)), start, seed), undo


def align(
    fixed: Survey,
    moving: Survey,
    seed: int,
    progress: Progress,
    pairs: PointPairs | None = None,
    *,
    stays: bool = False,
    may_scale: bool = True,
) -> Alignment:
    """With `stays`, the headers' pose is only scored."""
    headers, undo = by_headers(fixed.source, moving.source), np.eye(4)
    swap = moving.size < 0.85 * fixed.size and not fixed.mask
    small, large, start = (moving, fixed, np.linalg.inv(headers)) if swap else (fixed, moving, headers)
    contest, turns, searched = Contest(small, large, start, seed), square_turns(fixed.grid.free_axes), "headers"
    if stays:
        return Alignment(headers, contest.unmoved().converted(undo, swap), "nothing")

    best = contest.enter(start[None], 1, as_they_are=True)
    assert best
    is_picture = fixed.tags.is_picture  # No header vouches for its turn, and a round outline fits in any.
    if best.rigid.score < _CONVINCING or is_picture:
        progress.reach(0.2)
        _try_square_turns(contest, turns)
        searched = "square turns"
        if is_picture or not (_stands_out(contest, best) or _keeps_turn(contest, best)):
            _try_all_turns(contest, fixed.grid.free_axes, progress.part(0.2, 0.6))
            searched = "all turns"
        is_found = _stands_out(contest, best)
        leader = contest.best(mirrored=False) or best
        best = leader if leader.score > _CLEAR_DEFEAT * best.score else best
        unscaled, is_settled = best, best.rigid.score >= _CONVINCING if is_picture else is_found
        to_beat = (_CLEAR_DEFEAT if is_picture else _SOME_LEAD) * best.score
        for ratio in _ratios(small, large) if not is_settled and may_scale and not pairs else ():
            resized = _resized(small, large, ratio, start, seed)
            _try_square_turns(resized[0], turns)
            if is_picture:
                _try_all_turns(resized[0], fixed.grid.free_axes)
            scaled = resized[0].best(mirrored=False)
            if scaled and scaled.score > to_beat and _stands_out(resized[0], unscaled):
                (contest, undo), best, searched, to_beat = resized, scaled, "sizes", scaled.score
    if pairs:
        guided = PointPairs(apply(headers, pairs.fixed), pairs.moving).rigid_fit(moving.grid) @ headers
        led = contest.enter((np.linalg.inv(guided) if swap else guided)[None], 1, as_they_are=True) or best
        misses = [pairs.distance(pose.converted(undo, swap).rigid.affine) for pose in (led, best)]
        best = led if misses[0] < 0.5 * misses[1] else best

    _try_mirrored(contest, best, turns, searched, progress.part(0.6, 1))
    # The user's points have settled any doubt between poses.
    rivals = None if pairs else contest.best(mirrored=False, unlike=best), contest.best(mirrored=True)
    runner_up, mirrored = (pose and pose.converted(undo, swap) for pose in rivals)
    if best.rigid.score < _CONVINCING:
        best = contest.stretched_further(best)
    return Alignment(headers, best.converted(undo, swap), searched, runner_up, mirrored)
