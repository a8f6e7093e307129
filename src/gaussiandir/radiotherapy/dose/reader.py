"""Reading an RTDOSE."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.resample import values_at
from gaussiandir.io.dicom.derived import numbers, opened
from gaussiandir.io.dicom.pixels import stored_pixels
from gaussiandir.io.images.checks import explaining_failures

_AXIAL = (1, 0, 0, 0, 1, 0)
_ROUNDING = 0.05  # Of the distance between frames, which some systems round as scanners do.


@dataclass(frozen=True, eq=False)
class Dose:
    """Frames at rising `heights`, which may be uneven. In `frame` the first index is the height in millimetres.

    As in ITK, the dose is linear between voxel centres, keeps its value for half a voxel beyond, and then is zero.
    """

    path: Path
    header: Dataset
    values: np.ndarray
    frame: Grid
    heights: np.ndarray

    @property
    def faces(self) -> np.ndarray:
        """The heights at which each frame's slab begins, and the last one's ends."""
        extended = np.pad(self.heights, 1, "reflect", reflect_type="odd")
        return (extended[:-1] + extended[1:]) / 2

    @property
    def grid(self) -> Grid:
        """Its own voxels; or, for uneven frames, even ones over the same range, about as close as its closest."""
        span, count = np.ptp(self.heights), len(self.heights)
        steps = min(max(round(span / np.diff(self.heights).min()), count - 1), 8 * count)
        even = np.linspace(self.heights[0], self.heights[-1], count)
        if np.abs(self.heights - even).max() <= _ROUNDING * span / (count - 1):
            steps = count - 1
        return self.frame.lattice((self.heights[0], 0, 0), (span / steps, 1, 1), (steps + 1, *self.values.shape[1:]))

    def at(self, points: np.ndarray, outside: float = 0) -> np.ndarray:
        """At world points shaped (..., 3)."""
        indices, count = self.frame.world_to_index(points), len(self.heights)
        known = [self.faces[0], *self.heights, self.faces[-1]], [-0.5, *range(count), count - 0.5]
        indices[..., 0] = np.interp(indices[..., 0], *known, left=-1, right=-1)
        return values_at(self.values, indices, outside)


def read_dose(path: str | os.PathLike[str], role: str = "dose") -> Dose:
    with opened(path, "RTDOSE", role) as (file, dataset):
        subject = f"The {role} {file}"
        if "PixelData" not in dataset:
            raise InputError(
                f"{subject} has no dose grid: it holds only histograms, or is cut off. Export the 3D dose."
            )
        if int(dataset.get("NumberOfFrames") or 1) < 2:
            raise InputError(f"{subject} is a single plane. Export the 3D dose.")
        if str(dataset.get("DoseType")).upper() == "ERROR":
            raise InputError(f"{subject} is a difference between doses (type ERROR). Give the doses themselves.")
        dataset.DoseUnits = str(dataset.DoseUnits).upper()
        if dataset.DoseUnits not in ("GY", "RELATIVE"):
            raise InputError(f"{subject} is in {dataset.DoseUnits!r}, which DICOM does not define. Export it in GY.")
        if not dataset.get("SOPInstanceUID"):
            raise ValueError("it has no SOPInstanceUID")
        scaling = numbers(dataset, "DoseGridScaling")
        if len(scaling) != 1 or not 0 < scaling[0] < np.inf:
            raise InputError(f"{subject} has no usable DoseGridScaling, so its dose is unknown. Export it again.")
        frame, heights = _placement(dataset)
        with explaining_failures(file, role):
            stored = stored_pixels(dataset, file)
        if stored.shape != (len(heights), dataset.Rows, dataset.Columns):
            raise ValueError("its frames and GridFrameOffsetVector differ in number")
        if stored.min() < 0:
            raise ValueError("it has negative doses")
        order = np.argsort(heights)
        values = np.multiply(stored[order], scaling[0], dtype=np.float32)
        del dataset.PixelData
        return Dose(file, dataset, values, frame, heights[order])


def _placement(dataset: Dataset) -> tuple[Grid, np.ndarray]:
    origin, cosines, spacing, offsets = (
        np.array(dataset[keyword].value, float).reshape(count)
        for keyword, count in (
            ("ImagePositionPatient", 3),
            ("ImageOrientationPatient", 6),
            ("PixelSpacing", 2),
            ("GridFrameOffsetVector", -1),
        )
    )
    across, down = cosines.reshape(2, 3)
    axes = np.column_stack([np.cross(across, down), down, across])
    if not np.isfinite([*origin, *spacing, *offsets]).all() or spacing.min() <= 0:
        raise ValueError("its position or spacing is impossible")
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise ValueError("its rows and columns are not at right angles")
    if not ((np.diff(offsets) > 0).all() or (np.diff(offsets) < 0).all()):
        raise ValueError("its GridFrameOffsetVector does not run one way")
    # PS3.3 C.8.8.3.2: offsets run from zero along the normal, or, for axial frames only, are z coordinates.
    is_absolute = abs(offsets[0] - origin[2]) < 0.01 and np.allclose(cosines, _AXIAL, atol=1e-3)
    if abs(offsets[0]) >= 0.01 and not is_absolute:
        raise ValueError("its GridFrameOffsetVector starts neither at zero nor at an axial first frame's z")
    return Grid((1, 1, 1), axes * (1, *spacing), origin), offsets - offsets[0]
