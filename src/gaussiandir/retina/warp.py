"""Carrying photographs and their masks through a transform, to warp, score or draw them."""

import os
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.image_files import check_image_suffix, has_image_suffix, write_image
from gaussiandir.io.images.photographs import (
    JPEG_SUFFIXES,
    PhotographSource,
    has_photograph_suffix,
    is_photograph_file,
    read_pixels,
    read_values,
    write_photograph,
)
from gaussiandir.results.result import Geometry, Warping
from gaussiandir.results.warp import check_warp, decided_content, warped_vectors
from gaussiandir.retina.pipelines.photograph import Photograph, flattened
from gaussiandir.retina.pipelines.registration import pixel_grid

_STRIP_PIXELS = 1 << 16
_DRAWN_SIZE = 512


def as_volume(pixels: np.ndarray) -> Volume:
    return Volume(pixels[None], pixel_grid(pixels.shape[:2]))


def read_on(grid: Grid, space: str, source: PhotographSource, role: str, *, labels: bool = False) -> np.ndarray:
    return _of_size(grid, space, read_pixels(source, role, palette_indices=labels), role)


def _of_size(grid: Grid, space: str, pixels: np.ndarray, role: str) -> np.ndarray:
    """Pixels have no place of their own, so only an image of the registered size can be trusted to line up."""
    if pixels.shape[:2] != grid.shape[1:]:
        raise InputError(
            f"The {role} measures {pixels.shape[1]}×{pixels.shape[0]} pixels, but the {space} photograph measures "
            f"{grid.shape[2]}×{grid.shape[1]}. Give one of that size, and check that it belongs to that photograph."
        )
    return pixels


def warped_pixels(
    pixels: np.ndarray, onto: Grid, transform: Transform, *, labels: bool = False, fill: float | None = None
) -> np.ndarray:
    """As `warped_volume`, but black outside. Strips stay in the cache, and each is mapped once for all channels."""
    grid = pixel_grid(pixels.shape[:2])
    check_warp(grid, pixels.dtype, onto, transform, fill, must_overlap=False)
    fill = fill or 0
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, nan=fill, posinf=fill, neginf=fill)
    channels = np.ascontiguousarray(np.moveaxis(np.atleast_3d(pixels), 2, 0)[:, None], None if labels else np.float32)
    _, rows, columns = onto.shape
    warped, height = np.empty((rows, columns, len(channels)), pixels.dtype), _STRIP_PIXELS // columns + 1
    for top in range(0, rows, height):
        strip = warped[top : top + height]
        indices = transform.map_grid(onto.lattice((0, top, 0), 1, (1, len(strip), columns)), grid)[0]
        for number, channel in enumerate(channels):
            values = (nearest_values if labels else values_at)(channel, indices, fill)
            strip[..., number] = values if labels or pixels.dtype.kind == "f" else np.rint(values)
    return warped.reshape(rows, columns, *pixels.shape[2:])


def warped_source(geometry: Geometry, source: PhotographSource, how: Warping) -> Volume:
    transform, grid = geometry.starting_from(how.to)
    if how.reference is not None:
        raise InputError("Photographs are warped onto the other photograph's pixels. Leave the reference out.")
    own = getattr(geometry, how.source_space)
    pixels, stated = read_values(source, how.role)
    volume = as_volume(_of_size(own, how.source_space, pixels, how.role))
    content = decided_content(BlockVolume.of(volume), stated, how.content)
    if content.kind == "vectors":
        return warped_vectors(Volume(volume.array, volume.grid, content), grid, transform, how.fill or 0)
    if (labels := content.kind == "labels") and pixels.ndim == 3 and is_photograph_file(source):
        pixels = read_pixels(source, how.role, palette_indices=True)
    return Volume(warped_pixels(pixels, grid, transform, labels=labels, fill=how.fill)[None], grid, content)


def check_pixel_output(out: Path, content: str | None) -> None:
    if content == "labels" and out.suffix.lower() in JPEG_SUFFIXES:
        raise InputError(
            f"Cannot write {out}: JPEG would blur the labels. End the name in .png or .tif, or give `content='image'`."
        )
    if not has_photograph_suffix(out):
        if not has_image_suffix(out):
            raise InputError(f"Cannot write {out}: its suffix names no format for photographs. Use .png, .tif or .jpg.")
        check_image_suffix(out)


def write_pixels(warped: Volume, path: Path) -> None:
    if has_photograph_suffix(path):
        write_photograph(warped.array[0], path)
    else:
        write_image(warped, path)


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
