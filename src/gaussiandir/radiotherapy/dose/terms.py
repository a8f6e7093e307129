"""The doses of a sum, each with its weight and its way to the target scan."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.radiotherapy.dose.reader import Dose, read_dose
from gaussiandir.radiotherapy.dose.sources import Contribution, Motion, contributions_of, sum_warnings
from gaussiandir.radiotherapy.ownership import dose_claim, owner
from gaussiandir.radiotherapy.pair import OTHER, Pair, Record, Registration, open_pair
from gaussiandir.results.result import Result

File = str | os.PathLike[str]
_PROBES_AN_AXIS = 48


@dataclass(frozen=True, eq=False)
class Term:
    """`pair` is None for a dose that is on the target scan already."""

    dose: Dose
    weight: float
    pair: Pair | None
    contributions: list[Contribution]

    def at(self, points: np.ndarray) -> np.ndarray:
        """At points of its own scan. NaN beyond its grid."""
        return self.dose.at(points, outside=np.nan) * np.float32(self.weight)

    def probes(self) -> Grid:
        """A coarse lattice of cells that fill its grid."""
        grid = self.dose.grid
        counts = np.minimum(grid.shape, _PROBES_AN_AXIS)
        steps = np.array(grid.shape) / counts
        return grid.lattice(steps / 2 - 0.5, steps, counts)


def read_terms(
    results: Sequence[Registration],
    doses: Sequence[File],
    added: Sequence[File],
    weights: Sequence[float] | None,
    to: str | None,
    scans: dict[str, ImageSource | None],
) -> tuple[list[Term], Record]:
    if not doses or len(results) not in (1, len(doses)):
        raise InputError(
            f"There are {len(results)} registrations for {len(doses)} doses. "
            "Give at least one dose, with one registration for all or one for each."
        )
    factors = _checked_weights(weights, len(doses) + len(added))
    pairs, read, notes = _pairs(results, scans), [read_dose(path) for path in (*doses, *added)], []
    ways: list[Pair | None] = [*pairs * (len(doses) // len(pairs)), *[None] * len(added)]
    claims = [dose_claim(dose, number) for number, dose in enumerate(read, 1)]
    for claim, pair in zip(claims, ways, strict=True):
        if pair:
            remedy = f"All doses go to the {to} scan, so check `to`, or give one that is there already with `add`"
            how = "Say where it goes, with `to='fixed'` or `to='moving'`"
            source, doubts = owner(claim, pair, to and OTHER[to], how, remedy)
            to = OTHER[source]
        else:
            remedy = f"`add` is for doses that are on the {to} scan already"
            doubts = owner(claim, pairs[0], to, "", remedy)[1]
        notes += doubts
    assert to
    if not all(pair.shares(pairs[0], to) for pair in pairs):
        raise InputError(f"The registrations do not share their {to} scan. Register every scan to the same one.")
    terms = [
        Term(dose, factor, pair, contributions_of(dose.header, factor, _motion(pair, to) if pair else None))
        for dose, factor, pair in zip(read, factors, ways, strict=True)
    ]
    notes += sum_warnings(read, [term.contributions for term in terms], is_weighted=weights is not None)
    record = Record(pairs, to, notes)
    for claim in claims:
        record.inherit(claim.name, claim.header)
    return terms, record


def _motion(pair: Pair, to: str) -> Motion:
    """By what it does and not by its path, as a result can be linked, copied, or saved as a REG file."""
    grid, series = pair.scans[to].grid, pair.scans[OTHER[to]].series
    quarter = (np.array(grid.shape) - 1) / 4
    landings = pair.continued(grid.lattice(quarter, quarter, (3, 3, 3)).points().reshape(-1, 3), to)
    return Motion(series.key if series else "", np.nan_to_num(landings).round(3).ravel().tolist())


def _pairs(results: Sequence[Registration], scans: dict[str, ImageSource | None]) -> list[Pair]:
    keys = [result if isinstance(result, Result) else str(result) for result in results]
    distinct = dict(zip(keys, results, strict=True))
    if len(distinct) > 1 and all(scan is not None for scan in scans.values()):
        raise InputError(
            "`fixed` and `moving` together fit only one registration. Give just the scan that all share; "
            "carry doses through REG files one at a time, and give the earlier outputs with `add`."
        )
    opened = {key: open_pair(result, scans["fixed"], scans["moving"]) for key, result in distinct.items()}
    return [opened[key] for key in keys]


def _checked_weights(weights: Sequence[float] | None, count: int) -> list[float]:
    try:
        factors = [1.0] * count if weights is None else [float(weight) for weight in weights]
    except (TypeError, ValueError):
        factors = []
    if len(factors) != count or not all(0 < factor <= 1000 for factor in factors):
        raise InputError(
            f"The weights must be {count} numbers above 0 and up to 1000: one for each dose, with the added ones last."
        )
    return factors
