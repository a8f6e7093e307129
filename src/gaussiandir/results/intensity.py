"""Correlation and mutual information of two images, added up tile by tile."""

from collections.abc import Iterable, Sequence

import numpy as np

BINS = 32
_SUMS = 5
_PIECE = 1 << 15  # Voxels at a time, so that the float64 copies stay in the cache.


def tally(
    fixed: np.ndarray, warped: np.ndarray, fixed_range: Sequence[float], warped_range: Sequence[float]
) -> list[float]:
    """Five sums and a joint histogram over the voxels that are finite in both. Every tile needs the same two ranges.

    A range spans the histogram, whose end bins also take what lies beyond. The correlation does not depend on it.
    """
    if fixed.shape != warped.shape:
        raise ValueError(f"Expected two arrays of one shape, but got {fixed.shape} and {warped.shape}.")
    sums, histogram = np.zeros(_SUMS), np.zeros(BINS * BINS, np.int64)
    fixed, warped = fixed.ravel(), warped.ravel()
    for start in range(0, fixed.size, _PIECE):
        x, y = (
            _in_bins(fixed[start : start + _PIECE], fixed_range),
            _in_bins(warped[start : start + _PIECE], warped_range),
        )
        finite = np.isfinite(x) & np.isfinite(y)
        if not finite.all():
            x, y = x[finite], y[finite]
        sums += x.sum(), y.sum(), x @ x, y @ y, x @ y
        rows, columns = (np.clip(values, 0, BINS - 1, out=values).astype(np.int16) for values in (x, y))
        histogram += np.bincount(rows * BINS + columns, minlength=BINS * BINS)
    return sums.tolist() + histogram.tolist()


def scores(tallies: Iterable[Sequence[float]]) -> dict[str, float]:
    """Pearson's correlation, and the mutual information in nats. Both are 0 if either image is blank."""
    total = sum((np.asarray(each, float) for each in tallies), np.zeros(_SUMS + BINS * BINS))
    count = max(total[_SUMS:].sum(), 1)
    x, y, xx, yy, xy = total[:_SUMS] / count
    x_variance, y_variance = xx - x * x, yy - y * y
    varies = x_variance > 1e-12 * xx and y_variance > 1e-12 * yy
    correlation = (xy - x * y) / np.sqrt(x_variance * y_variance) if varies else 0

    joint = total[_SUMS:].reshape(BINS, BINS) / count
    independent, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    information = joint[seen] @ np.log(joint[seen] / independent[seen])
    return {"correlation": float(np.clip(correlation, -1, 1)), "mutual_information": max(float(information), 0.0)}


def _in_bins(values: np.ndarray, value_range: Sequence[float]) -> np.ndarray:
    low, high = map(float, value_range)
    scaled = values.astype(np.float64)
    scaled -= low
    scaled *= BINS / (high - low) if high > low else 1
    return scaled
