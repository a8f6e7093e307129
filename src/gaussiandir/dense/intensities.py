"""Bringing intensities to the 0..1 that the network expects."""

import numpy as np

Range = tuple[float, float]


def intensity_range(voxels: np.ndarray) -> Range:
    """What counts as black and as white. A few very bright voxels do not decide it."""
    values = voxels.ravel()[:: voxels.size // 2_000_000 | 1]
    values = values[np.isfinite(values)]
    black, bright, brightest = np.percentile(values, [0.1, 99, 99.9]).tolist() if values.size else (0, 0, 0)
    white = min(brightest, black + 4 * (bright - black)) if bright > black else float(values.max(initial=black))
    return black, white


def scaled(voxels: np.ndarray, limits: Range) -> np.ndarray:
    """As float32. What is not a number is black."""
    values = np.subtract(voxels, limits[0], dtype=np.float32)
    values *= 1 / (limits[1] - limits[0])
    return np.fmin(np.fmax(values, 0, out=values), 1, out=values)
