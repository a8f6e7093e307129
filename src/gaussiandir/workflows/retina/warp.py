"""Carrying photographs and their masks through a transform."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images import check_image_suffix, has_image_suffix, write_image
from gaussiandir.io.photographs import (
    JPEG_SUFFIXES,
    PhotographSource,
    has_photograph_suffix,
    read_pixels,
    write_photograph,
)
from gaussiandir.retina.registration import pixel_grid
from gaussiandir.workflows.result import Geometry
from gaussiandir.workflows.warp import check_warp

_STRIP_PIXELS = 1 << 16


def as_volume(pixels: np.ndarray) -> Volume:
    return Volume(pixels[None], pixel_grid(pixels.shape[:2]))


def read_on(grid: Grid, space: str, source: PhotographSource, role: str, *, labels: bool = False) -> np.ndarray:
    """Pixels have no place of their own, so only an image of the registered size can be trusted to line up."""
    pixels = read_pixels(source, role, palette_indices=labels)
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


def warped_source(
    geometry: Geometry, source: PhotographSource, to: str, reference: object, *, labels: bool, fill: float | None
) -> np.ndarray:
    transform, grid = geometry.starting_from(to)
    if reference is not None:
        raise InputError("Photographs are warped onto the other photograph's pixels. Leave the reference out.")
    space, role = "moving" if to == "fixed" else "fixed", "label map" if labels else "image to warp"
    pixels = read_on(getattr(geometry, space), space, source, role, labels=labels)
    return warped_pixels(pixels, grid, transform, labels=labels, fill=fill)


def pixel_writer(out: Path, *, labels: bool) -> Callable[[np.ndarray, Path], None]:
    """What writes files like `out`. A name that nothing writes is refused before any work is done."""
    if labels and out.suffix.lower() in JPEG_SUFFIXES:
        raise InputError(f"Cannot write {out}: JPEG would blur the labels. End the name in .png or .tif.")
    if has_photograph_suffix(out):
        return write_photograph
    if not has_image_suffix(out):
        raise InputError(f"Cannot write {out}: its suffix names no format for photographs. Use .png, .tif or .jpg.")
    check_image_suffix(out)
    return lambda pixels, path: write_image(as_volume(pixels), path)
