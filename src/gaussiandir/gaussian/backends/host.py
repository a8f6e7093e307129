"""The work around the steps, done on the CPU. A backend overrides what its device does faster."""

import numpy as np

from gaussiandir.gaussian.neighbours import bucketed, nearest
from gaussiandir.gaussian.sampling import Samples, draw_samples
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform


class HostWork:
    def coarsened(self, volume: Volume, blur: float) -> Volume:
        return coarsened(volume, blur)

    def draw_samples(
        self, image: Volume, region: Volume, window: float, count: int, random: np.random.Generator
    ) -> Samples:
        return draw_samples(image, region, window, count, random)

    def nearest(self, centres: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
        return nearest(bucketed(centres), queries, count)[0]

    def warped(self, volume: Volume, onto: Grid, transform: Transform, fill: float) -> Volume:
        return resampled(volume, onto, transform, fill=fill)
