"""What every image must satisfy, whatever its format."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gaussiandir.geometry.grid import Grid

MAX_VOXELS = 2**30
MAX_FRAMES, MAX_SEQUENCE_VOXELS = 1000, 2**31
FETCH_AGAIN = "Copy, download or export it again."


class UnusableImage(Exception):
    """Its message completes a sentence that begins with the image's role and name, and adds a remedy."""


def spatial_size(size: Sequence[int]) -> tuple[int, ...]:
    """The two or three spatial counts of a header's `size`, columns first."""
    counts = tuple(int(count) for count in size)
    shown = "×".join(map(str, counts))
    if min(counts, default=0) < 1:
        raise UnusableImage(f"has a damaged header that claims {shown or 'no'} voxels. {FETCH_AGAIN}")
    if math.prod(counts) > MAX_VOXELS:
        raise UnusableImage(
            f"claims {shown} voxels, more than the limit of {MAX_VOXELS:,}. "
            "If it really is that large, crop or downsample it; otherwise its header is damaged, so export it again."
        )
    if len(counts) < 2:
        raise UnusableImage("has one dimension. Give a 2D or 3D image.")
    if math.prod(counts[3:]) > 1:
        raise UnusableImage(f"has {len(counts)} dimensions ({shown}). Save one 3D volume of it and give that.")
    return counts[:3]


def check_frame_count(count: int, voxels_each: int) -> None:
    if count > MAX_FRAMES or count * voxels_each > MAX_SEQUENCE_VOXELS:
        raise UnusableImage(
            f"has {count:,} phases of {voxels_each:,} voxels, but the limits are {MAX_FRAMES:,} phases and "
            f"{MAX_SEQUENCE_VOXELS:,} voxels in all. Crop it, or leave phases out."
        )


def checked_grid(size: Sequence[int], spacing: ArrayLike, direction: ArrayLike, origin: ArrayLike) -> Grid:
    """The grid of a header in ITK's terms. Axes after the third must have one voxel, and are dropped."""
    counts = spatial_size(size)
    dimension = len(counts)
    steps = np.asarray(spacing, float)[:dimension]
    cosines = np.asarray(direction, float)[:dimension, :dimension]
    start = np.asarray(origin, float)[:dimension]
    check_spacing(steps)
    if not np.all(np.abs(cosines) < 1e12) or abs(np.linalg.det(unit_columns(cosines))) < 1e-3:
        raise UnusableImage("has a direction matrix that is singular or not finite. Correct it in the header.")
    if not np.all(np.isfinite(start)):
        raise UnusableImage("has an origin that is not finite. Correct it in the header.")
    axes, corner = np.eye(3), np.zeros(3)
    axes[:dimension, :dimension] = cosines * steps
    corner[:dimension] = start
    return Grid((*counts, 1)[2::-1], axes[:, ::-1].copy(), corner, dimension)


def check_spacing(steps: np.ndarray) -> None:
    if not np.all((np.abs(steps) > 1e-12) & (np.abs(steps) < 1e12)):
        shown = " × ".join(f"{step:g}" for step in steps)
        raise UnusableImage(f"has a voxel spacing of {shown} mm. Put the true spacing in its header.")


def check_components(components: int, *, vectors: bool) -> None:
    if components > 1 and not vectors:
        raise UnusableImage(
            f"has {components} values in each voxel (colours, vectors or time points). "
            "Convert it to grey, or save one component, and give that."
        )


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    """`matrix` with its columns scaled to length one; a column of zeros stays."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
