"""A linear transform in the terms of a treatment couch."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.geometry.transform import apply


@dataclass(frozen=True)
class LinearMotion:
    """Stretching, then turning about x, y and z in that order, then shifting; all about one centre, in LPS."""

    shift: np.ndarray
    degrees: np.ndarray
    whole_turn: float  # in degrees, about the one axis that the three turns amount to
    stretches: np.ndarray  # along the principal axes, from the largest down


def linear_motion(matrix: np.ndarray, centre: np.ndarray) -> LinearMotion:
    left, stretches, right = np.linalg.svd(matrix[:3, :3])
    turn = left @ right
    level = np.hypot(turn[0, 0], turn[1, 0])
    # At a right angle about y, the other two turns are about one axis.
    about_x = np.arctan2(turn[2, 1], turn[2, 2]) if level > 1e-6 else np.arctan2(-turn[1, 2], turn[1, 1])
    angles = about_x, np.arctan2(-turn[2, 0], level), np.arctan2(turn[1, 0], turn[0, 0]) * (level > 1e-6)
    whole = float(np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1))))
    return LinearMotion(apply(matrix, centre) - centre, np.degrees(angles), whole, stretches)
