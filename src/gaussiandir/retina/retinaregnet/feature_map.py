"""Deep features on a lattice, and what makes them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gaussiandir.progress import Progress
from gaussiandir.retina.photograph import View


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """`values` is shaped (rows, columns, channels). Cell (x, y) describes the pixel at (x, y) × `step` + `origin`."""

    values: np.ndarray
    step: float
    origin: float

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        return cells * self.step + self.origin

    def nearest_cells(self, pixels: np.ndarray) -> np.ndarray:
        return np.rint((pixels - self.origin) / self.step).astype(int).clip(0, len(self.values) - 1)

    def within(self, mask: np.ndarray) -> np.ndarray:
        """True for the cells whose middle lies in the mask, and which have a neighbour on every side."""
        along = np.rint(self.pixels(np.arange(1, len(self.values) - 1))).astype(int)
        return np.pad(mask[np.ix_(along, along)], 1)


class Extractor(Protocol):
    @property
    def size(self) -> int:
        """The side of the views that it takes."""

    def picture(self, view: View) -> np.ndarray:
        """What the network is shown: float32, shaped (size, size, 3), and 0 outside the field of view."""

    def features(self, picture: np.ndarray, progress: Progress) -> FeatureMap: ...
