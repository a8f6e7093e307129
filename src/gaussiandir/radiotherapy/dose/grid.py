"""The grid that doses are added on, and one dose on it. It is orthogonal and right-handed, as an RTDOSE's must be."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import slabs
from gaussiandir.io.dicom.slices import upright_directions
from gaussiandir.io.dicom.tags import files_of_kind
from gaussiandir.io.images.image_files import read_grid
from gaussiandir.progress import Progress
from gaussiandir.radiotherapy.dose.reader import read_dose
from gaussiandir.radiotherapy.dose.terms import File, Term
from gaussiandir.radiotherapy.pair import OTHER, Record

MOST_VOXELS = 2**27


def sum_grid(terms: Sequence[Term], record: Record, given: File | None) -> Grid:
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
    lattice = _lattice(terms, record.target.grid)
    spans = np.concatenate([_span(term, lattice, record) for term in terms])
    first, last = np.floor(spans.min(0) + 0.01), np.ceil(spans.max(0) - 0.01)
    return lattice.lattice(first, 1, np.maximum(last - first + 1, 2))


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
