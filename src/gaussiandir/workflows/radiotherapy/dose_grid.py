"""The grid that doses are added on. It is orthogonal and right-handed, as an RTDOSE's must be."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.dicom.slices import upright_directions
from gaussiandir.io.images import read_grid
from gaussiandir.io.radiotherapy.dose_reader import read_dose
from gaussiandir.io.radiotherapy.kinds import files_of_kind
from gaussiandir.workflows.radiotherapy.pair import OTHER
from gaussiandir.workflows.radiotherapy.record import Record
from gaussiandir.workflows.radiotherapy.terms import File, Term

MOST_VOXELS = 2**27


def sum_grid(terms: Sequence[Term], record: Record, given: File | None) -> Grid:
    grid = _covering(terms, record) if given is None else _given(Path(given))
    if math.prod(grid.shape) > MOST_VOXELS:
        raise InputError(f"The sum would have more than {MOST_VOXELS:,} voxels. Give a smaller grid with --grid.")
    return grid


def _given(path: Path) -> Grid:
    if files_of_kind(path, "RTDOSE", only=True):
        return read_dose(path, "dose that gives the grid").grid
    grid = read_grid(path, "image that gives the grid")
    directions = grid.axes / grid.spacing
    if not grid.free_axes.all() or not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3):
        raise InputError(f"{path} is flat or sheared, so a dose cannot have its grid. Give another with --grid.")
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
