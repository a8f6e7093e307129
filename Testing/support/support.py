"""Grids and data that tests share."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gaussiandir.geometry.grid import Grid


def oblique_grid(shape=(20, 26, 31), spacing=(2.5, 1.5, 1.2), degrees=(14, -9, 21), centre=(31.0, -54.0, 120.0)):
    """Rotated, anisotropic, off-centre and not square."""
    axes = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()[:, ::-1] * spacing
    return Grid(tuple(shape), axes, np.array(centre) - axes @ ((np.array(shape) - 1) / 2))


def files_naming(text, folder):
    files = (file for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes())
    return {file.relative_to(folder).as_posix() for file in files}


def real_data(name):
    """A file or folder of the real data; skips the test where there is none."""
    folder = os.environ.get("GAUSSIANDIR_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"needs {name} in the folder that GAUSSIANDIR_DATA names")
    return Path(folder, name)
