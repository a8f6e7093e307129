"""Decoding JPEG, PNG and TIFF files. Pillow checks them all, and OpenCV keeps the 16-bit colour that it would cut."""

import warnings
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageSequence, TiffImagePlugin

from gaussiandir.io.calibration import calibrated, imagej_calibration
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage
from gaussiandir.io.image_errors import is_lack_of_memory
from gaussiandir.io.itk_images import silenced

Wanted = Literal["shown", "values", "labels"]

MAX_PIXELS, MIN_SIDE = 64_000_000, 64
SAVE_AS_PNG = "Save it as a PNG file and give that."
_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels. Make it smaller."
_SUBFILE_TYPE, _BITS, _PHOTOMETRIC, _ORIENTATION, _PLANES = 254, 258, 262, 274, 284
_DESCRIPTION, _SAMPLE_FORMAT = 270, 339
_ZERO_IS_WHITE, _SIGNED = 0, 2
_PNG_BITS_AT = 24


def check_size(columns: int, rows: int) -> None:
    if columns * rows > MAX_PIXELS:
        raise UnusableImage(f"measures {columns}×{rows}, which is {_TOO_LARGE}")
    if min(columns, rows) < MIN_SIDE:
        raise UnusableImage(f"measures {columns}×{rows} pixels, and each side needs {MIN_SIDE}. Give the original.")


def decoded(path: Path, wanted: Wanted) -> np.ndarray:
    """The pixels as they are stored, with any alpha channel still on them."""
    if path.exists() and not path.is_file():
        raise UnusableImage("is a folder or a device. Give one JPEG, PNG or TIFF file.")
    with path.open("rb") as file, warnings.catch_warnings(), silenced():
        warnings.simplefilter("ignore")
        start = file.read(_PNG_BITS_AT + 1)
        try:
            with Image.open(file, formats=("JPEG", "PNG", "TIFF")) as header:
                _check_header(header)
                header.verify()  # PNG's checksums, which decoding does not look at
            with Image.open(file) as image:
                if _bits(image, start) > 8 and len(image.getbands()) > 1:
                    return _deep_colour(path, image)
                if isinstance(image, TiffImagePlugin.TiffImageFile):
                    return _tiff_pixels(image, wanted)
                return np.array(image.convert(_plain_mode(image.mode, wanted == "labels")))
        except Image.DecompressionBombError as error:
            raise UnusableImage(f"has {_TOO_LARGE}") from error
        except Image.UnidentifiedImageError as error:
            raise UnusableImage(
                f"is not a JPEG, PNG or TIFF photograph of 8 or 16 bits, or is cut off or damaged. {FETCH_AGAIN}"
            ) from error
        except (OSError, SyntaxError, ValueError, TypeError, EOFError, cv2.error) as error:
            if is_lack_of_memory(error):
                raise MemoryError from error
            raise UnusableImage(f"is cut off or damaged. {FETCH_AGAIN}") from error


def _check_header(image: Image.Image) -> None:
    check_size(*image.size)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if image.tag_v2.get(_ORIENTATION, 1) not in (0, 1):
            raise UnusableImage(
                f"is a TIFF file with a turned orientation, which programs read differently. {SAVE_AS_PNG}"
            )
        for number, _ in enumerate(ImageSequence.Iterator(image)):
            is_thumbnail = image.tag_v2.get(_SUBFILE_TYPE, 0) & 1
            if bool(is_thumbnail) != bool(number):
                raise UnusableImage("has several pages. Save the one photograph in a file of its own, and give that.")
    elif image.format == "PNG" and getattr(image, "is_animated", False):
        raise UnusableImage("is an animation. Save the one photograph in a file of its own, and give that.")


def _tiff_pixels(image: TiffImagePlugin.TiffImageFile, wanted: Wanted) -> np.ndarray:
    tags, description = image.tag_v2, str(image.tag_v2.get(_DESCRIPTION, ""))
    imagej = dict(line.partition("=")[::2] for line in description.splitlines()) if description[:7] == "ImageJ=" else {}
    # ImageJ's palette is a lookup table over measured values.
    mode = _plain_mode(image.mode, wanted == "labels" or (wanted == "values" and bool(imagej)))
    if (pixels := np.array(image.convert(mode))).ndim == 3:
        return pixels
    is_signed, bits = _SIGNED in tags.get(_SAMPLE_FORMAT, ()), _bits(image, b"")
    if mode == "L" and is_signed:  # Pillow has one type for all 8-bit integers, and one for all 32-bit ones.
        pixels = pixels.view(np.int8)
    elif mode == "I" and bits == 32 and not is_signed:
        pixels = pixels.view(np.uint32)
    if tags.get(_PHOTOMETRIC) == _ZERO_IS_WHITE and pixels.dtype.kind == "u":
        is_as_shown = bits <= 8  # Pillow inverts only these.
        pixels = pixels if is_as_shown == (wanted == "shown") else ~pixels
    if wanted == "shown":
        return pixels
    return calibrated(pixels, imagej_calibration(imagej, pixels.dtype.newbyteorder("=")))


def _bits(image: Image.Image, start: bytes) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return int(max(image.tag_v2.get(_BITS, (1,))))
    return start[_PNG_BITS_AT] if image.format == "PNG" else 8


def _plain_mode(mode: str, palette_indices: bool) -> str:
    if mode in ("L", "LA", "RGBA", "F") or mode.startswith("I") or (mode == "P" and palette_indices):
        return mode
    return "L" if mode == "1" else "RGB"


def _deep_colour(path: Path, header: Image.Image) -> np.ndarray:
    if not header.mode.startswith("RGB"):
        raise UnusableImage(f"has 16-bit {header.mode} colours. {SAVE_AS_PNG}")
    if getattr(header, "tag_v2", {}).get(_PLANES) == 2:  # OpenCV would scramble them.
        raise UnusableImage(f"has 16-bit colours in separate planes. {SAVE_AS_PNG}")
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise UnusableImage(f"is cut off or damaged. {FETCH_AGAIN}")
    return pixels[..., 2::-1]
