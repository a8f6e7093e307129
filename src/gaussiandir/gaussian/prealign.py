"""The rigid or affine stage: several starts, each refined by Levenberg-Marquardt on correlation."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import serial_kernel
from gaussiandir.gaussian.backends.interface import Objective
from gaussiandir.gaussian.backends.numba_loss import look_up, points_of
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.intensities import Scan, coarsened_scan
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.parts import Part
from gaussiandir.gaussian.plan import typical_extent
from gaussiandir.gaussian.pyramid import objective_of
from gaussiandir.gaussian.sampling import BUNDLE, draw_samples
from gaussiandir.gaussian.self_similarity import described, laid_on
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
        value, slope, counts = look_up(moving[bundle % len(moving)], mask, matrix, points_of(bundles, bundle))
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
        _look_up_all(objective.bundles, objective.moving, objective.moving_mask, matrix, found)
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


def _stage(
    fixed: Volume, region: Volume, moving: Scan, local: bool, settings: Settings, random: np.random.Generator
) -> Callable[[np.ndarray, np.ndarray], _Fit]:
    """What refines a matrix within some generators: on blurred images as a whole, or locally on sharper ones."""
    size = typical_extent(fixed.grid)
    blur, window = (0, size / 7) if local else (size / 35, size / 4)
    if settings.similarity == "mind":  # its many channels are too slow on the sharper images
        blur = max(blur, size / 50)
    image = coarsened(fixed, blur)
    samples = draw_samples(image, region, window, _BUNDLES * (1 + local), random)
    if settings.similarity != "mind":
        return _Alignment(objective_of(samples, moving, np.eye(4), blur, window, settings), fixed.grid, local).refine
    samples, moving = described(samples, image), coarsened_scan(moving, blur)
    margins = np.array(image.grid.shape) // 6
    around = image.grid.lattice(-margins, 1, image.grid.shape + 2 * margins)

    def refine(affine: np.ndarray, generators: np.ndarray) -> _Fit:
        objective = objective_of(samples, laid_on(moving, around, affine), np.eye(4), 0, window, settings)
        return _Alignment(objective, fixed.grid, local=False).refine(affine, generators)

    return refine


def prealign(
    part: Part, random: np.random.Generator, progress: Progress, pairs: PointPairs | None = None
) -> np.ndarray:
    """The 4×4 matrix from fixed points to moving points."""
    grid, settings, rigid = part.fixed.image.grid, part.settings, part.settings.prealign == "rigid"
    headers, size = by_headers(grid, part.moving.image.grid), typical_extent(grid)
    if settings.prealign == "none":
        return headers
    # One shrinking serves every blur below.
    fixed, moving = coarsened_scan(part.fixed, size / 75), coarsened_scan(part.moving, size / 75)
    coarse, turning = (
        _stage(fixed.image, part.region, moving, False, settings, random),
        _generators(grid.free_axes, True),
    )
    best = coarse(headers, turning)
    if best.score < _CONVINCING:
        alike = part.alike if settings.similarity == "mind" else (fixed, moving)
        for start in _other_starts(*alike, size / 35, rigid):
            progress.reach(0.5)
            # The headers, and then the simpler starts, win all but clear defeats.
            if (fit := coarse(start, turning)).score > best.score + 0.02:
                best = fit
    if pairs:
        guided = coarse(
            PointPairs(apply(headers, pairs.fixed), pairs.moving).rigid_fit(moving.image.grid) @ headers, turning
        )
        if pairs.distance(guided.affine) < 0.5 * pairs.distance(best.affine):
            best = guided
    allowed = _generators(grid.free_axes, rigid)
    affine = best.affine if rigid else coarse(best.affine, allowed).affine
    affine = _stage(fixed.image, part.region, moving, True, settings, random)(affine, allowed).affine
    # In a patient who lay still, a slight rigid motion is only the organs' mean, and would bias the smoothness penalty.
    voxels = np.flatnonzero(part.region.array)
    probes = np.unravel_index(voxels[:: len(voxels) // 1000 + 1], part.region.grid.shape)
    points = part.region.grid.index_to_world(np.column_stack(probes))
    is_slight = PointPairs(points, apply(headers, points)).distance(affine) < 0.3 * (settings.spacing or 0)
    return headers if rigid and is_slight else affine
