"""The pairs of a benchmark, with their landmarks, from a manifest or from FIRE."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io import fire
from gaussiandir.io.manifest import MANIFEST, read_manifest
from gaussiandir.workflows.point_pairs import read_pairs

# Landmarks are read before their photographs, and only need to be told that they are 2D.
_PLANE = Grid((1, 1, 1), np.eye(3)[::-1], np.zeros(3), 2)
_MOST_LISTED = 10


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
    if root := fire.find_fire(source):
        return [
            Pair(p.name, fire.fire_class(p.name), p.fixed, p.moving, *fire.read_control_points(p.control_points))
            for p in fire.fire_pairs(root)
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
        category = row.others.get("class") or fire.fire_class(row.name)
        category = spellings.setdefault(category.casefold(), category)
        pairs.append(Pair(row.name, category, row.files["fixed"], row.files["moving"], *points))
    if problems:
        more = [f"and {len(problems) - _MOST_LISTED} more"] if len(problems) > _MOST_LISTED else []
        heading = f"Nothing was run, because {manifest} has rows to correct:"
        raise InputError("\n  ".join([heading, *problems[:_MOST_LISTED], *more]))
    return pairs
