"""One TIFF file of many slices: plain, ImageJ, OME or BigTIFF."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from gaussiandir.geometry.blocks import Box, ends
from gaussiandir.io import tiff_pages
from gaussiandir.io.calibration import calibrated, calibrated_type
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage
from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.stack import Stack, channel_index, usable_type
from gaussiandir.io.tiff_pages import Page
from gaussiandir.io.tiff_placement import stated_placement

_MOST_CHANNELS = 5


@dataclass(frozen=True)
class _Planes:
    """All 2D planes of a file, along `axes`. Beyond 4 GB ImageJ writes one page, and the rest follow its voxels."""

    pages: Sequence[Page]
    axes: dict[str, int]
    offset: int | None = None

    def rows(self, plane: int, rows: slice) -> np.ndarray:
        if self.offset is None:
            return tiff_pages.page_rows(self.pages[plane], rows)
        return tiff_pages.raw_rows(self.pages[0], self.offset + plane * self.pages[0].keyframe.nbytes, rows)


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
        with explaining_failures(self.path, self.role), tiff_pages.opened(self.path) as tiff:
            planes = _planes_of(tiff)
            for out, plane in zip(values, self.planes[box[0]], strict=True):
                out[:] = calibrated(planes.rows(plane, box[1])[:, box[2]], self.calibration)
        return values


def open_stack(path: Path, role: str, channel: str | None) -> Stack:
    with tiff_pages.opened(path) as tiff:
        planes = _planes_of(tiff)
        pages = list(planes.pages)
        if missing := [number + 1 for number, page in enumerate(pages) if page is None]:
            raise UnusableImage(
                f"lacks slice {missing[0]} of the {len(pages)} that its header lists. "
                f"Keep all files of an OME-TIFF together. {FETCH_AGAIN}"
            )
        for page in (pages[0], pages[-1]):
            tiff_pages.check_page(page)
        key, place, calibration = pages[0].keyframe, stated_placement(tiff), tiff_pages.calibration(tiff, pages[0])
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
    return Stack(voxels, (len(chosen), *shape), files=files, dimension=2 if len(chosen) == 1 else 3, **vars(place))


def _planes_of(tiff: tifffile.TiffFile) -> _Planes:
    series = [one for one in tiff.series if not one.keyframe.is_reduced] or tiff.series
    if len(series) == 1 and series[0].kind != "generic":
        (one,) = series
        tiff_pages.check_page(one.keyframe)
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
    pages = tiff_pages.full_size_pages(tiff)
    for number, page in enumerate(pages):
        if tiff_pages.layout(page) != tiff_pages.layout(pages[0]):
            raise UnusableImage(
                f"has slices of different sizes or types: slice 1 is {tiff_pages.layout(pages[0])}, but slice "
                f"{number + 1} is {tiff_pages.layout(page)}. Export the stack again."
            )
    return _Planes(pages, {"Z": len(pages)})


def _slices_of_channel(axes: dict[str, int], channel: str | None, path: Path) -> range:
    if len(axes.keys() - {"C"}) > 1:
        shown = ", ".join(f"{size} along {name[0]}" for name, size in axes.items())
        raise UnusableImage(f"has more than three dimensions ({shown}). Save one 3D volume of it and give that.")
    channels, count = axes.get("C", 1), math.prod(axes.values())
    index, slices = channel_index(channel, channels, path), count // channels
    return range(index * slices, (index + 1) * slices) if list(axes)[:1] == ["C"] else range(index, count, channels)
