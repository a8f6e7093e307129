"""Red-green overlays, and difference pictures in which white is aligned."""

from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Volume


def white_is_aligned(fixed: np.ndarray, warped: np.ndarray) -> np.ndarray:
    """For two images scaled to 0..1: 255 where they agree, falling linearly to 0 at a difference of 1 either way.

    >>> white_is_aligned(np.array([0.3, 1, 0, 0.2]), np.array([0.3, 0, 1, 0.4])).tolist()
    [255, 0, 0, 204]
    """
    difference = np.abs(np.subtract(fixed, warped, dtype=np.float32))
    return np.rint(255 * (1 - np.fmin(difference, 1))).astype(np.uint8)


def draw_overlay(fixed: Volume, before: Volume, after: Volume, path: str | Path) -> None:
    """Write a PNG. `before` and `after` are the moving image on the fixed grid."""
    from gaussiandir.results.pictures.before_after import Colouring, draw_before_after  # Slicer may have no matplotlib.

    colouring = Colouring(
        lambda red, green: np.dstack([red, green, np.zeros_like(red)]),
        "Red: fixed.   Green: moving.   Yellow: they agree.",
    )
    draw_before_after(path, fixed, before, after, colouring=colouring)


def draw_difference(fixed: Volume, before: Volume, after: Volume, path: str | Path) -> None:
    """As `draw_overlay`, but in the shades of `white_is_aligned`."""
    from gaussiandir.results.pictures.before_after import Colouring, draw_before_after

    colouring = Colouring(
        lambda first, second: np.dstack([white_is_aligned(first, second)] * 3),
        "White: the images agree.   Dark: they differ.",
        letters="tab:blue",
    )
    draw_before_after(path, fixed, before, after, colouring=colouring)
