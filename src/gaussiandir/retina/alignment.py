"""What every pipeline takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gaussiandir.progress import Progress
from gaussiandir.retina.photograph import Photograph

# From points shaped (..., 2) to points of the same shape.
PointMap = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Matches:
    """Points that pair up by row, each shaped (n, 2)."""

    fixed: np.ndarray
    moving: np.ndarray

    def __len__(self) -> int:
        return len(self.fixed)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Matches":
        return Matches(self.fixed[chosen], self.moving[chosen])

    def misses(self, fixed_to_moving: PointMap) -> np.ndarray:
        return np.linalg.norm(fixed_to_moving(self.fixed) - self.moving, axis=1)


@dataclass(frozen=True, eq=False)
class Alignment:
    """In the photographs' own pixels. `matches` are those that were kept, and `details` go into the report as JSON."""

    fixed_to_moving: PointMap
    matches: Matches
    details: dict[str, Any] = field(default_factory=dict)


# From the fixed and the moving photograph. It raises NoReliableMatch if it finds too little to fit.
Pipeline = Callable[[Photograph, Photograph, Progress], Alignment]
