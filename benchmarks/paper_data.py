"""The cases behind a path: a pairs.csv, or one of the two downloads."""

import csv
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import acdc
import dirlab
import numpy as np
from cases import Cases, Pair
from compare import read_pairs

from gaussiandir import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.images.image_files import read_image
from gaussiandir.results import landmarks

_POINTS, _LABELS = ("fixed_points", "moving_points"), ("fixed_labels", "moving_labels")


def _native_grid(row: Mapping[str, str]) -> Grid | None:
    if "native_spacing" not in row:
        return None
    try:
        spacing = np.array(row["native_spacing"].split(), float)
    except ValueError:
        spacing = np.array([])
    if spacing.shape != (3,) or not (spacing > 0).all():
        raise InputError(f"The native_spacing of {row['name']} is not three lengths. Write it like 0.97 0.97 2.5.")
    return Grid((1, 1, 1), np.diag(spacing)[:, ::-1], np.zeros(3))


def _read(row: Mapping[str, str], native: Grid | None) -> Pair:
    fixed, moving = (read_image(row[role], f"{role} image") for role in ("fixed", "moving"))
    if fixed.grid.dimension != 3:
        raise InputError(f"{row['name']} is 2D, and the paper's experiments are for volumes. Give 3D images.")
    points = labels = None
    if _POINTS[0] in row:
        points = landmarks.read_pairs(row[_POINTS[0]], row[_POINTS[1]], (fixed.grid, moving.grid))
    if _LABELS[0] in row:
        labels = read_image(row[_LABELS[0]], "fixed label map"), read_image(row[_LABELS[1]], "moving label map")
    return Pair(fixed, moving, points, labels, native)


def _listed_cases(manifest: Path) -> Cases:
    try:
        rows = read_pairs(manifest)
    # A row that is longer than the header has a column without a name.
    except (UnicodeDecodeError, csv.Error, AttributeError) as error:
        raise InputError(
            f"{manifest} is not a table. Give a pairs.csv, or the folder of an unzipped download."
        ) from error
    truths = [columns for columns in (_POINTS, _LABELS) if any(key in row for row in rows for key in columns)]
    if not truths:
        raise InputError(
            f"{manifest} has nothing to score by. Add {' and '.join(_POINTS)}, or {' and '.join(_LABELS)}."
        )
    for number, row in enumerate(rows, 1):
        for column in ("name", "fixed", "moving", *(key for columns in truths for key in columns)):
            if column not in row:
                raise InputError(f"Row {number} of {manifest} has no {column}. Fill that in.")
            if column != "name" and not Path(row[column]).exists():
                raise InputError(f"{row[column]} does not exist. Correct row {number} of {manifest}.")
    readers = {row["name"]: partial(_read, row, _native_grid(row)) for row in rows}
    if len(readers) < len(rows):
        raise InputError(f"Two rows of {manifest} have the same name. Give each its own.")
    return Cases(readers, "paper-lung" if _POINTS in truths else "paper-cardiac")


def cases_at(path: Path) -> Cases:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return _listed_cases(path)
    if found := dirlab.find_cases(path) or acdc.find_cases(path):
        return found
    if (path / "pairs.csv").is_file():
        return _listed_cases(path / "pairs.csv")
    remedy = "Unzip the files in it first" if any(path.glob("*.zip")) else "Give the folder that holds those"
    raise InputError(
        f"{path} holds no DIR-Lab cases (Case1Pack, ...), ACDC patients (training/patient001, ...) or pairs.csv. "
        f"{remedy}."
    )
