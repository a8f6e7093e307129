"""First guesses at how two photographs lie: from keypoints, and failing that from trying every turn and shift."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from scipy import fft

from gaussiandir.errors import NoReliableMatch
from gaussiandir.progress import Progress
from gaussiandir.retina.alignment import Matches
from gaussiandir.retina.check import CHECK_SIZE
from gaussiandir.retina.features import Features, nearest_matches, sift
from gaussiandir.retina.models import Homography
from gaussiandir.retina.outliers import consensus
from gaussiandir.retina.photograph import Photograph, View, resized
from gaussiandir.retina.vessels import smoothed_within, valleys, vessel_map

_KEYPOINTS = 1000
_SEARCH_SIZE = 96
_ANGLES = np.arange(0, 360, 4)
_SCALES = 1, 0.9, 1.11
_LEAST_OVERLAP = 0.12
_BEST_FEW = 3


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


def _by_search(fixed: View, moving: View, progress: Progress) -> Iterator[Homography]:
    """The similarities under which the vessels correlate most, in standard errors."""
    size, shape = _SEARCH_SIZE, (2 * _SEARCH_SIZE,) * 2
    still, turning = _coarse_vessels(moving), _coarse_vessels(fixed)
    spectrum = fft.rfft2(still, shape, axes=(0, 1))
    found = []
    for scale in _SCALES:
        progress.reach(0.5)
        for angle in _ANGLES:
            matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, float(angle), scale)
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
    """Each guess with its source, the cheapest first."""
    with suppress(NoReliableMatch):
        yield "keypoints", _by_keypoints(fixed, moving)
    for start in _by_search(fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE), progress):
        yield "search", start
