"""Gaussian control points, and the frame in which the engine places them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gaussiandir.geometry.grid import Grid

# Columns of a Gaussian's row. The eighth is padding, so that a row fills one vector register.
CENTRE, WIDTH, TRANSLATION, COLUMNS = slice(0, 3), 3, slice(4, 7), 8


@dataclass(frozen=True, eq=False)
class Gaussians:
    """One float32 row per Gaussian, in the engine's frame."""

    rows: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, widths: np.ndarray | float, translations: np.ndarray | float) -> Self:
        rows = np.zeros((len(centres), COLUMNS), np.float32)
        rows[:, CENTRE], rows[:, WIDTH], rows[:, TRANSLATION] = centres, widths, translations
        return cls(rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def centres(self) -> np.ndarray:
        return self.rows[:, CENTRE]

    @property
    def widths(self) -> np.ndarray:
        return self.rows[:, WIDTH]

    @property
    def translations(self) -> np.ndarray:
        return self.rows[:, TRANSLATION]


def frame_to_world(fixed: Grid) -> np.ndarray:
    """The engine's frame measures millimetres along the fixed image's array axes, from its first voxel."""
    return fixed.matrix @ np.diag([*1 / fixed.spacing, 1])
