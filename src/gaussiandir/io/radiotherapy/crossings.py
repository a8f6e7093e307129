"""Contours of one structure that cross on a slice, redrawn so that what they share is inside.

Only CLOSEDPLANAR_XOR takes the shared area out. Otherwise a contour is a hole if it lies within another, and two that
merely overlap, as when a structure was put together from two, both enclose tissue.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from contourpy import contour_generator

from gaussiandir.io.radiotherapy.polygons import area, share_within, signed_distances

# Parts of a contour's area. Rounding lets a hole stick out a little, and neighbours overlap a little.
_WITHIN, _APART = 0.98, 0.001
_NODES_ACROSS, _MOST_NODES_A_PIXEL = 600, 9


def without_crossings(polygons: list[np.ndarray]) -> list[np.ndarray]:
    """Polygons whose odd crossings give the intended region; the same list if they do so already."""
    lows, highs = ([end(polygon, axis=0) for polygon in polygons] for end in (np.min, np.max))
    pairs = combinations(range(len(polygons)), 2)
    near = [(a, b) for a, b in pairs if (lows[a] < highs[b]).all() and (lows[b] < highs[a]).all()]
    areas = {index: area([polygons[index]]) for index in {index for pair in near for index in pair}}
    levels, do_cross = [0] * len(polygons), False
    # The largest first, so that a contour's level is known before those of the ones within it.
    for smaller, larger in sorted((sorted(pair, key=areas.__getitem__) for pair in near), key=lambda p: -areas[p[1]]):
        share = share_within(polygons[smaller], polygons[larger])
        if share >= _WITHIN and areas[smaller] < (1 - _APART) * areas[larger]:
            levels[smaller] = max(levels[smaller], levels[larger] + 1)
        else:
            do_cross = do_cross or share > _APART
    return _redrawn(polygons, levels) if do_cross else polygons


def _redrawn(polygons: Sequence[np.ndarray], levels: Sequence[int]) -> list[np.ndarray]:
    """From the outermost inwards, each adds its area or, at an odd level, takes it away."""
    vertices = np.concatenate(polygons)
    fine = float(np.clip(_NODES_ACROSS / np.ptp(vertices, axis=0).max(), 1, _MOST_NODES_A_PIXEL))
    low = vertices.min(0) - 2.3 / fine  # Off the nodes, so that edges which coincide leave no seam.
    values = np.full(np.ceil((vertices.max(0) - low) * fine).astype(int) + 4, -3.0)
    for index in np.argsort(levels):
        nodes = (polygons[index] - low) * fine
        start, stop = np.floor(nodes.min(0)).astype(int) - 2, np.ceil(nodes.max(0)).astype(int) + 3
        own = signed_distances([nodes - start], stop - start, np.ones(2)).clip(-3, 3)
        box = values[tuple(map(slice, start, stop))]
        box[:] = np.minimum(box, -own) if levels[index] % 2 else np.maximum(box, own)
    return [np.asarray(line)[:-1, ::-1] / fine + low for line in contour_generator(z=values).lines(0)]
