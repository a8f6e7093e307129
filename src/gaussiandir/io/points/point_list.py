"""A list of named points, and the fault that every point format reports."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class PointList:
    """Points shaped (n, 2 or 3) in LPS millimetres, and a name for each, which is "" where there is none."""

    coordinates: np.ndarray
    names: tuple[str, ...]


class UnusablePoints(Exception):
    """A fault in a point file and its remedy. `read_points` puts the file's name in front."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


def unplaced_point(name: str, line: int | None = None) -> UnusablePoints:
    # Skipping it would pair every later point with the wrong partner.
    return UnusablePoints(f"point {name} has not been placed. Place it, or delete it from both lists.", line)
