"""Keypoints with descriptors, and matching them by nearness."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaussiandir.retina.alignment import Matches


@dataclass(frozen=True, eq=False)
class Features:
    """Points shaped (n, 2), and for each a descriptor of unit length."""

    points: np.ndarray
    descriptors: np.ndarray


def sift(image: np.ndarray, mask: np.ndarray, count: int) -> Features:
    """About the `count` strongest keypoints of a uint8 image, with RootSIFT descriptors."""
    detector = cv2.SIFT.create(0, 3, 0.01, 10, 1.6, enable_precise_upscale=True)
    keypoints = sorted(detector.detect(image, mask.astype(np.uint8)), key=lambda k: (-k.response, k.pt, k.angle))
    if not keypoints:
        return Features(np.zeros((0, 2)), np.zeros((0, 128), np.float32))
    strongest, histograms = detector.compute(image, keypoints[:count])
    return Features(
        np.array([keypoint.pt for keypoint in strongest]),
        np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1)),
    )


def nearest_matches(fixed: Features, moving: Features, ratio: float) -> Matches:
    """Pairs that are each other's nearest, at less than `ratio` of the distance to the second nearest."""
    if not len(fixed.points) or len(moving.points) < 2:
        return Matches(fixed.points[:0], moving.points[:0])
    squares = 2 - 2 * fixed.descriptors @ moving.descriptors.T
    rows, nearest = np.arange(len(squares)), squares.argmin(axis=1)
    least, is_mutual = squares[rows, nearest], squares.argmin(axis=0)[nearest] == rows
    squares[rows, nearest] = np.inf
    kept = is_mutual & (least < ratio**2 * squares.min(axis=1))
    return Matches(fixed.points[kept], moving.points[nearest[kept]])
