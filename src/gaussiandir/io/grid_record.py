"""A grid as JSON holds it, in a report or an OME-Zarr image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussiandir.geometry.grid import Grid

FORMS_KEY = "nifti_forms"


def describe_grid(grid: Grid) -> dict[str, Any]:
    """In ITK's terms and order, always with three axes."""
    return {
        "dimension": grid.dimension,
        "size": list(grid.shape[::-1]),
        "spacing": grid.spacing[::-1].tolist(),
        "origin": grid.origin.tolist(),
        "direction": (grid.axes / grid.spacing)[:, ::-1].ravel().tolist(),
        FORMS_KEY: grid.nifti_forms,
    }


def described_grid(entry: Mapping[str, Any]) -> Grid:
    axes = np.reshape(entry["direction"], (3, 3)) * entry["spacing"]
    shape, origin = tuple(map(int, entry["size"][::-1])), np.array(entry["origin"], float)
    return Grid(shape, axes[:, ::-1].copy(), origin, entry["dimension"], entry.get(FORMS_KEY))
