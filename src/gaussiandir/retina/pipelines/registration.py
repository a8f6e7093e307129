"""Running any pipeline to a fold-free transform in pixels, and refusing that unless the vessels bear it out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gaussiandir.errors import NoReliableMatch
from gaussiandir.geometry.grid import Volume, pixel_grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import covering_lattice, unfolded
from gaussiandir.photograph import CHECK_SIZE, Matches, Photograph, PointMap
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Alignment, Pipeline
from gaussiandir.retina.pipelines.check import Overlay, VesselCheck, check_vessels
from gaussiandir.retina.pipelines.matches import Homography
from gaussiandir.retina.pipelines.polarity import readings, require_legible

_NODES_ACROSS = 200
_RIM_NODES = 4
_LEAST_SHARED = 0.01
_LOPSIDED, _MOST_MAGNIFIED = 1.4, 4
_LEAST_JACOBIAN = 0.2


def point_map(transform: Transform) -> PointMap:
    return lambda points: transform.map_points(np.pad(points.reshape(-1, 2), [(0, 0), (0, 1)]))[:, :2].reshape(
        points.shape
    )


def _require_plausible(affine: Homography, fixed: Photograph, moving: Photograph) -> None:
    linear = affine.matrix[:2, :2] * fixed.diameter / moving.diameter
    most, least = np.linalg.svd(linear, compute_uv=False)
    if np.linalg.det(linear) <= 0:
        raise NoReliableMatch("the best fit mirrors the photograph, as between a left and a right eye")
    if most > _LOPSIDED * least or most > _MOST_MAGNIFIED or least < 1 / _MOST_MAGNIFIED:
        raise NoReliableMatch(f"the best fit scales the photograph by {most:.2f} one way and {least:.2f} another")


def as_transform(fixed: Photograph, moving: Photograph, fixed_to_moving: PointMap) -> Transform:
    """The map itself in the overlap. Beyond it, where a cubic or a spline would run wild, the rim's motion is held.

    The field covers both photographs' frames, so that either can be warped whole.
    """
    step, box = max(fixed.diameter / _NODES_ACROSS, 1), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    own = covering_lattice(pixel_grid(fixed.shape), step)
    points = own.points()[0, ..., :2]
    lit, places = fixed.shows(points), np.full_like(points, np.nan)
    near = ndimage.binary_dilation(lit, iterations=_RIM_NODES)
    places[near] = fixed_to_moving(points[near])
    shared = lit & moving.shows(places)
    if shared.sum() < _LEAST_SHARED * lit.sum():
        raise NoReliableMatch("the photographs overlap too little, or not at all")
    affine = Homography.affine(Matches(points[shared], places[shared]))
    _require_plausible(affine, fixed, moving)

    back = affine.inverse()
    beyond = own.world_to_index(np.pad(back(box * moving.shape[::-1]), [(0, 0), (0, 1)]))[:, 1:]
    margins = np.ceil(np.column_stack([-beyond.min(axis=0), beyond.max(axis=0) - lit.shape]).clip(0) + 1).astype(int)
    known = np.pad(ndimage.binary_dilation(shared, iterations=_RIM_NODES) & np.isfinite(places).all(axis=-1), margins)
    motion = np.pad((back(places) - points)[..., ::-1] / step, [*margins, (1, 0)]).astype(np.float32)
    motion = motion[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]
    motion = np.where(known[..., None], motion, ndimage.gaussian_filter(motion, (2, 2, 0), mode="nearest"))
    nodes = own.lattice((0, *-margins[:, 0]), 1, (1, *known.shape))
    matrix = np.eye(4)
    matrix[:2, [0, 1, 3]] = affine.matrix[:2]
    return Transform(matrix, unfolded(Volume(motion[None], nodes), _LEAST_JACOBIAN))


@dataclass(frozen=True)
class CheckedAlignment:
    """The photographs have the polarities under which they matched. `measures` are for the report."""

    fixed: Photograph
    moving: Photograph
    fixed_to_moving: Transform
    matches: Matches
    cautions: list[str]
    measures: dict[str, Any]


class _Attempt(NamedTuple):
    fixed: Photograph
    moving: Photograph
    alignment: Alignment
    transform: Transform
    check: VesselCheck


def _attempt(pipeline: Pipeline, fixed: Photograph, moving: Photograph, progress: Progress) -> _Attempt:
    alignment = pipeline(fixed, moving, progress)
    transform = as_transform(fixed, moving, alignment.fixed_to_moving)
    check = check_vessels(fixed, moving, point_map(transform))
    check.require_match()
    return _Attempt(fixed, moving, alignment, transform, check)


def _best_attempt(pipeline: Pipeline, fixed: Photograph, moving: Photograph, progress: Progress) -> _Attempt:
    """Under the likeliest polarities; and until the match is convincing, under another for one picture at a time."""
    (fixed, *other_fixed), (moving, *other_moving) = readings(fixed, "fixed"), readings(moving, "moving")
    pairs = [(fixed, moving), *((each, moving) for each in other_fixed), *((fixed, each) for each in other_moving)]
    attempts, refusals = [], []
    for done, pair in enumerate(pairs):
        part = progress.part(done / len(pairs), (done + 1) / len(pairs), "Matching")
        try:
            attempts.append(_attempt(pipeline, *pair, part))
        except NoReliableMatch as refusal:
            refusals.append(refusal)
            continue
        if attempts[-1].check.is_convincing:
            return attempts[-1]
    if not attempts:
        require_legible(fixed, "fixed")
        require_legible(moving, "moving")
        raise refusals[0]
    return max(attempts, key=lambda attempt: attempt.check.agreeing)


def registered(pipeline: Pipeline, fixed: Photograph, moving: Photograph, progress: Progress) -> CheckedAlignment:
    progress.part(0, 0.05, "Finding the vessels")
    matching = progress.part(0.05, 0.92, "Finding the vessels")
    fixed, moving, alignment, transform, check = _best_attempt(pipeline, fixed, moving, matching)
    progress.part(0.92, 1, "Checking the result")
    views = fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE)
    before, after = Overlay(*views, lambda points: points), Overlay(*views, point_map(transform))
    measures = {
        "similarity": {
            "measure": "vessel_correlation",
            "part": "overlap",
            "before": before.correlation(),
            "after": after.correlation(),
        },
        "overlap": float(after.shared.sum() / views[0].mask.sum()),
        "vessel_check": {
            "patches": check.patches,
            "agreeing": check.agreeing,
            "median_miss": float(np.median(check.misses)),
            "polarity": {"fixed": fixed.polarity, "moving": moving.polarity},
        },
        "details": alignment.details,
    }
    return CheckedAlignment(fixed, moving, transform, alignment.matches, check.cautions(), measures)
