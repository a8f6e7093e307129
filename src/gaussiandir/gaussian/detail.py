"""What each level added to a field, so that a fit of the next phase can begin with it."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.neighbours import bucketed, nearest


@dataclass(frozen=True)
class Detail:
    """One level's Gaussians as the coarser level alone would have moved them, and as they ended."""

    inherited: Gaussians
    fitted: Gaussians

    def at(self, centres: np.ndarray, spacing: float) -> np.ndarray:
        """The translation that the level added near each centre, and zero where it had no Gaussians."""
        before, distances = nearest(bucketed(self.inherited.centres), centres, 1)
        after = nearest(bucketed(self.fitted.centres), centres, 1)[0]
        added = self.fitted.translations[after[:, 0]] - self.inherited.translations[before[:, 0]]
        return added * (distances < spacing)
