"""Dose-volume histograms, gathered a few samples at a time."""

import math

import numpy as np

_BINS = 20_000
HOTTEST_PERCENTS = (98, 95, 50, 2)


class Histogram:
    """Of doses from zero to `highest`. Volumes are cubic millimetres."""

    def __init__(self, highest: float) -> None:
        self._step = (highest or 1) / _BINS
        self._volumes = np.zeros(_BINS + 1)
        self._least, self._most, self._integral, self._covered = math.inf, 0.0, 0.0, 0.0

    @property
    def volume(self) -> float:
        return float(self._volumes.sum())

    def add(self, doses: np.ndarray, volumes: np.ndarray, covered: np.ndarray) -> None:
        """`covered` is False for the samples whose dose is too low, because some of it is not known."""
        if len(doses):
            self._volumes += np.bincount(np.rint(doses / self._step).astype(int).clip(0, _BINS), volumes, _BINS + 1)
            self._least, self._most = min(self._least, float(doses.min())), max(self._most, float(doses.max()))
            self._integral += float(doses @ volumes)
            self._covered += float(volumes[covered].sum())

    def percent_at_least(self, levels: np.ndarray) -> np.ndarray:
        """The cumulative histogram: the share of the volume that gets each dose or more."""
        above = np.append(np.cumsum(self._volumes[::-1])[::-1], 0)
        return 100 * above[np.rint(levels / self._step).astype(int).clip(0, _BINS + 1)] / above[0]

    def summary(self) -> dict[str, float]:
        """D95, for one, is the least dose in the hottest 95% of the volume."""
        below = np.cumsum(self._volumes) / self.volume
        doses = np.searchsorted(below, 1 - np.array(HOTTEST_PERCENTS) / 100) * self._step
        return {
            "volume_cc": self.volume / 1000,
            "covered_percent": min(100 * self._covered / self.volume, 100),
            "min": self._least,
            "mean": self._integral / self.volume,
            "max": self._most,
        } | {
            f"D{percent}": float(dose)
            for percent, dose in zip(HOTTEST_PERCENTS, doses.clip(self._least, self._most), strict=True)
        }


def dose_levels(highest: float) -> np.ndarray:
    """Round doses from zero to just past the highest, some hundreds of them."""
    rough = (highest or 1) / 200
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * max(factor for factor in (1, 2, 5) if factor == 1 or unit * factor <= rough)
    return np.round(np.arange(int((highest or 1) / step) + 3) * step, 12)
