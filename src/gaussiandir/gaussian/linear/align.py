"""Finding where one scan lies in the other. The search widens only while no pose stands out."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.linear.contest import Contest, Pose
from gaussiandir.gaussian.linear.poses import all_turns, by_headers, square_turns
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.transform import apply
from gaussiandir.progress import Progress

_TURNS = 2500
# Unrelated scans score up to about the first, and the second leaves no room for a rival.
_ABOVE_CHANCE, _CONVINCING = 0.27, 0.62
_SOME_LEAD, _CLEAR_LEAD, _CLEAR_DEFEAT = 1.15, 1.3, 1.08
_ANOTHER_SIZE = 1.25
_FAIR, _SAME_TURN_DEGREES = 0.4, 15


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


def _try_mirrored(contest: Contest, best: Pose, turns: np.ndarray, searched: str, progress: Progress) -> None:
    """Bodies are nearly symmetric, so a mirrored scan fits fairly well. Only the mirrored pose fits better."""
    mirrorings = turns[np.linalg.det(turns) < 0]
    reflections = mirrorings[np.trace(mirrorings, axis1=1, axis2=2) == 1]
    if searched == "headers":
        mirrorings = reflections[:0]
    tried = np.concatenate([contest.search.as_turn(best.rigid.affine) @ reflections, mirrorings])
    contest.enter(contest.search.best(tried, 2, min(2 * len(tried), 16)), 1 + (searched != "headers"))
    rival, mirrored = contest.best(mirrored=False, unlike=best), contest.best(mirrored=True)
    if (
        searched == "all turns"
        and rival
        and max(best.score, mirrored.score if mirrored else 0) < _SOME_LEAD * rival.score
    ):
        free_axes = np.abs(turns - np.eye(3)).any(axis=(0, 1))
        contest.enter(contest.search.best(all_turns(free_axes, _TURNS) @ reflections[0], 1, 80, progress), 4)


def _resized(small: Survey, large: Survey, start: np.ndarray, seed: int) -> tuple[Contest, np.ndarray] | None:
    """The contest with both subjects made one size, as where a voxel size is wrong; and what undoes that."""
    if max(ratio := large.size / small.size, 1 / ratio) < _ANOTHER_SIZE:
        return None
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
    if best.rigid.score < _CONVINCING:
        progress.reach(0.2)
        _try_square_turns(contest, turns)
        searched = "square turns"
        if not (_stands_out(contest, best) or _keeps_turn(contest, best)):
            contest.enter(
                contest.search.best(all_turns(fixed.grid.free_axes, _TURNS), 1, 160, progress.part(0.2, 0.6)), 12
            )
            searched = "all turns"
        is_found = _stands_out(contest, best)
        leader = contest.best(mirrored=False) or best
        best = leader if leader.score > _CLEAR_DEFEAT * best.score else best
        if not is_found and may_scale and not pairs and (resized := _resized(small, large, start, seed)):
            _try_square_turns(resized[0], turns)
            scaled = resized[0].best(mirrored=False)
            if scaled and scaled.score > _SOME_LEAD * best.score and _stands_out(resized[0], best):
                (contest, undo), best, searched = resized, scaled, "sizes"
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
