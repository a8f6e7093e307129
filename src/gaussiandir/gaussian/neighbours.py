"""Nearest Gaussians, through a lattice of buckets."""

from typing import NamedTuple

import numpy as np

from gaussiandir.compiled.kernels import inlined, kernel, prange

_QUERIES_PER_JOB = 64


class Buckets(NamedTuple):
    """Points sorted by the cube that holds them."""

    points: np.ndarray
    ids: np.ndarray
    starts: np.ndarray
    corner: np.ndarray
    shape: np.ndarray
    side: float


def bucketed(points: np.ndarray) -> Buckets:
    corner = points.min(axis=0)
    extent = (points.max(axis=0) - corner).astype(float)
    spread = extent[extent > 1e-3 * extent.max()]
    side = float((spread.prod() / len(points)) ** (1 / len(spread))) if len(spread) else 1.0
    cubes = ((points - corner) / side).astype(np.int64)
    shape = cubes.max(axis=0) + 1
    keys = np.ravel_multi_index(tuple(cubes.T), tuple(shape))
    ids = np.argsort(keys, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=shape.prod()))])
    return Buckets(np.ascontiguousarray(points[ids], np.float32), ids, starts, corner.astype(np.float32), shape, side)


@inlined
def _cube_range(buckets: Buckets, axis: int, position: float, radius: float) -> tuple[int, int]:
    offset, last = position - buckets.corner[axis], buckets.shape[axis] - 1
    return min(max(int((offset - radius) / buckets.side), 0), last), min(
        max(int((offset + radius) / buckets.side), 0), last
    )


@inlined
def collect_within(buckets: Buckets, query: np.ndarray, radius: float, ids: np.ndarray, squares: np.ndarray) -> int:
    """Fill `ids` and `squares` (squared distances) with the points within `radius`, and count them."""
    first_k, last_k = _cube_range(buckets, 0, query[0], radius)
    first_j, last_j = _cube_range(buckets, 1, query[1], radius)
    first_i, last_i = _cube_range(buckets, 2, query[2], radius)
    points, count, limit = buckets.points, 0, np.float32(radius * radius)
    for k in range(first_k, last_k + 1):
        for j in range(first_j, last_j + 1):
            row = (k * buckets.shape[1] + j) * buckets.shape[2]
            for n in range(buckets.starts[row + first_i], buckets.starts[row + last_i + 1]):
                a, b, c = points[n, 0] - query[0], points[n, 1] - query[1], points[n, 2] - query[2]
                ids[count], squares[count] = buckets.ids[n], a * a + b * b + c * c
                count += squares[count] <= limit
    return count


@inlined
def _write_smallest(ids: np.ndarray, squares: np.ndarray, found: int, nearest: np.ndarray, kept: np.ndarray) -> None:
    """Ranks by counting, which vectorises and so beats sorting at this size."""
    for n in range(found):
        rank, square = 0, squares[n]
        for other in range(found):
            rank += (squares[other] < square) | ((squares[other] == square) & (other < n))
        if rank < len(nearest):
            nearest[rank], kept[rank] = ids[n], square


@kernel
def _find_nearest(buckets: Buckets, queries: np.ndarray, nearest: np.ndarray, kept: np.ndarray) -> None:
    count = nearest.shape[1]
    for job in prange((len(queries) + _QUERIES_PER_JOB - 1) // _QUERIES_PER_JOB):
        ids, squares = np.empty(len(buckets.ids) + 1, np.int32), np.empty(len(buckets.ids) + 1, np.float32)
        radius = buckets.side
        for query in range(job * _QUERIES_PER_JOB, min((job + 1) * _QUERIES_PER_JOB, len(queries))):
            found = 0
            while found < count:
                radius *= 1.15
                found = collect_within(buckets, queries[query], radius, ids, squares)
            _write_smallest(ids, squares, found, nearest[query], kept[query])
            radius = max(np.sqrt(kept[query, count - 1]), 0.01 * buckets.side)


def nearest(buckets: Buckets, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `count` nearest points (all, if there are fewer), nearest first, and their distances."""
    if not (np.isfinite(queries).all() and np.isfinite(buckets.points).all()):
        raise FloatingPointError("a position is not a finite number")
    shape = len(queries), min(count, len(buckets.ids))
    ids, squares = np.empty(shape, np.int32), np.empty(shape, np.float32)
    _find_nearest(buckets, np.ascontiguousarray(queries, np.float32), ids, squares)
    return ids, np.sqrt(squares)
