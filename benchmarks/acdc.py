"""The ACDC download (Bernard et al., IEEE TMI 2018), unzipped."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from cases import Cases, Pair

from gaussiandir import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import read_image

# The patients lie in database/training and database/testing, and any folder on the way there will do.
_PLACES = "", "training", "testing", "database/training", "database/testing"
_PATIENT = re.compile(r"patient\d{3}")


def _frames(folder: Path) -> list[int]:
    """The numbers of the frames at the end of diastole and of systole."""
    info = folder / "Info.cfg"
    if not info.is_file():
        raise InputError(f"{folder} has no Info.cfg. Unzip the download again.")
    frames = dict(re.findall(r"^(ED|ES):\s*(\d+)\s*$", info.read_text("latin-1"), re.MULTILINE))
    if len(frames) < 2:
        raise InputError(f"{info} needs two lines like 'ED: 1' and 'ES: 12'. Unzip the download again.")
    return [int(frames["ED"]), int(frames["ES"])]


def _nifti(folder: Path, stem: str) -> Path:
    for suffix in (".nii.gz", ".nii"):
        if (file := folder / (stem + suffix)).is_file():
            return file
    raise InputError(f"{folder} has no {stem}.nii.gz. Unzip the download again, or move this patient out of it.")


def _read(files: list[Path]) -> Pair:
    volumes = [read_image(file, "ACDC file") for file in files]
    grid, sizes = volumes[0].grid, nibabel.load(files[0]).header["pixdim"][3:0:-1]
    if not np.allclose(grid.spacing, sizes, rtol=1e-3):  # The download's sform has unit voxels.
        grid = replace(grid, axes=grid.axes / grid.spacing * sizes, nifti_forms=None)
    for file, volume in zip(files, volumes, strict=True):
        if volume.grid.shape != grid.shape:
            raise InputError(f"{file} differs in size from {files[0].name}. Unzip the download again.")
    # All four are from one acquisition, so they pair up voxel by voxel whatever their headers say.
    fixed, moving, fixed_labels, moving_labels = (Volume(volume.array, grid) for volume in volumes)
    return Pair(fixed, moving, labels=(fixed_labels, moving_labels))


def find_cases(root: Path) -> Cases | None:
    """The patients in a folder, or the one that it is; None if there is none."""
    candidates = [root, *(each for place in _PLACES for each in (root / place).glob("patient*"))]
    readers = {}
    for folder in sorted(candidates, key=lambda each: each.name):
        if _PATIENT.fullmatch(folder.name) and folder.is_dir():
            stems = [f"{folder.name}_frame{frame:02}{kind}" for kind in ("", "_gt") for frame in _frames(folder)]
            readers[folder.name] = partial(_read, [_nifti(folder, stem) for stem in stems])
    return Cases(readers, "paper-cardiac") if readers else None
