"""Filters that drop wrong matches. Tolerances are in the units of the moving points."""

from collections.abc import Callable
from typing import Literal, TypeVar

import cv2
import numpy as np

from gaussiandir.errors import NoReliableMatch
from gaussiandir.retina.alignment import Matches, PointMap
from gaussiandir.retina.models import Homography

Model = TypeVar("Model", bound=PointMap)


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
