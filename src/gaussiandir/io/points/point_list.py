"""A list of named points, as every point format gives it."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.io.tables import UnusableText


@dataclass(frozen=True, eq=False)
class PointList:
    """Points shaped (n, 2 or 3) in LPS millimetres, and a name for each, which is "" where there is none."""

    coordinates: np.ndarray
    names: tuple[str, ...]


def unplaced_point(name: str, line: int | None = None) -> UnusableText:
    # Skipping it would pair every later point with the wrong partner.
    return UnusableText(f"point {name} has not been placed. Place it, or delete it from both lists.", line)
