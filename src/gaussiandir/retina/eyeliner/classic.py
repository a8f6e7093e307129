"""The detector and matcher that need no download. SIFT finds the overlap, and corners of vessels are tracked in it."""

import cv2
import numpy as np

from gaussiandir.retina.alignment import Matches
from gaussiandir.retina.eyeliner.segmentation import Segmentation
from gaussiandir.retina.features import nearest_matches, sift
from gaussiandir.retina.outliers import consensus

MOST_KEYPOINTS = 2048
_RATIO = 0.95
# In pixels of the vessel maps.
_SIMILARITY_TOLERANCE, _HOMOGRAPHY_TOLERANCE = 15, 5
_SPACING, _WINDOW, _ROUND_TRIP = 6, 21, 0.5
_LEAST_CORRELATION = 0.7


def classic_matches(fixed: Segmentation, moving: Segmentation) -> tuple[Matches, dict[str, int]]:
    here, there = (np.rint(255 * each.vessels).astype(np.uint8) for each in (fixed, moving))
    features = sift(here, fixed.landmarks, MOST_KEYPOINTS), sift(there, moving.landmarks, MOST_KEYPOINTS)
    rough = nearest_matches(*features, _RATIO)
    homography, _ = consensus(
        consensus(rough, "similarity", _SIMILARITY_TOLERANCE)[1], "homography", _HOMOGRAPHY_TOLERANCE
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
