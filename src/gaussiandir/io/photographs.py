"""Reading and writing photographs, always in pixels: shaped (rows, columns) or, for RGB, (rows, columns, 3)."""

import os
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
import SimpleITK as sitk

from gaussiandir.errors import InputError
from gaussiandir.geometry.content import Content
from gaussiandir.geometry.grid import Volume
from gaussiandir.io import images
from gaussiandir.io.atomic import write_failure
from gaussiandir.io.image_checks import UnusableImage
from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.photograph_files import Wanted, check_size, decoded

PhotographSource: TypeAlias = images.ImageSource | np.ndarray

JPEG_SUFFIXES = (".jpg", ".jpeg")
_TYPES_OF = {
    ".png": ("uint8", "uint16"),
    **dict.fromkeys((".tif", ".tiff"), ("uint8", "uint16", "int16", "int32", "float32", "float64")),
    **dict.fromkeys(JPEG_SUFFIXES, ("uint8",)),
}


def read_photograph(source: PhotographSource, role: str) -> np.ndarray:
    """As `read_pixels`, but uint8, uint16 or float32, and finite."""
    pixels = read_pixels(source, role)
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    with np.errstate(over="ignore"):
        pixels = pixels.astype(np.float32, copy=False)
    with explaining_failures(source, role):
        if not np.isfinite(pixels).all():
            raise UnusableImage("has pixels that are not finite numbers. Set those to 0.")
    return pixels


def read_pixels(source: PhotographSource, role: str, *, palette_indices: bool = False) -> np.ndarray:
    """The pixels in their own type and memory. Spacing, DPI, a JPEG's orientation and alpha are ignored.

    They are as a viewer shows them, or with `palette_indices` the numbers of a mask.
    """
    return _grey_or_rgb_of(source, role, "labels" if palette_indices else "shown")[0]


def read_values(source: PhotographSource, role: str) -> tuple[np.ndarray, Content]:
    """As `read_pixels`, but no tag that is about display changes them. With what the header says that they are."""
    return _grey_or_rgb_of(source, role, "values")


def is_photograph_file(source: PhotographSource) -> bool:
    return isinstance(source, str | os.PathLike) and not images.has_image_suffix(source)


def _grey_or_rgb_of(source: PhotographSource, role: str, wanted: Wanted) -> tuple[np.ndarray, Content]:
    if not isinstance(source, str | os.PathLike | sitk.Image | np.ndarray):
        raise InputError(f"The {role} must be a path, an array or a SimpleITK image, not a {type(source).__name__}.")
    with explaining_failures(source, role):
        if isinstance(source, np.ndarray):
            return _grey_or_rgb(np.array(source)), Content()
        if is_photograph_file(source):
            return _grey_or_rgb(decoded(Path(source), wanted)), Content()
        volume = _only_slice(source, role)
        pixels, content = volume.array[0], volume.content
        is_field = content.kind == "vectors" and pixels.shape[2:] == (2,) and pixels.dtype.kind != "u"
        # Vectors and layers have no alpha to lose.
        return pixels if wanted == "values" and (is_field or content.segments) else _grey_or_rgb(pixels), content


def _only_slice(source: images.ImageSource, role: str) -> Volume:
    slices, rows, columns = images.read_grid(source, role).shape
    if slices > 1:
        raise UnusableImage(f"has {slices} slices. Give a single photograph.")
    check_size(columns, rows)
    return images.read_image(source, role, vectors=True)


def _grey_or_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind not in "buif" or not (pixels.ndim == 2 or (pixels.ndim == 3 and 0 < pixels.shape[2] <= 4)):
        raise UnusableImage(
            f"holds {pixels.dtype.name} shaped {pixels.shape}. Give (rows, columns) or (rows, columns, 3) numbers."
        )
    check_size(pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return np.ascontiguousarray(
        pixels, {"bool": "uint8", "float16": "float32"}.get(pixels.dtype.name, pixels.dtype.name)
    )


def has_photograph_suffix(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _TYPES_OF


def write_photograph(pixels: np.ndarray, path: str | os.PathLike[str]) -> None:
    """Write PNG, TIFF or JPEG, as the suffix says. A type that the format cannot hold is refused, never cut."""
    path = Path(path)
    suffix = path.suffix.lower()
    if pixels.shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"Cannot write {path}: its format holds no {pixels.shape[2]} values a pixel. Use .nrrd.")
    if pixels.dtype.name not in _TYPES_OF.get(suffix, ()):
        able = [name for name in (".png", ".tif") if pixels.dtype.name in _TYPES_OF[name]] or [".nrrd"]
        raise InputError(f"Cannot write {path}: its format holds no {pixels.dtype.name}. Use {' or '.join(able)}.")
    # OpenCV's own choice for floating-point colour is lossy.
    options = [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_LZW] if suffix.startswith(".tif") else []
    stored = np.ascontiguousarray(pixels[..., ::-1]) if pixels.ndim == 3 else pixels
    is_encoded, encoded = cv2.imencode(suffix, stored, options)
    if not is_encoded:
        raise InputError(f"Cannot write {path}: its format does not hold an image of this size. Use .nrrd.")
    try:
        path.write_bytes(encoded.data)
    except OSError as error:
        raise write_failure(path, error) from error
