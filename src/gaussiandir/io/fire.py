"""The FIRE dataset of fundus photographs, as its download unpacks."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError

_IMAGE = re.compile(r"([SPA]\d+)_[12]\.jpg")
_POINTS = re.compile(r"control_points_([SPA]\d+)_1_2\.txt")
_AGAIN = "Unpack the download again."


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
