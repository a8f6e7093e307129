"""The continuous field of a set of Gaussians, sixteen nearby points at a time."""

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import inlined, kernel, prange
from gaussiandir.compiled.lanes import Lanes, load
from gaussiandir.compiled.vectors import Vector, dot, minus, plus, times
from gaussiandir.gaussian.backends.interface import TAPER
from gaussiandir.gaussian.backends.numba_loss import centre_of, density, translation_of
from gaussiandir.gaussian.neighbours import Buckets, collect_within

_ANCHORS_PER_JOB = 256


@inlined
def _first_left_out(rows: np.ndarray, candidates: np.ndarray, point: Vector, ranked: np.ndarray) -> Lanes:
    """Each point's squared distance to its `len(ranked)`th nearest candidate, by insertion in all lanes at once."""
    for rank in range(len(ranked)):
        lanes.store(ranked, rank, lanes.splat(1e30))
    for gaussian in candidates:
        offset = minus(point, centre_of(rows, gaussian))
        square = dot(offset, offset)
        for rank in range(len(ranked)):
            held = load(ranked, rank)
            lanes.store(ranked, rank, lanes.minimum(held, square))
            square = lanes.maximum(held, square)
    return load(ranked, len(ranked) - 1)


@inlined
def _tapered_blend(rows: np.ndarray, candidates: np.ndarray, point: Vector, cut_off: Lanes) -> Vector:
    weight_sum = lanes.splat(0)
    motion = weight_sum, weight_sum, weight_sum
    steepness = 1 / (TAPER * cut_off)
    for gaussian in candidates:
        offset = minus(point, centre_of(rows, gaussian))
        square = dot(offset, offset)
        # A hair beyond the cut-off, or points equally far from all their neighbours would have no weight at all.
        fade = lanes.minimum(lanes.maximum((cut_off * 1.0001 - square) * steepness, 0), 1)
        weight = density(square, rows[gaussian, 3]) * (fade * fade * (3 - 2 * fade))
        weight_sum += weight
        motion = plus(motion, weight, translation_of(rows, gaussian))
    return times(motion, 1 / weight_sum)


@kernel
def blend_blocks(
    rows: np.ndarray,
    buckets: Buckets,
    count: int,
    anchors: np.ndarray,
    offsets: np.ndarray,
    radii: np.ndarray,
    out: np.ndarray,
) -> None:
    """`radii` are distances from the anchors that surely hold every point's `count` + 1 nearest Gaussians."""
    for job in prange((len(anchors) + _ANCHORS_PER_JOB - 1) // _ANCHORS_PER_JOB):
        ids, squares = np.empty(len(rows) + 1, np.int32), np.empty(len(rows) + 1, np.float32)
        ranked = np.empty((count + 1, lanes.WIDTH), np.float32)
        for n in range(job * _ANCHORS_PER_JOB, min((job + 1) * _ANCHORS_PER_JOB, len(anchors))):
            candidates = ids[: collect_within(buckets, anchors[n], radii[n], ids, squares)]
            point = load(offsets, 0) + anchors[n, 0], load(offsets, 1) + anchors[n, 1], load(offsets, 2) + anchors[n, 2]
            motion = _tapered_blend(rows, candidates, point, _first_left_out(rows, candidates, point, ranked))
            for axis in range(3):
                lanes.store(out, 3 * n + axis, motion[axis])
