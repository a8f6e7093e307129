"""The baseline for fundus photographs: SIFT on the equalised green channel, a homography, then a quadratic."""

from collections.abc import Callable

import cv2
import numpy as np

_SHRINK = 3


def _keypoints(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    small = cv2.resize(pixels[..., 1], None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)
    detector = cv2.SIFT.create(4000, contrastThreshold=0.01)
    found, descriptors = detector.detectAndCompute(cv2.createCLAHE(3, (8, 8)).apply(small), None)
    return cv2.KeyPoint.convert(found) * _SHRINK, descriptors


def sift_map(fixed: np.ndarray, moving: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """From fixed points to moving points; None if too few match."""
    (here, own), (there, other) = _keypoints(fixed), _keypoints(moving)
    if own is None or other is None or len(other) < 2:
        return None
    nearest = cv2.BFMatcher().knnMatch(own, other, 2)
    rows = [(best.queryIdx, best.trainIdx) for best, second in nearest if best.distance < 0.85 * second.distance]
    if len(rows) < 6:
        return None
    starts, ends = (points[indices] for points, indices in zip((here, there), np.transpose(rows), strict=True))

    def terms(points: np.ndarray) -> np.ndarray:
        x, y = (2 * points / len(fixed) - 1).T
        return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])

    homography, kept = cv2.findHomography(starts, ends, cv2.USAC_MAGSAC, 15)
    if homography is None:
        return None
    kept = kept.ravel() > 0
    for tolerance in (15, 10, 7, 5):
        coefficients = np.linalg.lstsq(terms(starts[kept]), ends[kept], rcond=None)[0]
        kept = np.linalg.norm(terms(starts) @ coefficients - ends, axis=1) < tolerance
    return lambda points: terms(points) @ coefficients
