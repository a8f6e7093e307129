"""TIFF stacks (plain, ImageJ, OME or BigTIFF) and folders of slices, with the voxel size and origin that they state."""

import logging
import math
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from gaussiandir.geometry.blocks import Box, ends
from gaussiandir.io.images.checks import FETCH_AGAIN, UnusableImage, calling_library, explaining_failures
from gaussiandir.io.images.stacks import Placement, Stack, channel_index, millimetres_in, usable_type
from gaussiandir.io.images.stated_values import calibrated, calibrated_type, imagej_calibration

Page = Any  # A TiffPage, or a TiffFrame, which borrows the layout of its `keyframe`.
_MOST_CHANNELS = 5
_ONE_SERIES = "Keep one channel's slices in a folder of their own, named alike but for the slice number."


@contextmanager
def _opened(path: Path, *, is_slice: bool = False) -> Iterator[tifffile.TiffFile]:
    """tifffile only logs a broken chain of pages, and carries on with fewer. Here that is an error."""
    faults, thread = [], threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
            faults.append(record)
        return record.thread != thread

    fault = f"has a slice that is cut off or damaged, {path.name}" if is_slice else "is cut off, damaged or no TIFF"
    tifffile.logger().addFilter(note)
    try:
        with calling_library(fault), tifffile.TiffFile(path) as tiff:
            yield tiff
    finally:
        tifffile.logger().removeFilter(note)
    if faults:
        raise UnusableImage(f"{fault}. {FETCH_AGAIN}")


def _full_size_pages(tiff: tifffile.TiffFile) -> list[Page]:
    """Every page but the thumbnails."""
    pages: list[Page] = [page.aspage() for page in tiff.pages]
    return [page for page in pages if not page.is_reduced] or pages


def _layout(page: Page) -> str:
    """What all slices of a volume must share, in words."""
    key = page.keyframe
    return f"{key.imagewidth}×{key.imagelength} {key.dtype}"


def _check_page(page: Page) -> None:
    key = page.keyframe
    if key.samplesperpixel > 1 or key.imagedepth > 1:
        raise UnusableImage(
            f"has {key.samplesperpixel * key.imagedepth} values in each pixel of {page.parent.filename} "
            "(colours or channels). Save one channel as grey slices, and give that."
        )
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise ValueError("its voxels end early")


def _stated_calibration(tiff: tifffile.TiffFile, page: Page) -> tuple[float, ...]:
    return imagej_calibration(tiff.imagej_metadata or {}, usable_type(page.keyframe.dtype))


def _raw_rows(page: Page, offset: int, rows: slice) -> np.ndarray:
    """Rows of an uncompressed slice that is laid out as `page`, and begins at `offset` in its file."""
    key, handle = page.keyframe, page.parent.filehandle
    handle.seek(offset + rows.start * key.imagewidth * key.dtype.itemsize)
    count = (rows.stop - rows.start) * key.imagewidth
    return handle.read_array(page.parent.byteorder + key.dtype.char, count).reshape(-1, key.imagewidth)


def _page_rows(page: Page, rows: slice) -> np.ndarray:
    """Rows of a page, decoding only the strips or tiles that hold them.

    tifffile's Zarr store is slower, loads all of an uncompressed slice, and prints asyncio's warnings after bad data.
    """
    key, handle = page.keyframe, page.parent.filehandle
    handle.open()  # The other files of an OME-TIFF are closed once their headers are read.
    if key.is_final and page.is_contiguous:
        return _raw_rows(page, page.dataoffsets[0], rows)
    height, across = key.chunks[0], key.chunked[-1]
    first, last = rows.start // height, -(-rows.stop // height)
    band = np.zeros(((last - first) * height, across * key.chunks[-1]), key.dtype)
    for index in range(first * across, last * across):
        if page.databytecounts[index]:  # An empty tile stands for zeros.
            if not page.dataoffsets[index]:
                raise ValueError("a strip or tile has no place in the file")
            handle.seek(page.dataoffsets[index])
            stored = handle.read(page.databytecounts[index])
            pixels, (*_, y, x, _), _ = key.decode(stored, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
            band[y - first * height :, x:][: pixels.shape[1], : pixels.shape[2]] = pixels[0, ..., 0]
    return band[rows.start - first * height : rows.stop - first * height, : key.imagewidth]


def _stated_placement(tiff: tifffile.TiffFile) -> Placement:
    page = tiff.pages.first
    if page.is_ome and (pixels := ElementTree.fromstring(page.description).find(".//{*}Pixels")) is not None:
        return _ome_placement(pixels)
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit", "cm" if page.resolutionunit == tifffile.RESUNIT.CENTIMETER else "")
    per_unit = [_ratio(page, f"{axis}Resolution") for axis in "XY"]
    sizes = [*(1 / count if count else np.nan for count in per_unit), imagej.get("spacing", np.nan)]
    # Dots per inch describe a print, not a specimen.
    units = [None if name == "inch" else name for name in (unit, imagej.get("yunit", unit), imagej.get("zunit", unit))]
    spacing = _usable(np.array(sizes, float) * np.array([millimetres_in(name) for name in units], float))
    start = -np.array([imagej.get(f"{axis}origin", 0) for axis in "xyz"], float)  # ImageJ names the voxel at zero.
    for axis in np.flatnonzero(np.isfinite(spacing[:2]) & (start[:2] == 0)):
        start[axis] = _ratio(page, f"{'XY'[axis]}Position") * per_unit[axis]
    return Placement(spacing, start=start, states_origin=bool(start.any()))


def _ratio(page: tifffile.TiffPage, tag: str) -> float:
    above, below = page.tags.valueof(tag, (0, 0))
    return above / below if below else 0


def _ome_placement(pixels: ElementTree.Element) -> Placement:
    """A position without a unit is in the microscope's own steps, which say nothing here."""
    spacing = _usable(_lengths(pixels, "PhysicalSize", "um"))
    places: dict[int, np.ndarray] = {}
    for plane in pixels.findall("{*}Plane"):
        places.setdefault(int(plane.get("TheZ", 0)), _lengths(plane, "Position", ""))
    first, last = (places.get(number, np.full(3, np.nan)) for number in (0, max(places, default=0)))
    direction = np.diag([1.0, 1, -1 if last[2] < first[2] else 1])
    return Placement(spacing, np.nan_to_num(first), direction, states_origin=bool(np.isfinite(first).any()))


def _lengths(element: ElementTree.Element, name: str, default_unit: str) -> np.ndarray:
    units = [millimetres_in(element.get(f"{name}{axis}Unit", default_unit)) for axis in "XYZ"]
    return np.array([float(element.get(f"{name}{axis}", "nan")) for axis in "XYZ"]) * np.array(units, float)


def _usable(spacing: np.ndarray) -> np.ndarray:
    spacing = np.abs(spacing)
    is_72_dpi = np.isclose(spacing, 25.4 / 72, rtol=1e-3)  # Converters pass the default on in other units.
    return np.where((spacing > 0) & ~is_72_dpi, spacing, np.nan)


@dataclass(frozen=True)
class _Planes:
    """All 2D planes of a file, along `axes`. Beyond 4 GB ImageJ writes one page, and the rest follow its voxels."""

    pages: Sequence[Page]
    axes: dict[str, int]
    offset: int | None = None

    def rows(self, plane: int, rows: slice) -> np.ndarray:
        if self.offset is None:
            return _page_rows(self.pages[plane], rows)
        return _raw_rows(self.pages[0], self.offset + plane * self.pages[0].keyframe.nbytes, rows)


@dataclass(frozen=True)
class _StackVoxels:
    path: Path
    role: str
    planes: range
    dtype: np.dtype
    calibration: tuple[float, ...]

    def __getitem__(self, box: Box) -> np.ndarray:
        start, stop = ends(box)
        values = np.empty(stop - start, self.dtype)
        with explaining_failures(self.path, self.role), _opened(self.path) as tiff:
            planes = _planes_of(tiff)
            for out, plane in zip(values, self.planes[box[0]], strict=True):
                out[:] = calibrated(planes.rows(plane, box[1])[:, box[2]], self.calibration)
        return values


def open_stack(path: Path, role: str, channel: str | None) -> Stack:
    with _opened(path) as tiff:
        planes = _planes_of(tiff)
        pages = list(planes.pages)
        if missing := [number + 1 for number, page in enumerate(pages) if page is None]:
            raise UnusableImage(
                f"lacks slice {missing[0]} of the {len(pages)} that its header lists. "
                f"Keep all files of an OME-TIFF together. {FETCH_AGAIN}"
            )
        for page in (pages[0], pages[-1]):
            _check_page(page)
        key, place, calibration = pages[0].keyframe, _stated_placement(tiff), _stated_calibration(tiff, pages[0])
        count = math.prod(planes.axes.values())
        if planes.offset is not None and planes.offset + count * key.nbytes > tiff.filehandle.size:
            raise ValueError("its voxels end early")
        if (tiff.imagej_metadata or {}).get("images", count) > count:
            raise ValueError("it has fewer slices than its header lists")
        files = sorted({Path(page.parent.filehandle.path) for page in pages})
    # Slices are often saved as time points or as a great many channels, but then no stated z step is theirs.
    is_mislabelled = list(planes.axes) == ["C"] and count > _MOST_CHANNELS and channel is None
    chosen = range(count) if is_mislabelled else _slices_of_channel(planes.axes, channel, path)
    if is_mislabelled or "T" in planes.axes:
        place.spacing[2] = np.nan
    dtype = calibrated_type(usable_type(key.dtype), calibration)
    voxels, shape = _StackVoxels(path.absolute(), role, chosen, dtype, calibration), (key.imagelength, key.imagewidth)
    return Stack(
        **vars(place), voxels=voxels, shape=(len(chosen), *shape), files=files, dimension=2 + (len(chosen) > 1)
    )


def _planes_of(tiff: tifffile.TiffFile) -> _Planes:
    series = [one for one in tiff.series if not one.keyframe.is_reduced] or tiff.series
    if len(series) == 1 and series[0].kind != "generic":
        (one,) = series
        _check_page(one.keyframe)
        plane = one.axes.index("Y")
        if one.shape[plane : plane + 2] != one.keyframe.shape[-2:] or math.prod(one.shape[plane + 2 :]) > 1:
            raise UnusableImage(f"has its axes in the order {one.axes}. Save it as slices of rows and columns.")
        # Axes without a meaning share a letter.
        named = zip(one.axes[:plane], one.shape[:plane], strict=True)
        axes = {name if name in "CTZ" else f"{name}{n}": size for n, (name, size) in enumerate(named) if size > 1}
        if one.is_truncated or (one.kind == "imagej" and one.dataoffset is not None):
            return _Planes([one.keyframe], axes, one.dataoffset)
        return _Planes(one, axes)
    has_volumes = any(one.kind != "generic" and one.size > one.keyframe.size for one in series)
    if len(series) > 1 and (tiff.is_ome or has_volumes):
        raise UnusableImage(f"holds {len(series)} separate images. Save the one to use in a file of its own.")
    pages = _full_size_pages(tiff)
    for number, page in enumerate(pages):
        if _layout(page) != _layout(pages[0]):
            raise UnusableImage(
                f"has slices of different sizes or types: slice 1 is {_layout(pages[0])}, but slice "
                f"{number + 1} is {_layout(page)}. Export the stack again."
            )
    return _Planes(pages, {"Z": len(pages)})


def _slices_of_channel(axes: dict[str, int], channel: str | None, path: Path) -> range:
    if len(axes.keys() - {"C"}) > 1:
        shown = ", ".join(f"{size} along {name[0]}" for name, size in axes.items())
        raise UnusableImage(f"has more than three dimensions ({shown}). Save one 3D volume of it and give that.")
    channels, count = axes.get("C", 1), math.prod(axes.values())
    index, slices = channel_index(channel, channels, path), count // channels
    return range(index * slices, (index + 1) * slices) if list(axes)[:1] == ["C"] else range(index, count, channels)


@dataclass(frozen=True)
class _SliceVoxels:
    folder: Path
    role: str
    names: tuple[str, ...]
    dtype: np.dtype

    def __getitem__(self, box: Box) -> np.ndarray:
        start, stop = ends(box)
        values = np.empty(stop - start, self.dtype)
        with explaining_failures(self.folder, self.role):
            for out, name in zip(values, self.names[box[0]], strict=True):
                with _opened(self.folder / name, is_slice=True) as tiff:
                    page = _full_size_pages(tiff)[0]
                    stored = _page_rows(page, box[1])[:, box[2]]
                    out[:] = calibrated(stored, _stated_calibration(tiff, page))
        return values


def open_slices(files: Sequence[Path], role: str) -> Stack:
    if len(files) == 1:
        raise UnusableImage(f"is a folder with one TIFF file, {files[0].name}. Give that file, or add its slices.")
    files = _in_order(files)
    layouts, types = zip(*map(_slice_layout, files), strict=True)
    usual = layouts.index(Counter(layouts).most_common(1)[0][0])
    for file, layout in zip(files, layouts, strict=True):
        if layout != layouts[usual]:
            raise UnusableImage(
                f"has slices of different sizes or types: {file.name} is {layout}, but {files[usual].name} is "
                f"{layouts[usual]}. Export the slices again, or move the stray file away."
            )
    with _opened(files[0], is_slice=True) as tiff:
        page, place = _full_size_pages(tiff)[0], _stated_placement(tiff)
    with _opened(files[-1], is_slice=True) as tiff:
        if _stated_placement(tiff).origin[2] < place.origin[2]:
            place.direction[2, 2] = -1
    names = tuple(file.name for file in files)
    voxels = _SliceVoxels(files[0].parent.absolute(), role, names, np.result_type(*set(types)))
    return Stack(**vars(place), voxels=voxels, shape=(len(files), page.imagelength, page.imagewidth), files=files)


def _slice_layout(file: Path) -> tuple[str, np.dtype]:
    """With the type of its values, since each slice has a calibration of its own."""
    with _opened(file, is_slice=True) as tiff:
        pages = _full_size_pages(tiff)
        if len(pages) > 1:
            raise UnusableImage(
                f"has {len(pages)} pages (slices or channels) in {file.name}. Give one stack, or one file a slice."
            )
        _check_page(pages[0])
        dtype = calibrated_type(usable_type(pages[0].dtype), _stated_calibration(tiff, pages[0]))
        return _layout(pages[0]), dtype


def _in_order(files: Sequence[Path]) -> list[Path]:
    wording = {re.sub("[0-9]+", "0", file.stem.casefold()): file for file in reversed(files)}
    if len(wording) > 1:
        raise _mixed(*list(wording.values())[:2])
    numbered = sorted(([int(digits) for digits in re.findall("[0-9]+", file.stem)], file) for file in files)
    files = [file for _, file in numbered]
    varying = [column for column in zip(*(numbers for numbers, _ in numbered), strict=True) if len(set(column)) > 1]
    # A number that both changes and repeats counts channels, tiles or time points.
    repeating = [column for column in varying if len(set(column)) < len(files)]
    if repeating or not varying:
        column = min(repeating, key=lambda numbers: len(set(numbers)), default=(0, 1))
        raise _mixed(files[0], files[next(n for n, number in enumerate(column) if number != column[0])])
    # Some microscopes name slices by their depth, so the step need not be 1.
    gaps = min((np.diff(column) for column in varying), key=lambda steps: np.abs(steps).max())
    if gaps.min() < 0:
        raise _mixed(*files[gaps.argmin() :][:2])
    if len(wide := np.flatnonzero(gaps >= 1.5 * gaps.min())):
        raise UnusableImage(
            f"has a slice missing between {files[wide[0]].name} and {files[wide[0] + 1].name}. Copy the folder again."
        )
    return files


def _mixed(one: Path, other: Path) -> UnusableImage:
    return UnusableImage(f"mixes several channels or series, such as {one.name} and {other.name}. {_ONE_SERIES}")
