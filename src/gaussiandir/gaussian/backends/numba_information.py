"""Mutual information: a batch's joint histogram, and the table whose slope is the gradient."""

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import inlined
from gaussiandir.compiled.lanes import Lanes, gather_pairs
from gaussiandir.gaussian.backends.interface import BINS, EMPTY_BIN


@inlined
def _bin_of(values: Lanes) -> tuple[Lanes, Lanes]:
    place = lanes.minimum(lanes.maximum(values, 0), 1) * (BINS - 1)
    before = lanes.minimum(lanes.floor(place), BINS - 2)
    return before, place - before


@inlined
def count_pairs(fixed: Lanes, moving: Lanes, counts: Lanes, scratch: np.ndarray, histogram: np.ndarray) -> None:
    """Share each point between the four bins around its two values."""
    (row, down), (column, along) = _bin_of(fixed), _bin_of(moving)
    found = row, down, column, along, counts
    for n in range(5):
        lanes.store(scratch, n, found[n])
    for lane in range(lanes.WIDTH):
        j, i, right = int(scratch[0, lane]), int(scratch[2, lane]), scratch[3, lane]
        lower = scratch[4, lane] * scratch[1, lane]
        upper = scratch[4, lane] - lower
        histogram[j, i] += upper - upper * right
        histogram[j, i + 1] += upper * right
        histogram[j + 1, i] += lower - lower * right
        histogram[j + 1, i + 1] += lower * right


@inlined
def _smooth(source: np.ndarray, target: np.ndarray) -> None:
    """Along the rows, into the target's columns: twice over, that smooths both ways."""
    for j in range(BINS):
        for i in range(BINS):
            target[i, j] = 0.5 * source[j, i] + 0.25 * (source[j, max(i - 1, 0)] + source[j, min(i + 1, BINS - 1)])


@inlined
def tabulate(histograms: np.ndarray, bundles: int, tables: np.ndarray) -> None:
    """Leave in `tables[0]` what a point in each bin adds to the loss, and clear the threads' histograms."""
    table, spare, count = tables[0], tables[1], 0.0
    for j in range(BINS):
        for i in range(BINS):
            table[j, i] = 0
            for histogram in histograms:
                table[j, i] += histogram[j, i]
                histogram[j, i] = 0
            count += table[j, i]
    count = max(count, 1e-6)
    _smooth(table, spare)
    _smooth(spare, table)
    for i in range(BINS):
        column = 0.0
        for j in range(BINS):
            table[j, i] = table[j, i] / count + EMPTY_BIN
            column += table[j, i]
        for j in range(BINS):
            table[j, i] = np.log(column / table[j, i]) * (bundles / count)
    _smooth(table, spare)
    _smooth(spare, table)


@inlined
def by_information(fixed: Lanes, moving: Lanes, tables: np.ndarray) -> Lanes:
    (row, down), column = _bin_of(fixed), _bin_of(moving)[0]
    index = lanes.splat(0), row, column
    upper, lower = gather_pairs(tables, index, 0), gather_pairs(tables, index, BINS)
    slope = (upper[1] - upper[0]) * (1 - down) + (lower[1] - lower[0]) * down
    return slope * (BINS - 1) * lanes.equal(moving, lanes.minimum(lanes.maximum(moving, 0), 1))
