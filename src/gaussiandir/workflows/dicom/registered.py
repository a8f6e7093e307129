"""Finding the DICOM series that a result was made from, and telling it from any other."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.dicom.series import Series, find_series, is_dicom_source, split_series
from gaussiandir.io.images import ImageSource
from gaussiandir.io.report import described_grid
from gaussiandir.workflows.dicom.series import series_behind
from gaussiandir.workflows.signature import check_voxels


def recorded_source(report: Mapping[str, Any], role: str) -> str | None:
    """Where that image was. A series goes by its UID, as its number changes when the folder gains another."""
    path, key = report[role].get("path"), report[role].get("series")
    if not (key and is_dicom_source(path)):
        return path
    return next((each.source for each in find_series(split_series(path)[0]) if each.key == key), path)


def registered_series(report: Mapping[str, Any], role: str, given: ImageSource | None) -> Series | None:
    """The one that is given, or else the recorded one. None if that image is not DICOM."""
    try:
        source = recorded_source(report, role) if given is None else given
        series = series_behind(source, f"{role} image")
    except InputError as error:
        if given is None:
            raise InputError(f"{error}\nName the {role} DICOM series with --{role}.") from error
        raise
    if series:
        check_registered(report, role, series.grid, series)
        if "signature" in report[role] and not report[role].get("series"):  # A copy has no UID to go by.
            check_voxels(report, role, series.read())
    elif given is None and "series" in report[role]:
        lost = f"is no longer at {source}" if source else "has no known place on this computer"
        raise InputError(f"The {role} DICOM series {lost}. Say where it is with --{role}.")
    return series


def check_registered(report: Mapping[str, Any], role: str, grid: Grid, series: Series | None = None) -> None:
    is_another = series and report[role].get("series", series.key) != series.key
    if is_another or not same_place(grid, described_grid(report[role])):
        kind = "series" if series else "scan"
        raise InputError(f"The {role} {kind} is not the one that was registered. Give that one with --{role}.")


def same_place(scan: Grid, registered: Grid) -> bool:
    """Whether both have the same voxels in any order, as converters flip and swap axes."""
    if sorted(scan.shape) != sorted(registered.shape):
        return False
    first, second = scan.corners, registered.corners
    return bool(np.linalg.norm(first[:, None] - second, axis=-1).min(axis=1).max() < 0.1 * scan.spacing.min())
