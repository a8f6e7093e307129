"""The DIR-Lab 4DCT download (Castillo et al., Phys Med Biol 2009 and 2010), unzipped."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from cases import Cases, Pair

from gaussiandir import InputError
from gaussiandir.geometry.grid import Grid, Volume

# The files have no header. These are each case's published slices, pixels along a side, and pixel size in mm.
GEOMETRY = {
    1: (94, 256, 0.97),
    2: (112, 256, 1.16),
    3: (104, 256, 1.15),
    4: (99, 256, 1.13),
    5: (106, 256, 1.10),
    6: (128, 512, 0.97),
    7: (136, 512, 0.97),
    8: (128, 512, 0.97),
    9: (128, 512, 0.97),
    10: (120, 512, 0.97),
}
_SLICE_MM = 2.5
_STORED_ABOVE_HU, _MOST_STORED = 1024, 4095
_LANDMARKS = 300
_INHALE_AND_EXHALE = "T00", "T50"


def grid_of(number: int) -> Grid:
    """Slices run from head to foot."""
    slices, side, pixel = GEOMETRY[number]
    return Grid((slices, side, side), np.diag([pixel, pixel, -_SLICE_MM])[:, ::-1].copy(), np.zeros(3))


def _only_file(folder: Path, pattern: str, example: str) -> Path:
    found = sorted(file for file in folder.rglob("*") if re.fullmatch(pattern, file.name, re.IGNORECASE))
    if not found:
        raise InputError(f"{folder} has no file like {example}. Unzip that case's download again.")
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could be {example}. Keep only one of them.")
    return found[0]


def _image_file(folder: Path, number: int, phase: str) -> Path:
    file = _only_file(folder, rf"case{number}_{phase}(_s|-ssm)?\.img", f"Images/case{number}_{phase}.img")
    shape = grid_of(number).shape
    if (size := file.stat().st_size) != (needed := 2 * int(np.prod(shape))):
        raise InputError(
            f"{file} has {size:,} bytes, but case {number}'s {'×'.join(map(str, shape[::-1]))} voxels need "
            f"{needed:,}. Download that case again."
        )
    return file


def _landmarks(folder: Path, number: int, phase: str) -> np.ndarray:
    example = f"ExtremePhases/Case{number}_300_{phase}_xyz.txt"
    file, grid = _only_file(folder, rf"case{number}_(dirLab)?300_{phase}_xyz\.txt", example), grid_of(number)
    try:
        indices = np.array(file.read_text("ascii").split(), float).reshape(_LANDMARKS, 3)
    except ValueError as error:
        raise InputError(f"{file} is not {_LANDMARKS} rows of three numbers. Download that case again.") from error
    points = grid.index_to_world(indices[:, ::-1] - 1)
    if not grid.contains(points).all():
        raise InputError(f"{file} has points outside the image. It must hold the download's 1-based voxel indices.")
    return points


def _read(files: list[Path], points: tuple[np.ndarray, np.ndarray], grid: Grid) -> Pair:
    # Clipping turns any padding beyond the scanner's field of view into air.
    fixed, moving = (
        Volume(np.fromfile(file, "<i2").reshape(grid.shape).clip(0, _MOST_STORED) - _STORED_ABOVE_HU, grid)
        for file in files
    )
    return Pair(fixed, moving, points, native=grid)


def find_cases(root: Path) -> Cases | None:
    """The cases in a folder, or the one that it is; None if there is none."""
    readers = {}
    for number in GEOMETRY:
        names = f"case{number}pack", f"case{number}deploy"
        if folders := [each for each in (root, *root.iterdir()) if each.name.lower() in names and each.is_dir()]:
            files = [_image_file(folders[0], number, phase) for phase in _INHALE_AND_EXHALE]
            fixed, moving = (_landmarks(folders[0], number, phase) for phase in _INHALE_AND_EXHALE)
            readers[f"case{number}"] = partial(_read, files, (fixed, moving), grid_of(number))
    return Cases(readers, "paper-lung") if readers else None
