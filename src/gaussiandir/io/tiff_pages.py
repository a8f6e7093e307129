"""The pages of a TIFF file: their headers and their rows."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gaussiandir.io.calibration import imagej_calibration
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage
from gaussiandir.io.image_errors import is_lack_of_memory
from gaussiandir.io.stack import usable_type

Page = Any  # A TiffPage, or a TiffFrame, which borrows the layout of its `keyframe`.


@contextmanager
def opened(path: Path, *, is_slice: bool = False) -> Iterator[tifffile.TiffFile]:
    """tifffile only logs a broken chain of pages, and carries on with fewer. Here that is an error."""
    faults, thread = [], threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
            faults.append(record)
        return record.thread != thread

    fault = f"has a slice that is cut off or damaged, {path.name}" if is_slice else "is cut off, damaged or no TIFF"
    tifffile.logger().addFilter(note)
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff
    except (OSError, MemoryError, UnusableImage):
        raise
    except Exception as error:  # Each codec raises a type of its own.
        if is_lack_of_memory(error):
            raise MemoryError from error
        raise UnusableImage(f"{fault} ({str(error)[:120]}). {FETCH_AGAIN}") from error
    finally:
        tifffile.logger().removeFilter(note)
    if faults:
        raise UnusableImage(f"{fault}. {FETCH_AGAIN}")


def full_size_pages(tiff: tifffile.TiffFile) -> list[Page]:
    """Every page but the thumbnails."""
    pages: list[Page] = [page.aspage() for page in tiff.pages]
    return [page for page in pages if not page.is_reduced] or pages


def layout(page: Page) -> str:
    """What all slices of a volume must share, in words."""
    key = page.keyframe
    return f"{key.imagewidth}×{key.imagelength} {key.dtype}"


def check_page(page: Page) -> None:
    key = page.keyframe
    if key.samplesperpixel > 1 or key.imagedepth > 1:
        raise UnusableImage(
            f"has {key.samplesperpixel * key.imagedepth} values in each pixel of {page.parent.filename} "
            "(colours or channels). Save one channel as grey slices, and give that."
        )
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise ValueError("its voxels end early")


def calibration(tiff: tifffile.TiffFile, page: Page) -> tuple[float, ...]:
    return imagej_calibration(tiff.imagej_metadata or {}, usable_type(page.keyframe.dtype))


def raw_rows(page: Page, offset: int, rows: slice) -> np.ndarray:
    """Rows of an uncompressed slice that is laid out as `page`, and begins at `offset` in its file."""
    key, handle = page.keyframe, page.parent.filehandle
    handle.seek(offset + rows.start * key.imagewidth * key.dtype.itemsize)
    count = (rows.stop - rows.start) * key.imagewidth
    return handle.read_array(page.parent.byteorder + key.dtype.char, count).reshape(-1, key.imagewidth)


def page_rows(page: Page, rows: slice) -> np.ndarray:
    """Rows of a page, decoding only the strips or tiles that hold them."""
    key, handle = page.keyframe, page.parent.filehandle
    handle.open()  # The other files of an OME-TIFF are closed once their headers are read.
    if key.is_final and page.is_contiguous:
        return raw_rows(page, page.dataoffsets[0], rows)
    height, across = key.chunks[0], key.chunked[-1]
    first, last = rows.start // height, -(-rows.stop // height)
    band = np.zeros(((last - first) * height, across * key.chunks[-1]), key.dtype)
    for index in range(first * across, last * across):
        if page.databytecounts[index]:  # An empty tile stands for zeros.
            handle.seek(page.dataoffsets[index])
            stored = handle.read(page.databytecounts[index])
            pixels, (*_, y, x, _), _ = key.decode(stored, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
            band[y - first * height :, x:][: pixels.shape[1], : pixels.shape[2]] = pixels[0, ..., 0]
    return band[rows.start - first * height : rows.stop - first * height, : key.imagewidth]
