"""The rigid or affine stage: several starts, each refined by Levenberg-Marquardt on correlation."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import serial_kernel
from gaussiandir.gaussian.backends.interface import Objective
from gaussiandir.gaussian.backends.numba_loss import look_up, points_of
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.plan import typical_extent
from gaussiandir.gaussian.pyramid import objective_of
from gaussiandir.gaussian.sampling import BUNDLE, draw_samples
from gaussiandir.gaussian.translation_search import best_shift
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import apply
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings

_BUNDLES = 512
_ROUNDS = 25
_CONVINCING = 0.9
_TURN = np.radians(35)


@serial_kernel
def _look_up_all(
    bundles: np.ndarray, moving: np.ndarray, mask: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for bundle in range(len(bundles)):
        value, slope, counts = look_up(moving, mask, matrix, points_of(bundles, bundle))
        found = (value, counts, *slope)
        for n in range(5):
            lanes.store(out[n], bundle, found[n])


def _generators(free_axes: np.ndarray, rigid: bool) -> np.ndarray:
    """The 4×4 matrices whose combinations are the small motions allowed."""
    unit, axes = np.eye(4), np.flatnonzero(free_axes)
    if rigid:
        linear = [np.outer(unit[a], unit[b]) - np.outer(unit[b], unit[a]) for a, b in itertools.combinations(axes, 2)]
    else:
        linear = [np.outer(unit[a], unit[b]) for a, b in itertools.product(axes, repeat=2)]
    return np.array(linear + [np.outer(unit[a], unit[3]) for a in axes])


def _exponential(motion: np.ndarray) -> np.ndarray:
    """Cayley's form of it, which keeps rotations exactly rigid."""
    return np.linalg.solve(np.eye(4) - motion / 2, np.eye(4) + motion / 2)


@dataclass(frozen=True)
class _Fit:
    affine: np.ndarray
    score: float
    residuals: np.ndarray
    slopes: np.ndarray  # (3, groups, points), scaled as the residuals are
    shares: np.ndarray  # each point's share of its group


class _Alignment:
    """Correlation at one blur, within each bundle or over all of them, as a function of the affine matrix."""

    def __init__(self, objective: Objective, fixed: Grid, local: bool) -> None:
        self.objective, self.frame_to_world = objective, frame_to_world(fixed)
        self.groups = len(objective.bundles) if local else 1
        points = objective.bundles[:, :3].transpose(1, 0, 2).reshape(3, self.groups, -1)
        self.size = typical_extent(fixed)
        self.unit_to_frame = np.diag([self.size, self.size, self.size, 1])
        self.unit_to_frame[:3, 3] = points.mean(axis=(1, 2))
        self.points = np.concatenate([points - points.mean(axis=(1, 2), keepdims=True), self.size + 0 * points[:1]])

    def measure(self, affine: np.ndarray) -> _Fit:
        objective = self.objective
        matrix = (objective.frame_to_moving @ affine @ self.frame_to_world).astype(np.float32)
        found = np.empty((5, len(objective.bundles), BUNDLE), np.float32)
        _look_up_all(objective.bundles, objective.moving[0], objective.moving_mask, matrix, found)
        found = found.reshape(5, self.groups, -1)
        counts = found[1]
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-6)

        def standardised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values = values - (shares * values).sum(axis=1, keepdims=True)
            deviation = np.sqrt((shares * values**2).sum(axis=1, keepdims=True) + 0.01 * objective.variance)
            return values / deviation, deviation

        (f, _), (m, deviation) = standardised(objective.bundles[:, 3].reshape(self.groups, -1)), standardised(found[0])
        correlations = (shares * f * m).sum(axis=1, keepdims=True)
        # Overlap counts a little, or sliding the images apart until a few points agree would pay.
        overlap = float(counts.mean())
        score = float((correlations * counts).mean()) / max(overlap, 1e-6) * overlap**0.1 * min(overlap / 0.1, 1)
        return _Fit(affine, score, (f - correlations * m) * counts, found[2:] * (counts / deviation), shares)

    def refine(self, affine: np.ndarray, generators: np.ndarray) -> _Fit:
        fit, damping = self.measure(affine), 1e-3
        unit_to_world = self.frame_to_world @ self.unit_to_frame
        basis = generators[:, :3].reshape(len(generators), 12)
        for _ in range(_ROUNDS):
            jacobian = (fit.slopes[:, None] * self.points[None]).reshape(12, self.groups, -1)
            jacobian -= (jacobian * fit.shares).sum(axis=2, keepdims=True) * (fit.shares > 0)
            jacobian = jacobian.reshape(12, -1)
            normal, pull = basis @ (jacobian @ jacobian.T) @ basis.T, basis @ (jacobian @ fit.residuals.ravel())
            before = fit.score
            while fit.score <= before and damping < 10:
                step = np.linalg.solve(
                    normal + (damping * np.trace(normal) / len(normal) + 1e-9) * np.eye(len(normal)), pull
                )
                motion = np.tensordot(step / max(np.linalg.norm(step) / 0.15, 1), generators, 1)
                for stride in (1, 2):  # where the images differ for good, Gauss-Newton's steps are too short
                    tried = self.measure(
                        fit.affine @ unit_to_world @ _exponential(stride * motion) @ np.linalg.inv(unit_to_world)
                    )
                    if tried.score <= fit.score:
                        break
                    fit = tried
                damping = damping / 4 if fit.score > before else damping * 10
            if fit.score - before < 1e-4:
                break
        return fit


def by_headers(fixed: Grid, moving: Grid) -> np.ndarray:
    """The identity; but two single slices are laid on each other, wherever they are."""
    if fixed.free_axes.all():
        return np.eye(4)
    between = np.linalg.inv(frame_to_world(moving)) @ frame_to_world(fixed)
    flat = int(np.argmin(fixed.free_axes))
    if abs(between[flat, flat]) < 0.99:
        between = np.eye(4)
    between[flat], between[:3, flat] = (
        np.sign(between[flat, flat]) * np.eye(4)[flat],
        np.sign(between[flat, flat]) * np.eye(3)[flat],
    )
    return frame_to_world(moving) @ between @ np.linalg.inv(frame_to_world(fixed))


def _centre_and_radius(scan: Scan, blur: float) -> tuple[np.ndarray, float]:
    image = coarsened(scan.image, blur)
    mass = (image.array + 1e-6) * (1 if scan.mask is None else coarsened(scan.mask, blur).array + 1e-9)
    points, mass = image.grid.points().reshape(-1, 3), mass.ravel() / mass.sum(dtype=float)
    centre = mass @ points
    return centre, float(np.sqrt(mass @ np.square(points - centre).sum(axis=1)))


def _other_starts(fixed: Scan, moving: Scan, blur: float, rigid: bool) -> Iterator[np.ndarray]:
    grid = fixed.image.grid
    headers, world = by_headers(grid, moving.image.grid), frame_to_world(grid)
    yield best_shift(coarsened(fixed.image, blur), coarsened(moving.image, blur), headers)
    (fixed_centre, fixed_radius), (moving_centre, moving_radius) = (
        _centre_and_radius(s, blur) for s in (fixed, moving)
    )
    turns = _generators(grid.free_axes, rigid=True)[: -grid.free_axes.sum()]
    changes = [np.eye(4), *(_exponential(angle * turn) for turn in turns for angle in (_TURN, -_TURN))]
    if not rigid:
        changes.insert(1, np.diag([*np.where(grid.free_axes, moving_radius / max(fixed_radius, 1e-9), 1), 1]))
    for change in changes:
        start = headers @ world @ change @ np.linalg.inv(world)
        start[:3, 3] += moving_centre - apply(start, fixed_centre)
        yield start


def prealign(
    fixed: Scan, region: Volume, moving: Scan, settings: Settings, random: np.random.Generator, progress: Progress
) -> np.ndarray:
    """The 4×4 matrix from fixed points to moving points. Both images range from 0 to 1."""
    grid, rigid = fixed.image.grid, settings.prealign == "rigid"
    affine, size = by_headers(grid, moving.image.grid), typical_extent(grid)
    if settings.prealign == "none":
        return affine
    # One shrinking serves every blur below.
    fixed, moving = (
        Scan(coarsened(s.image, size / 75), s.mask and coarsened(s.mask, size / 75)) for s in (fixed, moving)
    )

    def alignment(blur: float, window: float, local: bool) -> _Alignment:
        samples = draw_samples(coarsened(fixed.image, blur), region, window, _BUNDLES * (1 + local), random)
        return _Alignment(objective_of(samples, moving, np.eye(4), blur, window, settings), grid, local)

    coarse, turning = alignment(size / 35, size / 4, local=False), _generators(grid.free_axes, rigid=True)
    best = coarse.refine(affine, turning)
    if best.score < _CONVINCING:
        for start in _other_starts(fixed, moving, size / 35, rigid):
            progress.reach(0.5)
            # The headers, and then the simpler starts, win all but clear defeats.
            if (fit := coarse.refine(start, turning)).score > best.score + 0.02:
                best = fit
    allowed = _generators(grid.free_axes, rigid)
    affine = best.affine if rigid else coarse.refine(best.affine, allowed).affine
    return alignment(0, size / 7, local=True).refine(affine, allowed).affine
