"""What TIFF and OME-Zarr images share: voxels that stay on disk, channels, and a voxel size that may be missing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gaussiandir.geometry.blocks import BlockVolume, Voxels
from gaussiandir.geometry.content import Content
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage, check_spacing, checked_grid

MAX_STACK_VOXELS = 2**40

_WIDENED = {"bool": "uint8", "float16": "float32"}


@dataclass(frozen=True, eq=False)
class Stack:
    """`shape` is in array order; `spacing`, `origin` and `direction` are in ITK's. A spacing not stated is NaN.

    `start` is the part of the origin that is stated in voxels, and so follows the voxel size.
    """

    voxels: Voxels
    shape: tuple[int, ...]
    spacing: np.ndarray
    files: Sequence[Path]
    dimension: int = 3
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    direction: np.ndarray = field(default_factory=lambda: np.eye(3))
    start: np.ndarray = field(default_factory=lambda: np.zeros(3))
    content: Content = field(default_factory=Content)
    states_origin: bool = False
    states_direction: bool = False

    def placed(self, spacing: Sequence[float] | None = None) -> BlockVolume:
        if min(self.shape) < 1 or np.prod(self.shape, dtype=float) > MAX_STACK_VOXELS:
            shown = "×".join(map(str, self.shape[::-1]))
            raise UnusableImage(f"claims {shown} voxels: none, or more than {MAX_STACK_VOXELS:,}. {FETCH_AGAIN}")
        steps = np.array(self.spacing if spacing is None else spacing, float)[: self.dimension]
        if np.isnan(steps).any():
            lacking = "its voxel size" if np.isnan(steps[:2]).any() else "the distance between its slices"
            raise UnusableImage(
                f"does not state {lacking}. Give x, y and z in micrometres, as in --voxel-size 6.45,6.45,10; "
                "for a command without that flag, save the image with its voxel size."
            )
        check_spacing(steps)
        origin = self.origin[: self.dimension] + self.start[: self.dimension] * steps
        one_voxel = checked_grid([1] * self.dimension, steps, self.direction, origin)
        return BlockVolume(self.voxels, Grid(self.shape, one_voxel.axes, one_voxel.origin, self.dimension))


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))


def split_channel(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The path and the channel in `brain.ome.zarr#2`. A name that exists as it stands has no channel."""
    path = Path(source)
    name, _, channel = path.name.rpartition("#")
    if name and not os.path.lexists(path) and os.path.lexists(path.with_name(name)):
        return path.with_name(name), channel
    return path, None


def channel_index(channel: str | None, count: int, path: Path, names: Sequence[str] = ()) -> int:
    """Which of `count` channels the user means, by its name or its number from 1."""
    numbers = [str(number + 1) for number in range(count)]
    if channel is None and count == 1:
        return 0
    for choices in (numbers, list(names[:count])):
        if channel is not None and choices.count(channel) == 1:
            return choices.index(channel)
    listed = f"{count} channel{'s' * (count > 1)}" + (f" ({', '.join(names)})" if any(names) else "")
    fault = f"has {listed}" if channel is None else f"has no channel {channel!r}, only {listed}"
    raise UnusableImage(f"{fault}. Name one by its number, counting from 1, as in {path.name}#1.")


def usable_type(stored: np.dtype | None) -> np.dtype:
    """The type in which voxels are handed on: in this machine's byte order, and one that ITK and Numba know."""
    if stored is None or stored.kind not in "buif":
        raise UnusableImage(f"has voxels of type {stored}. Save it with integer or floating-point voxels.")
    return np.dtype(_WIDENED.get(stored.name, stored.name))
