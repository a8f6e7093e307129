"""Dose-volume histograms before and after the doses are carried, with their table, picture and figures."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.io.tables import write_spreadsheet
from gaussiandir.progress import Progress
from gaussiandir.radiotherapy.dose.terms import Term
from gaussiandir.radiotherapy.pair import Record, RegisteredPair
from gaussiandir.radiotherapy.structures.contour_stack import ContourStack
from gaussiandir.radiotherapy.structures.solid import Solid

_BINS = 20_000
HOTTEST_PERCENTS = (98, 95, 50, 2)
# A dose's number from 1, or None for the sum, and its stage.
Key = tuple[int | None, str]
_LEAST_SAMPLES, _MOST_SAMPLES = 150_000, 8_000_000
_SLOPE_STEP_MM = 0.5
# A dose's number from 1, or None for the sum; its stage; and the percentages at each level.
Curve = tuple[int | None, str, np.ndarray]
MOST_PANELS = 48
_MOST_NAMED = 4
_LINES = {"before": "--", "after": "-", "added": "-."}
_WHOLE = 0.995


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


@dataclass(frozen=True, eq=False)
class _Samples:
    """Points that have no place in a scan are NaN there."""

    points: np.ndarray
    volumes: np.ndarray

    @cached_property
    def placed(self) -> np.ndarray:
        return np.isfinite(self.points[:, 0])

    def through(self, pair: RegisteredPair, start: str) -> "_Samples":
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


def draw_histograms(levels: np.ndarray, structures: Mapping[str, Sequence[Curve]], unit: str, path: Path) -> None:
    """A panel for each of the first `MOST_PANELS` structures."""
    shown = list(structures.items())[:MOST_PANELS]
    columns = min(math.ceil(math.sqrt(len(shown))), 4)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(3.6 * columns, 6.4), 2.6 * rows + 1), layout="constrained")
    is_many = any((number or 0) > _MOST_NAMED for _, curves in shown for number, _, _ in curves)
    legend = {}
    for place, (name, curves) in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place, xlim=(0, levels[-1]), ylim=(0, 104))
        axes.set_title(name[:40], parse_math=False, fontsize=10)
        axes.grid(alpha=0.25)
        for number, stage, percents in curves:
            if number is None:
                legend["Sum"] = axes.plot(levels, percents, color="black", linewidth=2)[0]
            else:
                label = f"Each dose, {stage}" if is_many else f"Dose {number}, {stage}"
                colour, width = f"C{0 if is_many else number - 1}", 2.2 if stage == "before" else 1.2
                legend[label] = axes.plot(levels, percents, _LINES[stage], color=colour, linewidth=width)[0]
    figure.legend(list(legend.values()), list(legend), loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    figure.supxlabel(f"Dose ({unit})", fontsize=10)
    figure.supylabel("Volume (%)", fontsize=10)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The table has such a name whole.
        figure.savefig(path, dpi=110)


def write_histograms(
    structures: Sequence[tuple[str, ContourStack]],
    space: str,
    accumulation: Accumulation,
    unit: str,
    files: tuple[Path, Path],
    progress: Progress,
) -> list[dict[str, Any]]:
    """Write the table and the picture, and return each curve's figures."""
    levels, notes, rows = dose_levels(accumulation.highest), accumulation.record.notes, []
    curves: dict[str, list[Curve]] = {}
    for index, (name, stack) in enumerate(structures):
        part = progress.part(index / len(structures), (index + 1) / len(structures))
        histograms, share = accumulation.histograms(stack, space, part)
        own = [
            {"structure": name, "dose": number, "stage": stage, **histogram.summary()}
            for (number, stage), histogram in histograms.items()
        ]
        notes += _cautions(name, share, own)
        rows += own
        if histograms:
            curves[name] = [(*key, each.percent_at_least(levels)) for key, each in histograms.items()]
    if len(curves) > MOST_PANELS:
        notes.append(f"The picture shows the first {MOST_PANELS} structures, and the table all. Choose with `only`.")
    if curves:
        table = {f"dose ({unit})": levels.tolist()} | {
            f"{name}: {f'dose {number} ' if number else ''}{stage} (%)": percents.round(4).tolist()
            for name, own_curves in curves.items()
            for number, stage, percents in own_curves
        }
        lines = (dict(zip(table, line, strict=True)) for line in zip(*table.values(), strict=True))
        write_spreadsheet(lines, list(table), files[0])
        draw_histograms(levels, curves, unit, files[1])
    return rows


def _cautions(name: str, share: float, rows: Sequence[dict[str, Any]]) -> list[str]:
    if not rows:
        return [f"{name} is too thin to sample, so it has no histogram."]
    cautions = []
    if share < _WHOLE:
        cautions.append(
            f"About {100 * (1 - share):.0f}% of {name} cannot be carried, and is only in its histogram before."
        )
    if (least := min(row["covered_percent"] for row in rows)) < 100 * _WHOLE:
        cautions.append(
            f"Up to {100 - least:.0f}% of {name} lies beyond a dose's grid or where the motion is not known. "
            "That dose counts as zero there, so the histograms are too low."
        )
    return cautions
