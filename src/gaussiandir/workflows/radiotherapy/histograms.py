"""A structure's dose-volume histograms before and after the doses are carried.

The structure is sampled once, where it was drawn. Each sample is carried to the other scans, and counts there for the
volume that it then takes up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.io.radiotherapy.contour_stack import ContourStack
from gaussiandir.io.radiotherapy.solid import Solid
from gaussiandir.progress import Progress
from gaussiandir.quality.dose_volume import Histogram
from gaussiandir.workflows.radiotherapy.pair import Pair
from gaussiandir.workflows.radiotherapy.record import Record
from gaussiandir.workflows.radiotherapy.terms import Term

# A dose's number from 1, or None for the sum, and its stage.
Key = tuple[int | None, str]

_LEAST_SAMPLES, _MOST_SAMPLES = 150_000, 8_000_000
_SLOPE_STEP_MM = 0.5


@dataclass(frozen=True, eq=False)
class _Samples:
    """Points that have no place in a scan are NaN there."""

    points: np.ndarray
    volumes: np.ndarray

    @cached_property
    def placed(self) -> np.ndarray:
        return np.isfinite(self.points[:, 0])

    def through(self, pair: Pair, start: str) -> "_Samples":
        landed = pair.carried(self.points, start)
        known, volumes = np.isfinite(landed[:, 0]), np.zeros(len(landed))
        points, centres = self.points[known], landed[known]
        a, b, c = (pair.continued(points + step, start) - centres for step in np.eye(3) * _SLOPE_STEP_MM)
        stretch = np.abs(np.einsum("ij,ij->i", a, np.cross(b, c))) / _SLOPE_STEP_MM**3
        volumes[known] = self.volumes[known] * np.nan_to_num(stretch, nan=1)
        return _Samples(landed, volumes)


@dataclass(frozen=True, eq=False)
class Accumulation:
    """`parts` are the terms on the grid of `total`."""

    terms: Sequence[Term]
    parts: Sequence[Volume]
    total: Volume
    record: Record

    @cached_property
    def highest(self) -> float:
        return max(float(self.total.array.max()), *(float(term.dose.values.max()) * term.weight for term in self.terms))

    def histograms(self, stack: ContourStack, space: str, progress: Progress) -> tuple[dict[Key, Histogram], float]:
        """For a structure of the first registration's `space`; and the share of it that is on the target scan."""
        solid, found, counts = Solid.of(stack), dict[Key, Histogram](), np.zeros(2)
        step = min(solid.step_for(_LEAST_SAMPLES), max(self.total.grid.spacing.min(), solid.step_for(_MOST_SAMPLES)))
        box = solid.box(step)
        for layer, points in enumerate(solid.samples(step)):
            drawn = _Samples(points, np.full(len(points), abs(np.linalg.det(box.axes))))
            target = drawn if space == self.record.to else drawn.through(self.record.pairs[0], space)
            counts += target.placed.sum(), len(points)
            for key, samples, doses, covered in self._doses(drawn, target):
                if key not in found:
                    found[key] = Histogram(self.highest)
                found[key].add(*(each[samples.placed] for each in (np.nan_to_num(doses), samples.volumes, covered)))
            progress.reach(layer / box.shape[0])
        return {key: each for key, each in found.items() if each.volume > 0}, float(counts[0] / max(counts[1], 1))

    def _doses(self, drawn: _Samples, target: _Samples) -> Iterator[tuple[Key, _Samples, np.ndarray, np.ndarray]]:
        on_pair = {} if drawn is target else {self.record.pairs[0]: drawn}
        indices, on_grid = self.total.grid.world_to_index(target.points), self.total.grid.contains(target.points)
        all_covered = on_grid
        for number, (term, part) in enumerate(zip(self.terms, self.parts, strict=True), 1):
            if term.pair and term.pair not in on_pair:
                on_pair[term.pair] = target.through(term.pair, self.record.to)
            own = on_pair[term.pair] if term.pair else target
            covered = np.isfinite(doses := term.at(own.points))
            yield (number, "before" if term.pair else "added"), own, doses, covered
            if term.pair:
                yield (number, "after"), target, values_at(part.array, indices, 0), covered & on_grid
            all_covered = all_covered & covered
        if len(self.terms) > 1:
            yield (None, "sum"), target, values_at(self.total.array, indices, 0), all_covered
