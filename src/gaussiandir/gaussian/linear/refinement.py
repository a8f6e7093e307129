"""Refining many poses at once, by how well small windows correlate, whatever the sign.

Two contrasts are nearly linear in each other within a small window, so this suits any pair. Windows that match well
count far more than the rest, so what has changed between the scans does not pull. The winning pose is then polished on
sharp images, by the plan's own similarity.
"""

from dataclasses import dataclass

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import kernel, prange
from gaussiandir.compiled.lanes import load, total
from gaussiandir.compiled.vectors import with_wide_rows
from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.backends.interface import BINS, EMPTY_BIN, MUTUAL_INFORMATION
from gaussiandir.gaussian.backends.numba_loss import look_up, points_of
from gaussiandir.gaussian.intensities import Scan, coarsened_scan
from gaussiandir.gaussian.linear.search import exponential, generators, upright_axes
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.plan import typical_extent
from gaussiandir.gaussian.sampling import BUNDLE, Samples, draw_samples
from gaussiandir.geometry.grid import Grid

_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
# Windows whose spread is under this share of the image's range are flat.
_FLAT = 0.008
_ROBUSTNESS = 0.9
_WINDOWS_PER_JOB = 64
_ROUNDS = 30
_SMOOTHING = 0.5 * np.eye(BINS) + 0.25 * (np.eye(BINS, k=1) + np.eye(BINS, k=-1))
_SMOOTHING += np.diag(1 - _SMOOTHING.sum(axis=0))


@kernel
def _compare_windows(
    bundles: np.ndarray, moving: np.ndarray, mask: np.ndarray, matrices: np.ndarray, floor: float, out: np.ndarray
) -> None:
    """For each pose and window: its correlation, its share inside, and the two sides of the equations for its shift."""
    jobs = -(-len(bundles) // _WINDOWS_PER_JOB)
    for job in prange(len(matrices) * jobs):
        pose, first = int(np.int64(job) // jobs), int(np.int64(job) % jobs) * _WINDOWS_PER_JOB
        for bundle in range(first, min(first + _WINDOWS_PER_JOB, len(bundles))):
            value, slope, counts = look_up(
                moving[bundle % len(moving)], mask, matrices[pose], points_of(bundles, bundle)
            )
            count, found = total(counts), out[pose, bundle]
            if count < 0.6 * lanes.WIDTH:
                continue
            share, fixed = counts / count, load(bundles, 4 * bundle + 3)
            fixed, value = fixed - total(share * fixed), value - total(share * value)
            fixed = fixed / np.sqrt(total(share * fixed * fixed) + 0.1 * floor)
            scale = 1 / np.sqrt(total(share * value * value) + 0.1 * floor)
            correlation = total(share * fixed * value) * scale
            residual = share * (fixed - value * (correlation * scale))
            a = (slope[0] - total(share * slope[0])) * scale
            b = (slope[1] - total(share * slope[1])) * scale
            c = (slope[2] - total(share * slope[2])) * scale
            found[0], found[1] = correlation, count / lanes.WIDTH
            found[2], found[3], found[4] = total(a * residual), total(b * residual), total(c * residual)
            found[5], found[6], found[7] = total(share * a * a), total(share * a * b), total(share * a * c)
            found[8], found[9], found[10] = total(share * b * b), total(share * b * c), total(share * c * c)


@kernel
def _look_up_all(
    bundles: np.ndarray, moving: np.ndarray, mask: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for bundle in prange(len(bundles)):
        value, slope, counts = look_up(moving, mask, matrix, points_of(bundles, np.int64(bundle)))
        found = (value, counts, *slope)
        for n in range(5):
            lanes.store(out[n], np.int64(bundle), found[n])


@dataclass(frozen=True)
class ScoredAffine:
    """A linear alignment, and how well the images agree under it."""

    affine: np.ndarray
    agreement: float  # mean squared correlation of the windows that both show
    overlap: float  # their share
    likeness: float  # 1 where bright meets bright in all of them, and -1 where it meets dark

    @property
    def score(self) -> float:
        """Overlap counts too, or sliding the images apart until a few windows agree would pay."""
        return self.agreement * self.overlap**0.2 * min(self.overlap / 0.2, 1)


class Windows:
    """Small windows of the fixed image, to look up in the moving one. Values run from about 0 to 1."""

    def __init__(self, samples: Samples, fixed: Grid, moving: Scan, channels: np.ndarray | None = None) -> None:
        self.free_axes, self._world_to_moving = fixed.free_axes, np.linalg.inv(moving.image.grid.matrix)
        self._moving = with_wide_rows(moving.image.array[None] if channels is None else channels)
        self._mask = with_wide_rows(np.ascontiguousarray(moving.mask.array if moving.mask else [[[]]], np.float32))
        to_world = frame_to_world(fixed)
        points = to_world[:3, :3] @ samples.bundles[:, :3] + to_world[:3, 3:]
        centre = points.mean(axis=(0, 2))
        radius = max(np.sqrt(np.square(points[..., 0] - centre).sum(axis=1).mean()), fixed.spacing.min())
        # Motions are in units of the windows' spread about their centre, so that turns and shifts weigh alike.
        self.unit_to_world = np.eye(4)
        self.unit_to_world[:3] = np.column_stack([upright_axes(fixed) * radius, centre])
        self.bundles = samples.bundles.copy()
        self.bundles[:, :3] = np.linalg.inv(self.unit_to_world[:3, :3]) @ (points - centre[:, None])
        self._centres = np.column_stack([self.bundles[:, :3].mean(axis=2), np.ones(len(points), np.float32)])
        self._products = (self._centres[:, :, None] * self._centres[:, None]).reshape(-1, 16)
        variances = self.bundles[:, 3].var(axis=1) * (BUNDLE / (BUNDLE - 1))
        self._weights = variances / (variances + np.float32(_FLAT**2)) + np.float32(1e-9)
        self._weights /= self._weights.sum()

    def distances(self, affines: np.ndarray, other: np.ndarray) -> np.ndarray:
        """How far each pose takes the windows from where the other does, in units of their spread."""
        gaps = (affines - other) @ self.unit_to_world @ self._centres[:: len(self._centres) // 32 + 1].T
        return np.linalg.norm(gaps, axis=-2).mean(axis=-1) / np.linalg.norm((other @ self.unit_to_world)[:3, 0])

    def looked_up(self, affine: np.ndarray) -> np.ndarray:
        """For every point: the moving image's value, how much it counts, and its three slopes."""
        found = np.empty((5, len(self.bundles), BUNDLE), np.float32)
        matrix = (self._world_to_moving @ affine @ self.unit_to_world).astype(np.float32)
        _look_up_all(self.bundles, self._moving[0], self._mask, matrix, found)
        return found.reshape(5, -1)

    def _compare(self, affines: np.ndarray) -> np.ndarray:
        found = np.zeros((len(affines), len(self.bundles), 11), np.float32)
        matrices = (self._world_to_moving @ affines @ self.unit_to_world).astype(np.float32)
        _compare_windows(self.bundles, self._moving, self._mask, matrices, _FLAT**2, found)
        return found

    def _merits(self, found: np.ndarray) -> np.ndarray:
        weights = found[..., 1] * self._weights
        information = -np.log1p(-_ROBUSTNESS * found[..., 0] ** 2)
        return (weights * information).sum(axis=1) / np.maximum(weights.sum(axis=1), 0.2)

    def _steps(self, found: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Gauss-Newton's, with each window taken to shift as its centre does."""
        correlations = found[..., :1]
        weights = correlations * (found[..., 1:2] * self._weights[:, None]) / (1 - _ROBUSTNESS * correlations**2)
        pull = ((weights * found[..., 2:5]).transpose(0, 2, 1) @ self._centres).reshape(-1, 12) @ basis.T
        sums = ((weights * correlations * found[..., 5:]).transpose(0, 2, 1) @ self._products)[:, _SYMMETRIC]
        normal = basis @ sums.reshape(-1, 3, 3, 4, 4).transpose(0, 1, 3, 2, 4).reshape(-1, 12, 12) @ basis.T
        damping = 2e-3 * np.trace(normal, axis1=1, axis2=2) / len(basis) + 1e-9
        return np.linalg.solve(normal + damping[:, None, None] * np.eye(len(basis)), pull[..., None])[..., 0]

    def refined(
        self, affines: np.ndarray, rounds: int, rigid: bool = True, settled: float = 1.5e-3
    ) -> list[ScoredAffine]:
        """A pose is left alone once its step is under `settled`, in units of the windows' spread."""
        allowed, affines = generators(self.free_axes, rigid), np.array(affines, float)
        basis, to_unit = allowed[:, :3].reshape(-1, 12), np.linalg.inv(self.unit_to_world)
        found = self._compare(affines)
        merits, strides, going = self._merits(found), np.full(len(affines), 1.5), np.arange(len(affines))
        for _ in range(rounds):
            steps = self._steps(found[going], basis) * strides[going, None]
            lengths = np.linalg.norm(steps, axis=1)
            motions = np.tensordot(steps / np.maximum(lengths / 0.2, 1)[:, None], allowed, 1)
            tried = affines[going] @ self.unit_to_world @ exponential(motions) @ to_unit
            there = self._compare(tried)
            gains = self._merits(there) - merits[going]
            better = going[gains > 0]
            affines[better], found[better] = tried[gains > 0], there[gains > 0]
            merits[better] += gains[gains > 0]
            # Where the images differ for good, Gauss-Newton's steps are too short.
            strides[going] *= np.where(gains > 0, 1.4, 0.35 / np.maximum(lengths / 0.2, 1))
            if not len(going := going[lengths > settled]):
                break
        return [self._candidate(affine, each) for affine, each in zip(affines, found, strict=True)]

    def _candidate(self, affine: np.ndarray, found: np.ndarray) -> ScoredAffine:
        weights, correlations = found[:, 1] * self._weights, found[:, 0]
        overlap, squares = float(weights.sum()), float(weights @ correlations**2)
        signed = float(weights @ (correlations * np.abs(correlations)))
        return ScoredAffine(affine, squares / max(overlap, 1e-9), overlap, signed / max(squares, 1e-9))


def _bins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    place = np.clip(values, 0, 1) * (BINS - 1)
    before = np.minimum(place.astype(int), BINS - 2)
    return before, place - before


def mutual_information(fixed: np.ndarray, moving: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray]:
    """In nats, with its gradient by each moving value times the total count. It is the backends' own."""
    (row, down), (column, along) = _bins(fixed), _bins(moving)
    joint = np.zeros(BINS * BINS)
    for lower, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        shares = counts * (down if lower else 1 - down) * (along if right else 1 - along)
        joint += np.bincount((row + lower) * BINS + column + right, shares, BINS * BINS)
    joint = _SMOOTHING @ joint.reshape(BINS, BINS) @ _SMOOTHING / max(counts.sum(), 1e-6) + EMPTY_BIN
    surprise = np.log(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True))
    slopes = np.diff(_SMOOTHING @ surprise @ _SMOOTHING) * (BINS - 1)
    return float((joint * surprise).sum()), counts * (slopes[row, column] * (1 - down) + slopes[row + 1, column] * down)


def _most_informative(windows: Windows, affine: np.ndarray, rigid: bool) -> np.ndarray:
    """Mutual information is a likelihood, so the points' gradients give its curvature too (Fisher's scoring)."""
    allowed, to_unit = generators(windows.free_axes, rigid), np.linalg.inv(windows.unit_to_world)
    basis, (*points, fixed) = allowed[:, :3].reshape(-1, 12), windows.bundles.transpose(1, 0, 2).reshape(4, -1)
    places = np.array([*points, np.ones_like(fixed)])

    def measured(pose: np.ndarray) -> tuple[float, np.ndarray]:
        moving, counts, *slopes = windows.looked_up(pose)
        information, by_value = mutual_information(fixed, moving, counts)
        pulls = np.array(slopes) * by_value.astype(np.float32)
        gradients = basis.astype(np.float32) @ (pulls[:, None] * places).reshape(12, -1)
        normal = (gradients @ gradients.T).astype(float)
        damping = (1e-3 * np.trace(normal) / len(normal) + 1e-9) * np.eye(len(normal))
        return information, np.linalg.solve(normal + damping, gradients.sum(axis=1, dtype=float))

    (information, step), stride = measured(affine), 2.0
    for _ in range(_ROUNDS):
        if (length := stride * np.linalg.norm(step)) < 1e-4:
            break
        motion = np.tensordot(stride * step / max(length / 0.1, 1), allowed, 1)
        tried = affine @ windows.unit_to_world @ exponential(motion) @ to_unit
        there = measured(tried)
        if there[0] > information:
            affine, (information, step), stride = tried, there, 1.5 * stride
        else:
            stride /= 3
    return affine


def polished(part: Part, affine: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(part.plan.seed)
    plan, size = part.plan, typical_extent(part.fixed.image.grid)
    # A field makes up for a rough pose, but a linear result has only this.
    is_last, rigid = plan.transform != "deformable", plan.prealign == "rigid"
    blur = size / (160 if is_last else 75)
    fixed, moving = coarsened_scan(part.fixed, blur).image, coarsened_scan(part.moving, blur)
    samples = draw_samples(fixed, part.region, size / (14 if is_last else 8), 8192 if is_last else 2048, random)
    if plan.measure.loss == MUTUAL_INFORMATION:
        return _most_informative(Windows(samples, fixed.grid, moving), affine, rigid)
    moving = plan.measure.placed(moving, fixed.grid, affine)
    windows = Windows(plan.measure.described(samples, fixed), fixed.grid, moving, plan.measure.channels(moving.image))
    return windows.refined(affine[None], 30 if is_last else 10, rigid, 1e-4 if is_last else 5e-4)[0].affine
