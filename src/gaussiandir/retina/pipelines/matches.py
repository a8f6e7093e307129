"""Keypoints matched by their descriptors, and filters that drop wrong matches. Tolerances are in moving units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import cv2
import numpy as np

from gaussiandir.errors import NoReliableMatch
from gaussiandir.photograph import Matches, PointMap
from gaussiandir.retina.pipelines.models import Homography

Model = TypeVar("Model", bound=PointMap)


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


def require_matches(matches: Matches, least: int) -> None:
    if len(matches) < least:
        raise NoReliableMatch(f"only {len(matches)} points of the photographs agree, and {least} are needed")


def consensus(
    matches: Matches, model: Literal["similarity", "homography"], tolerance: float, least: int = 8
) -> tuple[Homography, Matches]:
    """The model that most matches agree with, by RANSAC, and those matches. OpenCV seeds it alike every time."""
    require_matches(matches, least)
    points = matches.fixed.astype(np.float32), matches.moving.astype(np.float32)
    if model == "similarity":
        found, kept = cv2.estimateAffinePartial2D(*points, None, cv2.RANSAC, tolerance, 20_000, 0.999)
    else:
        found, kept = cv2.findHomography(*points, cv2.USAC_MAGSAC, tolerance, None, 20_000, 0.999)
    agreeing = matches[:0] if found is None else matches[kept.ravel() > 0]
    # Many points matched to one place agree with a model that collapses the photograph.
    require_matches(agreeing[np.unique(agreeing.moving // tolerance, axis=0, return_index=True)[1]], least)
    return Homography(np.vstack([found, [0, 0, 1]])[:3]), agreeing


def trimmed(
    matches: Matches, start: PointMap, fit: Callable[[Matches], Model], tolerances: list[float], least: int = 8
) -> tuple[Model, Matches]:
    """For each tolerance in turn, fit again to those of all the matches that the last model comes that close to."""
    for tolerance in tolerances:
        kept = matches[matches.misses(start) < tolerance]
        require_matches(kept, least)
        start = model = fit(kept)
    return model, kept
