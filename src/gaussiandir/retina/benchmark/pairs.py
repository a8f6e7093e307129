"""The pairs of a benchmark, with their landmarks, from a manifest or from FIRE as its download unpacks."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.manifest import MANIFEST, read_manifest
from gaussiandir.results.landmarks import read_pairs

_IMAGE = re.compile(r"([SPA]\d+)_[12]\.jpg")
_POINTS = re.compile(r"control_points_([SPA]\d+)_1_2\.txt")
_AGAIN = "Unpack the download again."
# Landmarks are read before their photographs, and only need to be told that they are 2D.
_PLANE = Grid((1, 1, 1), np.eye(3)[::-1], np.zeros(3), 2)
_MOST_LISTED = 10


@dataclass(frozen=True)
class FirePair:
    """FIRE's reference image is the fixed one, and its test image the moving one."""

    name: str
    fixed: Path
    moving: Path
    control_points: Path


def find_fire(folder: Path) -> Path | None:
    """The folder that holds Images and Ground Truth: this one, or one directly in it."""
    found = [truth.parent for pattern in ("Ground Truth", "*/Ground Truth") for truth in sorted(folder.glob(pattern))]
    found = [place for place in found if place.name != "__MACOSX"]
    if len(found) > 1 and found[0] != folder:
        raise InputError(f"Both {found[0]} and {found[1]} look like FIRE. Give one of them.")
    return found[0] if found else None


def fire_pairs(root: Path) -> list[FirePair]:
    """Every pair of which there is any file, so that a damaged copy cannot lose one unnoticed."""
    images, truth = root.absolute() / "Images", root.absolute() / "Ground Truth"
    names = {
        match[1]
        for folder, pattern in ((images, _IMAGE), (truth, _POINTS))
        for file in folder.glob("*")
        if (match := pattern.fullmatch(file.name))
    }
    if not names:
        raise InputError(f"{root} holds no FIRE pairs, such as Images/A01_1.jpg. {_AGAIN}")
    pairs = []
    for name in sorted(names):
        files = images / f"{name}_1.jpg", images / f"{name}_2.jpg", truth / f"control_points_{name}_1_2.txt"
        if missing := next((file for file in files if not os.path.lexists(file)), None):
            raise InputError(f"{missing} is missing. {_AGAIN} To use only some pairs, list them in a pairs.csv.")
        pairs.append(FirePair(name, *files))
    return pairs


def read_control_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks of the fixed and of the moving photograph, as (x, y) pixels."""
    damaged = InputError(f"{path} should hold rows of four numbers, x1 y1 x2 y2. {_AGAIN}")
    try:
        with warnings.catch_warnings(action="ignore"):  # about an empty file
            table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise damaged from error
    if table.shape[1] != 4 or not np.isfinite(table).all():
        raise damaged
    return table[:, :2], table[:, 2:]


def fire_class(name: str) -> str:
    """S, P or A for a name like FIRE's, and otherwise ""."""
    return name[0].upper() if re.fullmatch(r"[SPA]\d\d", name, re.IGNORECASE) else ""


@dataclass(frozen=True, eq=False)
class Pair:
    name: str
    category: str
    fixed: Path
    moving: Path
    fixed_points: np.ndarray
    moving_points: np.ndarray


def read_benchmark_pairs(source: Path) -> list[Pair]:
    """All of them or, if any row or landmark file is bad, an InputError."""
    if source.suffix.lower() in (".7z", ".zip"):
        raise InputError(f"{source} is an archive. Unpack it, with 7-Zip for instance, and give the folder.")
    if not os.path.lexists(source):
        raise InputError(f"{source} does not exist. Give a {MANIFEST}, or the folder of the unpacked FIRE download.")
    if not source.is_dir():
        return _listed_pairs(source)
    if os.path.lexists(source / MANIFEST):
        return _listed_pairs(source / MANIFEST)
    if root := find_fire(source):
        return [
            Pair(p.name, fire_class(p.name), p.fixed, p.moving, *read_control_points(p.control_points))
            for p in fire_pairs(root)
        ]
    raise InputError(
        f"{source} holds neither a {MANIFEST} nor FIRE's folders Images and Ground Truth. "
        "Give a folder that does; FIRE.7z has to be unpacked first."
    )


def _listed_pairs(manifest: Path) -> list[Pair]:
    pairs, problems, spellings = [], [], {letter.lower(): letter for letter in "SPA"}
    for row in read_manifest(manifest, required=("fixed_points", "moving_points")):
        try:
            if row.problem:
                raise InputError(row.problem)
            points = read_pairs(row.files["fixed_points"], row.files["moving_points"], (_PLANE, _PLANE), pixels=True)
        except InputError as error:
            problems.append(f"line {row.line}: {error}")
            continue
        category = row.others.get("class") or fire_class(row.name)
        category = spellings.setdefault(category.casefold(), category)
        pairs.append(Pair(row.name, category, row.files["fixed"], row.files["moving"], *points))
    if problems:
        more = [f"and {len(problems) - _MOST_LISTED} more"] if len(problems) > _MOST_LISTED else []
        heading = f"Nothing was run, because {manifest} has rows to correct:"
        raise InputError("\n  ".join([heading, *problems[:_MOST_LISTED], *more]))
    return pairs
