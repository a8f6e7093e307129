"""Image pairs with their ground truth, whichever data set they come from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume


@dataclass(frozen=True, eq=False)
class Pair:
    """Points and labels come as (fixed, moving). Published errors round each motion to the voxels of `native`."""

    fixed: Volume
    moving: Volume
    points: tuple[np.ndarray, np.ndarray] | None = None
    labels: tuple[Volume, Volume] | None = None
    native: Grid | None = None


@dataclass(frozen=True)
class Cases:
    """Each pair is read only when its turn comes, as all of them together may not fit in memory."""

    readers: dict[str, Callable[[], Pair]]
    preset: str
