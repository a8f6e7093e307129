"""The fitted Gaussians as users see them, and gaussians.npz."""

import zipfile
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """One row for each Gaussian, in LPS millimetres. A centre moves to affine(centre + translation)."""

    centres: np.ndarray
    widths: np.ndarray
    translations: np.ndarray
    parts: np.ndarray  # the name of what each one moves: "image", "lungs", "heart" or "body"
    affine: np.ndarray
    axes: np.ndarray  # (n, 3, 3): the columns are an ellipsoid's semi-axes, whose geometric mean is the width
    rotations: np.ndarray  # (n, 3, 3): about the centre, before the translation

    def __len__(self) -> int:
        return len(self.widths)


def write_control_points(points: ControlPoints, path: Path) -> None:
    np.savez(path, format_version=FORMAT_VERSION, **vars(points))


def read_control_points(path: Path) -> ControlPoints:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return ControlPoints(*(stored[column.name] for column in fields(ControlPoints)))
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged. Copy it again, or register again.") from error
