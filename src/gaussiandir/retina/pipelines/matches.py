"""Matching keypoints, fitting models from fixed points to moving points, and dropping the matches that miss them.

Tolerances are in moving units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from gaussiandir.errors import NoReliableMatch
from gaussiandir.photograph import Matches, PointMap

Model = TypeVar("Model", bound=PointMap)


@dataclass(frozen=True, eq=False)
class Homography:
    """Similarities and affine maps are held as homographies too."""

    matrix: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        mapped = points @ self.matrix[:, :2].T + self.matrix[:, 2]
        with np.errstate(divide="ignore", invalid="ignore"):
            return mapped[..., :2] / mapped[..., 2:]

    def inverse(self) -> "Homography":
        return Homography(np.linalg.inv(self.matrix))

    @classmethod
    def affine(cls, matches: Matches) -> Self:
        rows = np.linalg.lstsq(np.column_stack([matches.fixed, np.ones(len(matches))]), matches.moving, rcond=None)[0]
        return cls(np.vstack([rows.T, [0, 0, 1]]))


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates that run from −1 to 1 across a photograph."""

    centre: np.ndarray
    radius: float

    def unit(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) / self.radius

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return points * self.radius + self.centre


def _monomials(points: np.ndarray, degree: int) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    rows = [[np.ones_like(x)]]
    for _ in range(degree):
        rows.append([term * x for term in rows[-1]] + [rows[-1][-1] * y])
    return np.stack([term for row in rows for term in row], axis=-1)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A polynomial of the fixed point, added to `base` if there is one."""

    frame: Frame
    degree: int
    coefficients: np.ndarray
    base: PointMap | None = None

    def __call__(self, points: np.ndarray) -> np.ndarray:
        own = _monomials(self.frame.unit(points), self.degree) @ self.coefficients
        return own + self.base(points) if self.base else own

    @classmethod
    def fit(cls, matches: Matches, frame: Frame, degree: int, base: PointMap | None = None, ridge: float = 0) -> Self:
        """`ridge` holds back the terms above the first degree, each as strongly as that many matches would."""
        terms = _monomials(frame.unit(matches.fixed), degree)
        wanted = matches.moving - base(matches.fixed) if base else matches.moving
        penalty = np.sqrt(ridge) * np.eye(terms.shape[1])[3:]
        solved = np.linalg.lstsq(np.vstack([terms, penalty]), np.pad(wanted, [(0, len(penalty)), (0, 0)]), rcond=None)
        return cls(frame, degree, solved[0], base)


def _spline_terms(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    squares = cdist(points, knots, "sqeuclidean")
    return np.column_stack([xlogy(squares, squares) / 2, _monomials(points, 1)])


@dataclass(frozen=True, eq=False)
class ThinPlateSpline:
    frame: Frame
    knots: np.ndarray
    weights: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        flat = self.frame.unit(points).reshape(-1, 2)
        pieces = np.array_split(flat, len(flat) // 4096 + 1)
        return np.concatenate([_spline_terms(p, self.knots) @ self.weights for p in pieces]).reshape(points.shape)

    @classmethod
    def fit(cls, matches: Matches, frame: Frame, stiffness: float) -> Self:
        """`stiffness` is λ for the kernel r² log r in the frame's units; 0 passes through every match."""
        knots = frame.unit(matches.fixed)
        top = _spline_terms(knots, knots) + stiffness * np.eye(len(knots), len(knots) + 3)
        system = np.vstack([top, np.pad(top[:, -3:].T, [(0, 0), (0, 3)])])
        return cls(frame, knots, np.linalg.solve(system, np.pad(matches.moving, [(0, 3), (0, 0)])))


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
