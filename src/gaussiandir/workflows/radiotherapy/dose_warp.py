"""One dose on the sum's grid."""

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import slabs
from gaussiandir.progress import Progress
from gaussiandir.workflows.radiotherapy.pair import OTHER
from gaussiandir.workflows.radiotherapy.terms import Term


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
            "Check that it belongs with its scan, and check --to and --grid."
        )
    return Volume(values, grid)


def kept_share(term: Term, grid: Grid, to: str) -> float:
    """The part of its dose, summed over its own volume, that has a place on the grid."""
    points = term.probes().points().reshape(-1, 3)
    values = term.dose.at(points).astype(float)
    kept = grid.contains(term.pair.carried(points, OTHER[to]) if term.pair else points)
    return float(values[kept].sum() / values.sum()) if values.any() else 1.0
