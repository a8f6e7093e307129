"""Transform models, each fitted to matches by least squares and mapping fixed points to moving points."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from gaussiandir.photograph import Matches, PointMap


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
