"""The tuned CPU backend."""

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import inlined, kernel, prange, thread_count
from gaussiandir.compiled.lanes import load, store
from gaussiandir.gaussian.backends.host import HostWork
from gaussiandir.gaussian.backends.interface import (
    BINS,
    GLOBAL_NCC,
    MOMENTUM_DECAY,
    MUTUAL_INFORMATION,
    VARIANCE_DECAY,
    AdamState,
    Objective,
    Steps,
    gradient_by_descent,
)
from gaussiandir.gaussian.backends.numba_field import blend_blocks
from gaussiandir.gaussian.backends.numba_information import tabulate
from gaussiandir.gaussian.backends.numba_loss import linear_terms, visit_bundles
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.neighbours import bucketed, nearest


@inlined
def _adam(state: AdamState, gradients: np.ndarray, first: int, last: int, rate_factor: float, epsilon: float) -> None:
    """Update Gaussians two at a time from the threads' gradients, and clear those."""
    for pair in range(first, last):
        gradient = lanes.splat(0)
        for thread in range(len(gradients)):
            gradient += load(gradients[thread], pair)
            store(gradients[thread], pair, lanes.splat(0))
        # The tiny terms keep unused Gaussians' averages from decaying into slow denormal numbers.
        gradient += 1e-15
        momentum = MOMENTUM_DECAY * load(state.momentum, pair) + (1 - MOMENTUM_DECAY) * gradient
        variance = VARIANCE_DECAY * load(state.variance, pair) + (1 - VARIANCE_DECAY) * gradient * gradient
        step = rate_factor * load(state.rates, pair) * momentum / (lanes.sqrt(variance) + epsilon)
        rows = lanes.maximum(load(state.rows, pair) - step, load(state.lowest, pair))
        store(state.rows, pair, lanes.minimum(rows, load(state.highest, pair)))
        store(state.momentum, pair, momentum)
        store(state.variance, pair, variance)
        store(state.gradient_squares, pair, load(state.gradient_squares, pair) + gradient * gradient)


@kernel
def _descend(
    objective: Objective,
    state: AdamState,
    neighbours: np.ndarray,
    batches: np.ndarray,
    rate_factors: np.ndarray,
    epsilon: float,
    weights: np.ndarray,
    moments: np.ndarray,
    histograms: np.ndarray,
    tables: np.ndarray,
    gradients: np.ndarray,
) -> None:
    threads, size, pairs = len(gradients), batches.shape[1], len(state.rows) // 2
    for step in range(len(batches)):
        for passes_left in range(int(objective.similarity in (GLOBAL_NCC, MUTUAL_INFORMATION)), -1, -1):
            if objective.similarity == MUTUAL_INFORMATION and not passes_left:
                tabulate(histograms, size, tables)
            a, b, c = linear_terms(objective, moments, size)
            for thread in prange(threads):
                part = np.int64(thread)
                for n in range(6):
                    moments[part, n] = 0
                batch = batches[step, size * part // threads : size * (part + 1) // threads]
                visit_bundles(
                    objective,
                    state.rows,
                    neighbours,
                    batch,
                    passes_left > 0,
                    (a, b, c),
                    weights[part],
                    moments[part],
                    histograms[part],
                    tables,
                    gradients[part],
                )
        for thread in prange(threads):
            part = np.int64(thread)
            _adam(state, gradients, pairs * part // threads, pairs * (part + 1) // threads, rate_factors[step], epsilon)


class NumbaBackend(HostWork):
    name = "numba"
    device = "cpu"

    def gradient(
        self, objective: Objective, gaussians: Gaussians, neighbours: np.ndarray, batch: np.ndarray
    ) -> np.ndarray:
        return gradient_by_descent(self, objective, gaussians, neighbours, batch)

    def descend(self, objective: Objective, state: AdamState, steps: Steps) -> AdamState:
        count, threads = len(state.rows), thread_count()
        even = AdamState(*(np.concatenate([array, array[: count % 2]]) for array in state))
        weights = np.empty((threads, max(steps.neighbours.shape[1], 4) + 1, lanes.WIDTH), np.float32)
        moments = np.zeros((threads, 16))  # wide enough that threads share no cache line
        gradients = np.zeros((threads, *even.rows.shape), np.float32)
        _descend(
            objective,
            even,
            steps.neighbours,
            steps.batches,
            steps.rate_factors,
            steps.epsilon,
            weights,
            moments,
            np.zeros((threads, BINS, BINS), np.float32),
            np.zeros((2, BINS, BINS), np.float32),
            gradients,
        )
        return AdamState(*(array[:count] for array in even))

    def blend(self, gaussians: Gaussians, count: int, anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        buckets, anchors = bucketed(gaussians.centres), np.ascontiguousarray(anchors, np.float32)
        radii = 1.001 * (
            nearest(buckets, anchors, count + 1)[1][:, -1] + 2 * float(np.linalg.norm(offsets, axis=1).max())
        )
        out = np.empty((len(anchors), 3, lanes.WIDTH), np.float32)
        blend_blocks(gaussians.rows, buckets, count, anchors, np.ascontiguousarray(offsets.T, np.float32), radii, out)
        return out
