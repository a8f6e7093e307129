"""What scoring and drawing a result need from photographs and their masks."""

import os
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.photographs import JPEG_SUFFIXES, PhotographSource
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.vessels import flattened
from gaussiandir.workflows.retina.warp import as_volume, read_on

_DRAWN_SIZE = 512


def read_mask(grid: Grid, space: str, source: PhotographSource) -> Volume:
    """A colour is the label 65536 red + 256 green + blue, but a grey stored as RGB is its level."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in JPEG_SUFFIXES:
        raise InputError(f"The {space} label map {source} is a JPEG file, which blurs labels. Give the original PNG.")
    pixels = read_on(grid, space, source, f"{space} label map", labels=True)
    if pixels.ndim == 3:
        is_grey = (pixels == pixels[..., :1]).all()
        pixels = np.ascontiguousarray(pixels[..., 0]) if is_grey else pixels @ np.array([1 << 16, 1 << 8, 1])
    return as_volume(pixels)


def vessels_to_draw(grid: Grid, space: str, source: PhotographSource) -> Volume:
    """Small, with bright vessels, so that an overlay shows their places and not the two exposures."""
    pixels = np.nan_to_num(read_on(grid, space, source, f"{space} photograph").astype(np.float32))
    view = Photograph(pixels).view(_DRAWN_SIZE)
    small = grid.lattice((0, *view.origin[::-1]), (1, *view.step[::-1]), (1, view.size, view.size))
    return Volume(np.clip(-flattened(view), 0, 3).astype(np.float32)[None], small)
