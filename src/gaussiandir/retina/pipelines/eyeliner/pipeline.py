"""Segment, match keypoints on the vessels, drop those that miss a homography, and fit a thin-plate spline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gaussiandir.photograph import Matches, Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Alignment, Choice, Pipeline
from gaussiandir.retina.pipelines.eyeliner.segmentation import (
    MOST_KEYPOINTS,
    SHIPPED,
    SIZE,
    Segmentation,
    VesselNet,
    read_network,
    segment,
)
from gaussiandir.retina.pipelines.matches import Frame, ThinPlateSpline, consensus, nearest_matches, sift, trimmed
from gaussiandir.torch_device import chosen_device, explaining_gpu_memory

_RATIO = 0.95
# In pixels of the vessel maps.
_SIMILARITY_TOLERANCE, _OVERLAP_TOLERANCE = 15, 5
_SPACING, _WINDOW, _ROUND_TRIP = 6, 21, 0.5
_LEAST_CORRELATION = 0.7
# Gives matches in the pixels of the vessel maps, and its counts of points.
Matcher = Callable[[Segmentation, Segmentation], tuple[Matches, dict[str, int]]]
_HOMOGRAPHY_TOLERANCE = 8
_SPLINE_TOLERANCES = [8.0, 4.0, 2.5]
_STIFFNESS = 1.0
_LEAST_MATCHES = 12


def classic_matches(fixed: Segmentation, moving: Segmentation) -> tuple[Matches, dict[str, int]]:
    here, there = (np.rint(255 * each.vessels).astype(np.uint8) for each in (fixed, moving))
    features = sift(here, fixed.landmarks, MOST_KEYPOINTS), sift(there, moving.landmarks, MOST_KEYPOINTS)
    rough = nearest_matches(*features, _RATIO)
    homography, _ = consensus(
        consensus(rough, "similarity", _SIMILARITY_TOLERANCE)[1], "homography", _OVERLAP_TOLERANCE
    )
    warped, covered = (
        cv2.warpPerspective(image, homography.matrix, here.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        for image in (there, moving.view.mask.astype(np.uint8))
    )
    # Vessels that end at the edge of one photograph would be matched to where they do not end in the other.
    shared = cv2.erode(covered * fixed.view.mask, np.ones((_WINDOW, _WINDOW), np.uint8))
    corners = cv2.goodFeaturesToTrack(here, MOST_KEYPOINTS, 0.01, _SPACING, mask=shared * fixed.landmarks, blockSize=7)
    if corners is None:
        return rough[:0], {}
    tracked = _tracked(corners.reshape(-1, 2), here, warped)
    counts = {
        "fixed_keypoints": len(features[0].points),
        "moving_keypoints": len(features[1].points),
        "sift_matches": len(rough),
        "corners": len(corners),
    }
    return Matches(tracked.fixed, homography(tracked.moving)), counts


def _tracked(corners: np.ndarray, fixed: np.ndarray, warped: np.ndarray) -> Matches:
    """By Lucas and Kanade's method. A corner must be tracked back to its start, and look alike in both maps."""
    window = (_WINDOW, _WINDOW)
    found, arrived, _ = cv2.calcOpticalFlowPyrLK(fixed, warped, corners, None, winSize=window, maxLevel=1)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(warped, fixed, found, None, winSize=window, maxLevel=1)
    matches = Matches(corners.astype(float), found.astype(float))
    matches = matches[(arrived & returned).ravel().astype(bool) & (np.hypot(*(back - corners).T) < _ROUND_TRIP)]
    correlations = [
        cv2.matchTemplate(
            cv2.getRectSubPix(fixed, window, start), cv2.getRectSubPix(warped, window, end), cv2.TM_CCOEFF_NORMED
        ).item()
        for start, end in zip(matches.fixed, matches.moving, strict=True)
    ]
    return matches[np.array(correlations) > _LEAST_CORRELATION]


def load(choice: Choice) -> Pipeline:
    device = chosen_device(choice.settings.device)
    network = read_network(Path(choice.model or SHIPPED)).to(device)
    names = {"model": str(choice.model or "shipped"), "matcher": str(choice.matcher or "SIFT and Lucas-Kanade")}
    if choice.matcher is None:
        return EyeLiner(network, classic_matches, names)
    from gaussiandir.retina.pipelines.eyeliner.lightglue import LightGlue  # transformers takes seconds to import

    return EyeLiner(network, LightGlue.load(choice.matcher, device), names)


@dataclass(frozen=True)
class EyeLiner:
    network: VesselNet
    matcher: Matcher
    names: dict[str, str]

    def __call__(self, fixed: Photograph, moving: Photograph, progress: Progress) -> Alignment:
        with explaining_gpu_memory("Use the cpu device."):
            progress.part(0, 0.35, "Finding vessels")
            here = segment(self.network, fixed.view(SIZE))
            progress.part(0.35, 0.7, "Finding vessels")
            there = segment(self.network, moving.view(SIZE))
            progress.part(0.7, 0.95, "Matching keypoints")
            matches, counts = self.matcher(here, there)
        progress.part(0.95, 1, "Fitting a spline")
        allowed = matches[here.allows(matches.fixed) & there.allows(matches.moving)]
        homography, agreeing = consensus(allowed, "homography", _HOMOGRAPHY_TOLERANCE, _LEAST_MATCHES)
        frame = Frame(np.full(2, SIZE / 2), SIZE / 2)
        spline, kept = trimmed(
            allowed,
            homography,
            lambda chosen: ThinPlateSpline.fit(chosen, frame, _STIFFNESS),
            _SPLINE_TOLERANCES,
            _LEAST_MATCHES,
        )
        counts |= {
            "matches": len(matches),
            "on_vessels_outside_disc": len(allowed),
            "after_ransac": len(agreeing),
            "fitted": len(kept),
        }
        return Alignment(
            lambda points: there.view.to_photograph(spline(here.view.from_photograph(points))),
            Matches(here.view.to_photograph(kept.fixed), there.view.to_photograph(kept.moving)),
            self.names | counts,
        )
