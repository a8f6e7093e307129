"""The default pipeline: a first guess, one smooth map by patches of vessels, then Gaussian control points."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from gaussiandir.errors import NoReliableMatch
from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.plan import resolved
from gaussiandir.gaussian.pyramid import Start, fit_field
from gaussiandir.geometry.grid import Volume, pixel_grid
from gaussiandir.photograph import (
    CHECK_SIZE,
    Matches,
    Photograph,
    PointMap,
    View,
    resized,
    smoothed_within,
    valleys,
    vessel_map,
)
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Alignment, Choice, Pipeline
from gaussiandir.retina.pipelines.check import Overlay, check_vessels, match_patches
from gaussiandir.retina.pipelines.matches import (
    Features,
    Frame,
    Homography,
    Polynomial,
    consensus,
    nearest_matches,
    sift,
    trimmed,
)
from gaussiandir.settings import Settings

_KEYPOINTS = 1000
_SEARCH_SIZE = 96
# Scales and degrees. Cameras differ in their angle of view by up to twice, but they all stand upright.
_ANY_TURN = list(product((1, 0.9, 1.11), range(0, 360, 4)))
_NARROWER = list(product((0.81, 0.73, 0.66, 0.59, 0.53), range(-12, 13, 4)))
_LEAST_OVERLAP = 0.12
_BEST_FEW = 3
_ALIKE, _LEAD = 0.45, 0.08
_SIZE = 768
# Lengths are in pixels of that view.
_ENGINE = Settings(
    spacing=48,
    levels=3,
    window=24,
    neighbours=16,
    coarse_steps=50,
    steps=150,
    batch_size=8192,
    translation_rate=0.004,
    smoothness=0.3,
    variance_floor=0.3,
    density_interval=0,
)


def _features(view: View) -> Features:
    found = sift((255 * np.tanh(valleys(view) / 5)).astype(np.uint8), view.mask, _KEYPOINTS)
    return Features(view.to_photograph(found.points), found.descriptors)


def _by_keypoints(fixed: Photograph, moving: Photograph) -> Homography:
    matches = nearest_matches(_features(fixed.view(CHECK_SIZE)), _features(moving.view(CHECK_SIZE)), 0.95)
    return consensus(matches, "similarity", moving.diameter / 70, least=6)[0]


def _coarse_vessels(view: View) -> np.ndarray:
    """The vessels and the mask, small. The vessels' mean is 0 everywhere, so that overlap alone scores nothing."""
    vessels = np.square(vessel_map(view))
    vessels = (vessels - smoothed_within(vessels, view.mask, view.size / 30)) * view.mask
    small = resized(np.dstack([vessels, view.mask.astype(np.float32)]), (_SEARCH_SIZE,) * 2)
    return cv2.GaussianBlur(small, (0, 0), 0.7)


def _by_search(
    fixed: View, moving: View, poses: Sequence[tuple[float, int]], progress: Progress
) -> Iterator[Homography]:
    """The similarities under which the vessels correlate most, in standard errors; the best first."""
    size, shape = _SEARCH_SIZE, (2 * _SEARCH_SIZE,) * 2
    still, turning = _coarse_vessels(moving), _coarse_vessels(fixed)
    spectrum = fft.rfft2(still, shape, axes=(0, 1))
    found = []
    for scale, angle in poses:
        progress.reach(0.5)
        matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, angle, scale)
        turned = fft.rfft2(cv2.warpAffine(turning, matrix, (size, size)), shape, axes=(0, 1))
        sums, areas = np.moveaxis(fft.irfft2(spectrum * turned.conj(), shape, axes=(0, 1)), -1, 0)
        scores = sums / np.sqrt(np.maximum(areas, _LEAST_OVERLAP * size**2))
        _, best, _, shift = cv2.minMaxLoc(scores)
        matrix[:, 2] += (np.array(shift) + size) % (2 * size) - size
        found.append((best, matrix))
    probes = np.array([[0.0, 0], [size, 0], [0, size]])
    for _, matrix in sorted(found, key=lambda each: -each[0])[:_BEST_FEW]:
        ends = (np.array([probes, probes @ matrix[:, :2].T + matrix[:, 2]]) + 0.5) * fixed.size / size - 0.5
        yield Homography.affine(Matches(fixed.to_photograph(ends[0]), moving.to_photograph(ends[1])))


def starts(fixed: Photograph, moving: Photograph, progress: Progress) -> Iterator[tuple[str, Homography]]:
    """Each guess with its source, the cheapest and likeliest first."""
    with suppress(NoReliableMatch):
        yield "keypoints", _by_keypoints(fixed, moving)
    here, there = fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE)
    for start in _by_search(here, there, _ANY_TURN, progress):
        yield "search", start
    yield "search", next(_by_search(here, there, _NARROWER, progress))
    yield "search", next(_by_search(there, here, _NARROWER, progress)).inverse()


class _Round(NamedTuple):
    """Lengths are in view pixels."""

    reach: int
    degree: int
    ridge: float
    tolerances: tuple[float, ...]


_ROUNDS = (
    _Round(14, 2, 0.3, (10, 6, 4, 3, 3)),
    _Round(10, 2, 0.05, (6, 4, 3, 3)),
    _Round(6, 3, 0.05, (4, 3, 2, 1.5)),
)


def curved_fit(fixed: Photograph, moving: Photograph, start: PointMap) -> tuple[PointMap, Matches]:
    views, frame = (fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE)), Frame(fixed.centre, fixed.diameter / 2)
    model = start
    for each in _ROUNDS:
        patches = match_patches(Overlay(*views, model), each.reach)
        model, kept = trimmed(
            patches.matches[(patches.scores > _ALIKE) & (patches.leads > _LEAD)],
            model,
            partial(Polynomial.fit, frame=frame, degree=each.degree, ridge=each.ridge),
            [tolerance * moving.diameter / CHECK_SIZE for tolerance in each.tolerances],
        )
    return model, kept


def refined(
    fixed: Photograph, moving: Photograph, model: PointMap, seed: int, progress: Progress
) -> tuple[PointMap, int]:
    """The whole map, and the number of Gaussians in it."""
    view, grid = fixed.view(_SIZE), pixel_grid((_SIZE, _SIZE))
    overlay = Overlay(view, moving.view(_SIZE), model)
    region = cv2.erode(overlay.shared.astype(np.uint8), np.ones((9, 9), np.uint8), borderValue=(0,)) > 0
    still, laid, inside = (Volume(image[None], grid) for image in (*overlay.vessels, region))
    part = Part("vessels", Scan(still), Scan(laid), inside, resolved(_ENGINE, grid))
    field = fit_field(part, np.eye(4), NumbaBackend(), np.random.default_rng(seed), progress, Start())

    def fixed_to_moving(points: np.ndarray) -> np.ndarray:
        in_frame = np.pad(view.from_photograph(points).reshape(-1, 2)[:, ::-1], [(0, 0), (1, 0)])
        return model(points + field.at(in_frame)[:, :0:-1].reshape(points.shape) * view.step)

    return fixed_to_moving, len(field.gaussians)


def global_alignment(fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
    """The fit that most vessels agree with. A convincing one ends the search."""
    tried = []
    for source, start in starts(fixed, moving, progress):
        try:
            model, matches = curved_fit(fixed, moving, start)
        except NoReliableMatch:
            continue
        check = check_vessels(fixed, moving, model)
        tried.append((check, Alignment(model, matches, {"start": source})))
        if check.is_convincing:
            break
    if not tried:
        raise NoReliableMatch("no turn or shift lays the vessels on each other, as with different eyes or no overlap")
    check, best = max(tried, key=lambda each: (each[0].is_match, each[0].agreeing))
    check.require_match()
    return best


def _align(seed: int, fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
    found = global_alignment(fixed, moving, progress.part(0, 0.6, "Matching keypoints"))
    whole, count = refined(fixed, moving, found.fixed_to_moving, seed, progress.part(0.6, 1, "Fitting the Gaussians"))
    return Alignment(whole, found.matches, found.details | {"gaussians": count})


def load(choice: Choice) -> Pipeline:
    return partial(_align, choice.settings.seed)
