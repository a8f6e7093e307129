"""The medium of whatever has only pixels: points are pixels too, and x is the column."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Grid, Volume, pixel_grid
from gaussiandir.geometry.resample import nearest_values, values_at
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.atomic import whole_file
from gaussiandir.io.images.image_files import ImageSource, check_image_suffix, has_image_suffix, write_image
from gaussiandir.io.images.photographs import (
    JPEG_SUFFIXES,
    has_photograph_suffix,
    is_photograph_file,
    read_photograph,
    read_pixels,
    read_values,
    write_photograph,
)
from gaussiandir.io.result_members import WARPED, WARPED_PHOTOGRAPH
from gaussiandir.results.mapping import Mapping
from gaussiandir.results.medium import LazyVolume, Medium, Warping, Writer, Written
from gaussiandir.results.report import ScanRecord
from gaussiandir.results.warp import check_warp, decided_content, warped_vectors

_STRIP_PIXELS = 1 << 16


class Pixels(Medium):
    in_pixels = True
    pictures: tuple[str, ...] = (WARPED_PHOTOGRAPH,)
    noun = "picture"

    def members(self, pictures: dict[str, Writer], warped: LazyVolume | None) -> dict[str, Writer]:
        if warped is not None:
            pictures.setdefault(WARPED_PHOTOGRAPH, partial(_write_png, warped))
        return dict(sorted(pictures.items()))

    def write_warped(self, warped: Volume, folder: Path) -> None:
        if warped.array.dtype.kind == "f":  # Any other is whole in the PNG file.
            write_image(warped, folder / WARPED)

    def saved_warp(self, folder: Path) -> LazyVolume | None:
        stored = next((folder / name for name in (WARPED, WARPED_PHOTOGRAPH) if (folder / name).exists()), None)
        return (lambda: as_volume(read_photograph(stored, f"warped {self.noun}"))) if stored else None

    def measuring_grid(self, mapping: Mapping) -> Grid:
        """Several points between the field's nodes, which are far fewer than the pixels."""
        grid, step = mapping.grid, int(np.clip(mapping.transform.field.grid.spacing[1:].min() // 3, 1, 4))
        return grid.lattice((0, 0, 0), (1, step, step), (np.array(grid.shape) - 1) // step + 1)

    def read_registered(self, source: ImageSource, record: ScanRecord) -> Volume:
        role = f"{record.role} {self.noun}"
        record.check_voxels(volume := as_volume(self._of_size(record, self.read(source, role), role)))
        return volume

    def read(self, source: ImageSource, role: str) -> np.ndarray:
        """The pixels, as they are registered."""
        return read_pixels(source, role)

    def read_to_blend(self, source: ImageSource, role: str, values: np.ndarray) -> np.ndarray:
        """An image whose `values` have proved to be no labels."""
        return values

    def background(self, pixels: np.ndarray) -> np.ndarray | None:
        """What lies beyond an image's edge, if that is not black."""
        return None

    def read_labels(self, source: ImageSource, record: ScanRecord) -> Volume:
        """A colour is the label 65536 red + 256 green + blue, but a grey stored as RGB is its level."""
        role = f"{record.role} label map"
        if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in JPEG_SUFFIXES:
            raise InputError(f"The {role} {source} is a JPEG file, which blurs labels. Give the original PNG.")
        pixels = self._of_size(record, read_pixels(source, role, palette_indices=True), role)
        if pixels.ndim == 3:
            is_grey = (pixels == pixels[..., :1]).all()
            pixels = np.ascontiguousarray(pixels[..., 0]) if is_grey else pixels @ np.array([1 << 16, 1 << 8, 1])
        return as_volume(pixels)

    def warp(self, mapping: Mapping, source: ImageSource, how: Warping) -> Volume:
        if how.reference is not None:
            raise InputError(f"A {self.noun} is warped onto the other one's pixels. Leave the reference out.")
        pixels, stated = read_values(source, how.role)
        volume, grid, transform = as_volume(self._of_size(mapping.end, pixels, how.role)), mapping.grid, mapping.whole()
        content = decided_content(BlockVolume.of(volume), stated, how.content)
        if content.kind == "vectors":
            return warped_vectors(Volume(volume.array, volume.grid, content), grid, transform, how.fill or 0)
        if (labels := content.kind == "labels") and pixels.ndim == 3 and is_photograph_file(source):
            pixels = read_pixels(source, how.role, palette_indices=True)
        elif not labels and pixels.ndim == 3:
            pixels = self.read_to_blend(source, how.role, pixels)
        beyond = None if labels or how.fill is not None else self.background(pixels)
        warped = warped_pixels(pixels, grid, transform, labels=labels, fill=how.fill, background=beyond)
        return Volume(warped[None], grid, content)

    def warp_file(self, mapping: Mapping, source: Path, out: Path, how: Warping, *, overwrite: bool) -> Written:
        if how.voxel_size is not None:
            raise InputError(f"`voxel_size` does not apply to {self.noun}s, which are in pixels. Leave it out.")
        _check_pixel_output(out, how.content)
        with whole_file(out, overwrite=overwrite) as file:
            warped = self.warp(mapping, source, how)
            _check_pixel_output(out, warped.content.kind)
            if has_photograph_suffix(file):
                write_photograph(warped.array[0], file)
            else:
                write_image(warped, file)
        return Written(warped.content, [])

    def _of_size(self, record: ScanRecord, pixels: np.ndarray, role: str) -> np.ndarray:
        """Pixels have no place of their own, so only an image of the registered size can be trusted to line up."""
        record.check_grid()
        _, rows, columns = record.grid.shape
        if pixels.shape[:2] != (rows, columns):
            raise InputError(
                f"The {role} measures {pixels.shape[1]}×{pixels.shape[0]} pixels, but the {record.role} {self.noun} "
                f"measures {columns}×{rows}. Give one of that size, and check that it belongs to that {self.noun}."
            )
        return pixels


def as_volume(pixels: np.ndarray) -> Volume:
    return Volume(pixels[None], pixel_grid(pixels.shape[:2]))


def warped_pixels(
    pixels: np.ndarray,
    onto: Grid,
    transform: Transform,
    *,
    labels: bool = False,
    fill: float | None = None,
    background: np.ndarray | None = None,
) -> np.ndarray:
    """As `warped_volume`, but outside it is black, or has the `background` of each channel.

    Strips stay in the cache, and each is mapped once for all channels.
    """
    grid = pixel_grid(pixels.shape[:2])
    check_warp(grid, pixels.dtype, onto, transform, fill, must_overlap=False)
    fill = fill or 0
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, nan=fill, posinf=fill, neginf=fill)
    channels = np.ascontiguousarray(np.moveaxis(np.atleast_3d(pixels), 2, 0)[:, None], None if labels else np.float32)
    fills = [fill] * len(channels) if background is None else background.tolist()
    _, rows, columns = onto.shape
    warped, height = np.empty((rows, columns, len(channels)), pixels.dtype), _STRIP_PIXELS // columns + 1
    for top in range(0, rows, height):
        strip = warped[top : top + height]
        indices = transform.map_grid(onto.lattice((0, top, 0), 1, (1, len(strip), columns)), grid)[0]
        for number, channel in enumerate(channels):
            values = (nearest_values if labels else values_at)(channel, indices, fills[number])
            strip[..., number] = values if labels or pixels.dtype.kind == "f" else np.rint(values)
    return warped.reshape(rows, columns, *pixels.shape[2:])


def shown(pixels: np.ndarray) -> np.ndarray:
    """Deeper pixels are stretched, as cameras seldom fill all their bits."""
    if pixels.dtype != np.uint8:
        sample = pixels[::4, ::4]
        low, high = min(float(sample.min()), 0), float(np.percentile(sample, 99.9))
        scale = np.float32(255 / (high - low) if high > low else 1)
        pixels = np.rint(np.clip((pixels - np.float32(low)) * scale, 0, 255)).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _check_pixel_output(out: Path, content: str | None) -> None:
    if content == "labels" and out.suffix.lower() in JPEG_SUFFIXES:
        raise InputError(
            f"Cannot write {out}: JPEG would blur the labels. End the name in .png or .tif, or give `content='image'`."
        )
    if not has_photograph_suffix(out):
        if not has_image_suffix(out):
            raise InputError(f"Cannot write {out}: its suffix names no format for pictures. Use .png, .tif or .jpg.")
        check_image_suffix(out)


def _write_png(warped: LazyVolume, path: Path) -> None:
    pixels = warped().array[0]
    write_photograph(shown(pixels) if pixels.dtype.kind == "f" else pixels, path)
