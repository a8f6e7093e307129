"""The doses of a sum, each with its weight and its way to the target scan, and the grid that they are added on."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import slabs
from gaussiandir.io.dicom.slices import upright_directions
from gaussiandir.io.dicom.slicing import Slicing
from gaussiandir.io.dicom.tags import files_of_kind
from gaussiandir.io.images.image_files import ImageSource, read_grid
from gaussiandir.progress import Progress
from gaussiandir.radiotherapy.dose.reader import Dose, read_dose
from gaussiandir.radiotherapy.dose.sources import Contribution, Motion, contributions_of, sum_warnings
from gaussiandir.radiotherapy.ownership import dose_claim, owner
from gaussiandir.radiotherapy.pair import OTHER, Record, RegisteredPair, open_pair
from gaussiandir.results.loading import ResultSource
from gaussiandir.results.result import Result

File = str | os.PathLike[str]
_PROBES_AN_AXIS = 48
MOST_VOXELS = 2**27


@dataclass(frozen=True, eq=False)
class Term:
    """`pair` is None for a dose that is on the target scan already."""

    dose: Dose
    weight: float
    pair: RegisteredPair | None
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
    results: Sequence[ResultSource],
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
    ways: list[RegisteredPair | None] = [*pairs * (len(doses) // len(pairs)), *[None] * len(added)]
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


def _motion(pair: RegisteredPair, to: str) -> Motion:
    """By what it does and not by its path, as a result can be linked, copied, or saved as a REG file."""
    grid, series = pair.scans[to].grid, pair.scans[OTHER[to]].series
    quarter = (np.array(grid.shape) - 1) / 4
    landings = pair.continued(grid.lattice(quarter, quarter, (3, 3, 3)).points().reshape(-1, 3), to)
    return Motion(series.key if series else "", np.nan_to_num(landings).round(3).ravel().tolist())


def _pairs(results: Sequence[ResultSource], scans: dict[str, ImageSource | None]) -> list[RegisteredPair]:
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


def sum_grid(terms: Sequence[Term], record: Record, given: File | None) -> Grid:
    """Orthogonal and right-handed, as an RTDOSE's must be."""
    grid = _covering(terms, record) if given is None else _given(Path(given))
    if math.prod(grid.shape) > MOST_VOXELS:
        raise InputError(f"The sum would have more than {MOST_VOXELS:,} voxels. Give a smaller grid with `grid`.")
    return grid


def _given(path: Path) -> Grid:
    if files_of_kind(path, "RTDOSE", only=True):
        return read_dose(path, "dose that gives the grid").grid
    grid = read_grid(path, "image that gives the grid")
    directions = grid.axes / grid.spacing
    if not grid.free_axes.all() or not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3):
        raise InputError(f"{path} is flat or sheared, so a dose cannot have its grid. Give another with `grid`.")
    is_right_handed = np.cross(directions[:, 2], directions[:, 1]) @ directions[:, 0] > 0
    return grid if is_right_handed else grid.lattice((grid.shape[0] - 1, 0, 0), (-1, 1, 1), grid.shape)


def _covering(terms: Sequence[Term], record: Record) -> Grid:
    lattice, slicing = _lattice(terms, record.target.grid), record.target.slicing
    if on_slices := _takes_slices(terms, slicing):
        lattice = _through_slices(lattice, slicing.grid)
    spans = np.concatenate([_span(term, lattice, record) for term in terms])
    if on_slices:  # Out to the next slice on either side, and no further than the scan's.
        levels = _slice_levels(slicing, lattice)
        below = np.searchsorted(levels, spans[:, 0].min() + 0.01).clip(1, len(levels) - 1) - 1
        above = np.searchsorted(levels, spans[:, 0].max() - 0.01).clip(below + 1, len(levels) - 1)
        spans[:, 0] = np.resize(levels[[below, above]], len(spans))
    first, last = np.floor(spans.min(0) + 0.01), np.ceil(spans.max(0) - 0.01)
    return lattice.lattice(first, 1, np.maximum(last - first + 1, 2))


def _takes_slices(terms: Sequence[Term], slicing: Slicing) -> bool:
    """On uneven slices the sum lies on those, unless an added dose has its frames elsewhere."""
    added = next((term.dose for term in terms if not term.pair), None)
    if slicing.is_even or added is None:
        return not slicing.is_even
    slices = slicing.world_to_index(added.frame.index_to_world(np.outer(added.heights, (1, 0, 0))))[:, 0]
    is_parallel = abs(added.frame.axes[:, 0] @ upright_directions(slicing.grid)[:, 0]) > 1 - 1e-8
    is_within = slices.min() > -0.5 and slices.max() < len(slicing.levels) - 0.5
    return bool(is_parallel and is_within and np.abs(slices - np.rint(slices)).max() < 0.02)


def _through_slices(lattice: Grid, scan: Grid) -> Grid:
    """With a frame in each plane of the scan's grid, and more between if it is finer."""
    normal = lattice.axes[:, 0] / lattice.spacing[0]
    step = abs(normal @ scan.axes[:, 0])
    start = (scan.origin - lattice.origin) @ normal / lattice.spacing[0]
    step /= math.ceil(step / lattice.spacing[0] - 0.05)
    return lattice.lattice((start, 0, 0), (step / lattice.spacing[0], 1, 1), lattice.shape)


def _slice_levels(slicing: Slicing, grid: Grid) -> np.ndarray:
    """Where the slices lie along the first axis of a parallel grid, rising."""
    return np.sort(grid.world_to_index(slicing.grid.index_to_world(np.outer(slicing.levels, (1, 0, 0))))[:, 0])


def frame_levels(terms: Sequence[Term], slicing: Slicing, grid: Grid) -> np.ndarray | None:
    """Where an RTDOSE has its frames in the grid that `sum_grid` chose: None for its own planes.

    Uneven slices get a frame each, with more between those that are further apart than a dose's frames.
    """
    if not _takes_slices(terms, slicing):
        return None
    levels = _slice_levels(slicing, grid).round(6)
    levels = levels[(levels > -0.02) & (levels < grid.shape[0] - 0.98)]
    finest = min(np.diff(term.dose.heights).max() for term in terms) / grid.spacing[0]
    parts = (
        np.linspace(low, high, max(round((high - low) / finest), 1), endpoint=False) for low, high in pairwise(levels)
    )
    return np.concatenate([*parts, levels[-1:]])


def _lattice(terms: Sequence[Term], scan: Grid) -> Grid:
    """The first added dose's, which then needs no resampling; or the finest dose's, turned to the scan's slices."""
    if added := [term.dose.grid for term in terms if not term.pair]:
        return added[0]
    finest = min((term.dose.grid for term in terms), key=lambda grid: grid.spacing.prod())
    directions = upright_directions(scan)
    nearest = np.abs(directions.T @ (finest.axes / finest.spacing)).argmax(axis=1)
    return Grid(finest.shape, directions * finest.spacing[nearest], finest.origin)


def _span(term: Term, lattice: Grid, record: Record) -> np.ndarray:
    """The lowest and highest indices that a dose reaches."""
    grid = term.dose.grid
    if not term.pair:
        reached = lattice.world_to_index(grid.corners)
        return np.array([reached.min(0), reached.max(0)])
    counts = np.array(term.probes().shape)
    points = grid.lattice((0, 0, 0), (np.array(grid.shape) - 1) / (counts - 1), counts).points().reshape(-1, 3)
    reached = lattice.world_to_index(term.pair.continued(points, OTHER[record.to]))
    scan = lattice.world_to_index(record.target.grid.corners)
    low, high = np.fmax(np.fmin.reduce(reached), scan.min(0)), np.fmin(np.fmax.reduce(reached), scan.max(0))
    return np.array([low, np.maximum(low, high)]).clip(scan.min(0), scan.max(0))


def warped_dose(term: Term, grid: Grid, to: str, progress: Progress) -> Volume:
    """Each voxel takes the dose at the place that its tissue had, and none where that is unknown or off the grid."""
    values, is_reached = np.empty(grid.shape, np.float32), False
    for where, piece, _ in slabs(grid):
        found = term.at(term.pair.carried_grid(piece, to) if term.pair else piece.points())
        is_reached = is_reached or not np.isnan(found).all()
        values[where] = np.nan_to_num(found)
        progress.reach(where.stop / grid.shape[0])
    if not is_reached:
        raise InputError(
            f"No part of the dose {term.dose.path} lands on the sum's grid. "
            "Check that it belongs with its scan, and check `to` and `grid`."
        )
    return Volume(values, grid)


def kept_share(term: Term, grid: Grid, to: str) -> float:
    """The part of its dose, summed over its own volume, that has a place on the grid."""
    points = term.probes().points().reshape(-1, 3)
    values = term.dose.at(points).astype(float)
    kept = grid.contains(term.pair.carried(points, OTHER[to]) if term.pair else points)
    return float(values[kept].sum() / values.sum()) if values.any() else 1.0
