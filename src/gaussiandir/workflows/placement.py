"""Recognising a registered scan's voxels in a file whose header can be placed in more than one way."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io import itk_images
from gaussiandir.io.image_checks import UnusableImage
from gaussiandir.io.images import has_image_suffix, is_nifti_name, read_grid
from gaussiandir.io.nifti_forms import onto_scan, without_shear
from gaussiandir.io.report import FORMS_KEY, ROLES, described_grid
from gaussiandir.io.stack_formats import is_stack


def as_registered(grid: Grid, source: object, entry: Mapping[str, Any]) -> Grid:
    """The grid of the report's `entry`, if `source` has that scan's voxels. Otherwise its own `grid`."""
    scan = described_grid(entry)
    if grid.shape != scan.shape or grid.matches(scan):
        return grid
    # A report without this key was made when files were placed as ITK places them, and its transform is in that world.
    if FORMS_KEY not in entry and any(scan.matches(each) for each in _placed_as_by_itk(grid, source)):
        return scan
    return onto_scan(grid, scan)


def recall_nifti_forms(report: dict[str, Any]) -> None:
    """Take the two placements from the scans themselves, where the report lacks them."""
    for entry in (report[role] for role in ROLES):
        if FORMS_KEY not in entry and isinstance(path := entry.get("path"), str) and is_nifti_name(path):
            with suppress(InputError):
                if (grid := read_grid(path, "scan")).matches(described_grid(entry)) and grid.nifti_forms:
                    entry[FORMS_KEY] = grid.nifti_forms


def _placed_as_by_itk(grid: Grid, source: object) -> Iterator[Grid]:
    if is_stack(source):
        yield replace(grid, axes=np.abs(grid.axes), origin=np.zeros(3))
    elif isinstance(source, str | os.PathLike) and has_image_suffix(source):
        yield without_shear(grid)
        with suppress(UnusableImage):
            yield itk_images.checked_grid_of(itk_images.header_reader(Path(source), ""))
