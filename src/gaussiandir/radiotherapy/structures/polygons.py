"""Closed polygons in one plane, as (row, column) vertices.

A point is inside if it crosses an odd number of edges on its way out. That one rule covers nested contours, keyholes
and CLOSEDPLANAR_XOR, whichever way round each is drawn.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

_AREA_ROW, _LEAST_ROWS = 0.05, 200
_SAMPLES_A_PIXEL = 8


def _edges(polygons: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each edge from its lower row to its higher, so that both sides of a keyhole's channel round alike."""
    starts, ends = np.concatenate(polygons), np.concatenate([np.roll(polygon, -1, 0) for polygon in polygons])
    falls = starts[:, :1] > ends[:, :1]
    return np.where(falls, ends, starts), np.where(falls, starts, ends)


def _runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end, each element's run and its place in that."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def _crossings(polygons: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each place where an edge crosses one of the first `rows` whole rows."""
    low, high = _edges(polygons)
    first, stop = (np.ceil(end[:, 0]).clip(0, rows).astype(int) for end in (low, high))
    edge, place = _runs(stop - first)
    row, start, along = first[edge] + place, low[edge], (high - low)[edge]
    return row, start[:, 1] + (row - start[:, 0]) * along[:, 1] / along[:, 0]


def filled(polygons: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """True for each pixel whose centre is inside."""
    row, column = _crossings(polygons, shape[0])
    toggles = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(toggles, (row, np.ceil(column).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(toggles, axis=1)[:, :-1]


def area(polygons: Sequence[np.ndarray]) -> float:
    """In pixels, summed over thin rows."""
    rows = np.concatenate(polygons)[:, 0]
    if not (height := np.ptp(rows)):
        return 0.0
    count = max(int(height / _AREA_ROW), _LEAST_ROWS)
    step = height / count
    return _chords([(polygon - (rows.min() + step / 2, 0)) / (step, 1) for polygon in polygons], count) * float(step)


def share_within(polygon: np.ndarray, other: np.ndarray) -> float:
    """The part of a polygon's area that another encloses too."""
    top, step = polygon[:, 0].min(), np.ptp(polygon[:, 0]) / _LEAST_ROWS or 1
    own, theirs = ((each - (top + step / 2, 0)) / (step, 1) for each in (polygon, other))
    first, second, in_one = (_chords(group, _LEAST_ROWS) for group in ([own], [theirs], [own, theirs]))
    return (first + second - in_one) / 2 / first if first else 0.0


def _chords(polygons: Sequence[np.ndarray], rows: int) -> float:
    """The length of the first `rows` whole rows that is inside."""
    row, column = _crossings(polygons, rows)
    ordered = column[np.lexsort((column, row))]
    return float(np.sum(ordered[1::2] - ordered[::2]))


def overlap(some: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> bool:
    vertices = np.concatenate([*some, *others])
    low, pixel = vertices.min(0), np.ptp(vertices, axis=0).max() / 255 or 1
    first, second = (filled([(each - low) / pixel for each in group], (256, 256)) for group in (some, others))
    return bool((first & second).any())


def pixel_distances(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Roughly each pixel's distance from the boundary, positive inside. The array's border must be outside."""
    if not inside.any():
        return np.full(inside.shape, -np.inf)
    rim = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    return np.where(inside, 1, -1) * (ndimage.distance_transform_edt(~rim, spacing) + spacing.min() / 2)


def signed_distances(polygons: Sequence[np.ndarray], shape: Sequence[int], spacing: np.ndarray) -> np.ndarray:
    """As `pixel_distances`, but measured to the polygons themselves in the pixels on either side of them."""
    distances = pixel_distances(filled(polygons, shape), spacing)
    rim = np.abs(distances) <= spacing.min() / 2
    if rim.any():
        low, high = _edges(polygons)
        counts = np.ceil(np.linalg.norm(high - low, axis=1) * _SAMPLES_A_PIXEL).astype(int) + 1
        edge, place = _runs(counts)
        samples = low[edge] + (high - low)[edge] * (place / counts[edge])[:, None]
        exact = KDTree(samples * spacing, balanced_tree=False).query(np.argwhere(rim) * spacing)[0]
        distances[rim] = np.copysign(np.maximum(exact, 1e-6), distances[rim])
    return distances


def with_keyholes(outer: np.ndarray, holes: Sequence[np.ndarray]) -> np.ndarray:
    """One polygon, which reaches each hole through a channel of no width. Holes must run against `outer`."""
    nearest = KDTree(outer) if holes else None
    # The nearest hole comes first, so that a channel ends at a hole in its way and does not cross it.
    for hole in sorted(holes, key=lambda hole: nearest.query(hole)[0].min()) if nearest else ():
        lengths, ends = KDTree(outer).query(hole)
        start = int(lengths.argmin())
        outer = np.concatenate([outer[: ends[start] + 1], hole[start:], hole[: start + 1], outer[ends[start] :]])
    return outer
