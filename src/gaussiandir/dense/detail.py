"""Whether the aligned volumes share their finest detail, which their small copies cannot show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gaussiandir.geometry.grid import Volume

CELL = 8
_BLOCK = 4 * CELL
_LEAST_CELLS, _LEAST_BLOCKS = 3, 8
# Of intensities in 0..1. Noise differs from voxel to voxel, and structure does not.
_BACKGROUND, _FLAT, _STRUCTURE = 0.05, 0.005, 0.4
# Chance gives a block a correlation of about 0, and two scans of one specimen over 0.8.
_POOR, _ONE_SPECIMEN = 0.3, 0.6
_SOME, _MUCH, _MOST = 0.02, 0.25, 0.5
_RAMPS = np.vstack([np.ones(CELL**3), np.indices((CELL,) * 3).reshape(3, -1) - (CELL - 1) / 2]).astype(np.float32)
_RAMPS /= np.linalg.norm(_RAMPS, axis=1, keepdims=True)


def _detail(values: np.ndarray, counts: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Every `step`th cell, less its mean and slopes and at unit length; and whether that is tissue's structure."""
    cut = values[tuple(map(slice, CELL * counts))].reshape(counts[0], CELL, counts[1], CELL, counts[2], CELL)
    cells = cut[::step, :, ::step, :, ::step].transpose(0, 2, 4, 1, 3, 5).reshape(-1, CELL**3)
    # What is quite black is padding or beyond the image, and the step down to it is not structure.
    is_tissue = (cells.mean(axis=1) > _BACKGROUND) & (cells.min(axis=1) > 0)
    cells = cells - (cells @ _RAMPS.T) @ _RAMPS
    lengths = np.sqrt(np.einsum("ni,ni->n", cells, cells))
    cells /= np.maximum(lengths, 1e-9)[:, None]
    cubes = cells.reshape(-1, CELL, CELL, CELL)
    turned = (np.moveaxis(cubes, axis, 1) for axis in (1, 2, 3))
    with_neighbours = sum(np.einsum("nabc,nabc->n", each[:, 1:], each[:, :-1]) for each in turned) / 3
    return cells, is_tissue & (lengths > _FLAT * CELL**1.5) & (with_neighbours > _STRUCTURE)


def block_correlations(fixed: Volume, warped: np.ndarray, step: int) -> dict[str, list[Any]]:
    """Of one tile in 0..1: each block's correlation, where both images show structure, and the worst one's place."""
    counts = np.array(warped.shape) // CELL
    (first, shown), (second, shown_too) = (_detail(each, counts, step) for each in (fixed.array, warped))
    places = CELL * step * np.indices(-(-counts // step)).reshape(3, -1).T[shown & shown_too] // _BLOCK
    blocks, owners, sizes = np.unique(places, axis=0, return_inverse=True, return_counts=True)
    sums = np.bincount(owners, np.einsum("ni,ni->n", first, second)[shown & shown_too], len(blocks))
    blocks, means = blocks[sizes >= _LEAST_CELLS], (sums / sizes)[sizes >= _LEAST_CELLS]
    worst = fixed.grid.index_to_world((blocks[means.argmin()] + 0.5) * _BLOCK).tolist() if len(means) else []
    return {"correlations": means.round(2).tolist(), "worst": worst}


def judged_detail(tiles: Sequence[dict[str, list[Any]]]) -> tuple[dict[str, Any] | None, list[str]]:
    """The report's entry and any caution. Too little structure gives neither."""
    correlations = np.array([value for tile in tiles for value in tile["correlations"]])
    if len(correlations) < _LEAST_BLOCKS:
        return None, []
    median, poor = float(np.median(correlations)), float(np.mean(correlations < _POOR))
    worst = min(tiles, key=lambda tile: min(tile["correlations"], default=2))["worst"]
    entry = {"correlation": median, "poor_percent": 100 * poor, "worst_place": worst}
    if poor > _MOST:
        return entry, [
            f"At full resolution the aligned volumes share almost no detail (correlation {median:.2f}), so only larger "
            "structures are aligned. Two animals may differ so; two scans of one specimen should not."
        ]
    if poor > (_SOME if median > _ONE_SPECIMEN else _MUCH):
        place = ", ".join(f"{value:.3g}" for value in worst)
        return entry, [
            f"At full resolution {poor:.0%} of the tissue does not match, though the rest does. Look at the warped "
            f"volume, first around {place} mm (LPS)."
        ]
    return entry, []
