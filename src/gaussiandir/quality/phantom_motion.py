"""The chest phantom's breath, in closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gaussiandir.quality.phantom_anatomy import SPINE_Y, cage_scale, cavity, ramp, to_cage

DEEPEST_BREATH = 40.0

Shift = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Breath:
    """Motion between inhale and exhale, for points shaped (3, ...) in the anatomy's coordinates.

    It is a chain of steps in cage coordinates, so that the organs follow the wall. Each step shifts one coordinate
    by an amount whose slope along that coordinate is under 1. No step can fold, so neither can the chain.
    A `coronal` breath has no front-back part, and keeps the coronal plane through the spine in place.
    """

    amplitude: float
    coronal: bool = False

    @classmethod
    def of_depth(cls, depth: float, *, coronal: bool = False) -> Self:
        """The breath whose largest displacement is `depth` mm."""
        if depth == 0:
            return cls(0.0, coronal)
        probes = np.mgrid[-120:121:6, -80:81:10, -130:1:10].astype(float)
        if coronal:
            probes[1] = SPINE_Y
        reached = np.linalg.norm(cls(depth, coronal).inhale_to_exhale(probes) - probes, axis=0).max()
        return cls(float(depth * depth / reached), coronal)

    def inhale_to_exhale(self, points: np.ndarray) -> np.ndarray:
        cage = [*to_cage(*points), points[2]]
        for axis, shift in self._steps():
            cage[axis] = cage[axis] + self.amplitude * shift(*cage)
        return _from_cage(*cage)

    def exhale_to_inhale(self, points: np.ndarray) -> np.ndarray:
        """The inverse, to rounding error: each step is undone by an iteration that its small slope makes converge."""
        cage = [*to_cage(*points), points[2]]
        for axis, shift in reversed(self._steps()):
            target = cage[axis]
            for _ in range(60):
                cage[axis] = target - self.amplitude * shift(*cage)
        return _from_cage(*cage)

    def _steps(self) -> list[tuple[int, Shift]]:
        return [(2, _rise), (0, _sway)] + ([] if self.coronal else [(1, _settle)])


def _from_cage(across: np.ndarray, back: np.ndarray, z: np.ndarray) -> np.ndarray:
    scale = cage_scale(z)
    return np.stack([across * scale, back * scale + SPINE_Y, z])


def _nearness_to_diaphragm(z: np.ndarray) -> np.ndarray:
    return ramp(z, 150, -80) * (1 - 0.6 * ramp(z, -80, -220))


def _rise(across: np.ndarray, back: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The organs rise, most at the back and least around the heart, and slide within a thin layer at the wall."""
    sliding = ramp(cavity(across, back), 5, -2)
    regional = (0.72 + 0.28 * ramp(back, -120, 0)) * (0.6 + 0.4 * ramp(np.abs(across - 10), 0, 65))
    uneven = 1 + 0.1 * np.sin(across / 21 + 1) * np.cos(back / 26 + z / 30)
    return sliding * regional * uneven * _nearness_to_diaphragm(z)


def _sway(across: np.ndarray, back: np.ndarray, z: np.ndarray) -> np.ndarray:
    clear_of_wall = ramp(cavity(across, back), 0, -35)
    return 0.13 * clear_of_wall * np.sin(across / 38 + z / 33) * _nearness_to_diaphragm(z)


def _settle(across: np.ndarray, back: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The organs fall back, and the front of the chest sinks a little."""
    clear_of_wall = ramp(cavity(across, back), 0, -40)
    organs = clear_of_wall * (0.18 + 0.08 * np.sin(z / 24 - across / 35)) * _nearness_to_diaphragm(z)
    return organs + 0.06 * ramp(back, -20, -140)
