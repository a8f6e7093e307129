"""A folder of TIFF files, one a slice, in the order of the number in their names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir.geometry.blocks import Box, ends
from gaussiandir.io.images import tiff as tiff_pages
from gaussiandir.io.images.checks import UnusableImage, explaining_failures
from gaussiandir.io.images.stacks import Stack, usable_type
from gaussiandir.io.images.stated_values import calibrated, calibrated_type
from gaussiandir.io.images.tiff import stated_placement

_ONE_SERIES = "Keep one channel's slices in a folder of their own, named alike but for the slice number."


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
                with tiff_pages.opened(self.folder / name, is_slice=True) as tiff:
                    page = tiff_pages.full_size_pages(tiff)[0]
                    stored = tiff_pages.page_rows(page, box[1])[:, box[2]]
                    out[:] = calibrated(stored, tiff_pages.stated_calibration(tiff, page))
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
    with tiff_pages.opened(files[0], is_slice=True) as tiff:
        page, place = tiff_pages.full_size_pages(tiff)[0], stated_placement(tiff)
    with tiff_pages.opened(files[-1], is_slice=True) as tiff:
        if stated_placement(tiff).origin[2] < place.origin[2]:
            place.direction[2, 2] = -1
    names = tuple(file.name for file in files)
    voxels = _SliceVoxels(files[0].parent.absolute(), role, names, np.result_type(*set(types)))
    return Stack(voxels, (len(files), page.imagelength, page.imagewidth), files=files, **vars(place))


def _slice_layout(file: Path) -> tuple[str, np.dtype]:
    """With the type of its values, since each slice has a calibration of its own."""
    with tiff_pages.opened(file, is_slice=True) as tiff:
        pages = tiff_pages.full_size_pages(tiff)
        if len(pages) > 1:
            raise UnusableImage(
                f"has {len(pages)} pages (slices or channels) in {file.name}. Give one stack, or one file a slice."
            )
        tiff_pages.check_page(pages[0])
        dtype = calibrated_type(usable_type(pages[0].dtype), tiff_pages.stated_calibration(tiff, pages[0]))
        return tiff_pages.layout(pages[0]), dtype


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
