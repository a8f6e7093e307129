"""The last of the linear stage: the winning pose, refined on sharp images by correlation or mutual information."""

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.backends.interface import BINS, EMPTY_BIN, MUTUAL_INFORMATION
from gaussiandir.gaussian.intensities import coarsened_scan
from gaussiandir.gaussian.linear.refinement import Windows
from gaussiandir.gaussian.linear.search import exponential, generators
from gaussiandir.gaussian.plan import typical_extent
from gaussiandir.gaussian.sampling import draw_samples

_ROUNDS = 30
_SMOOTHING = 0.5 * np.eye(BINS) + 0.25 * (np.eye(BINS, k=1) + np.eye(BINS, k=-1))
_SMOOTHING += np.diag(1 - _SMOOTHING.sum(axis=0))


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


def most_informative(windows: Windows, affine: np.ndarray, rigid: bool) -> np.ndarray:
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
        return most_informative(Windows(samples, fixed.grid, moving), affine, rigid)
    moving = plan.measure.placed(moving, fixed.grid, affine)
    windows = Windows(plan.measure.described(samples, fixed), fixed.grid, moving, plan.measure.channels(moving.image))
    return windows.refined(affine[None], 30 if is_last else 10, rigid, 1e-4 if is_last else 5e-4)[0].affine
