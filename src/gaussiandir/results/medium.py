"""How a result's images are read, warped, written and drawn."""

import math
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir import extras
from gaussiandir.cluster.budget import check_fits
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Content, Grid, Volume, components_of
from gaussiandir.io.atomic import whole_file
from gaussiandir.io.dicom.seg_files import segmentation_file
from gaussiandir.io.images.channels import Channels, open_channels
from gaussiandir.io.images.checks import MAX_SEQUENCE_VOXELS
from gaussiandir.io.images.frames import read_whole
from gaussiandir.io.images.image_files import (
    ImageSource,
    VoxelSize,
    check_image_output,
    check_image_suffix,
    open_grid,
    open_image,
    read_image,
    write_image,
)
from gaussiandir.io.images.nifti_forms import fits_nifti
from gaussiandir.io.images.segments import with_margin
from gaussiandir.io.images.stacks import is_stack
from gaussiandir.io.result_members import PICTURES, WARPED
from gaussiandir.progress import Progress
from gaussiandir.results.dicom.series import recorded_file, recorded_source
from gaussiandir.results.labels import read_layers, read_mask, read_segmentation_on
from gaussiandir.results.large.resources import Resources
from gaussiandir.results.mapping import Mapping
from gaussiandir.results.registered_scans import as_registered, drawn_on, in_micrometres, sized_for_warp
from gaussiandir.results.report import ScanRecord
from gaussiandir.results.warp import decided_content, upright, upright_grid
from gaussiandir.results.wrong_side import with_warnings, wrong_way_warning

Writer = Callable[[Path], object]
LazyVolume = Callable[[], Volume]


@dataclass(frozen=True)
class Warping:
    """How an image is to be warped. `content` is None to find out, and `upright` asks for a grid that NIfTI holds."""

    reference: ImageSource | None = None
    content: str | None = None
    fill: float | None = None
    upright: bool = False
    voxel_size: VoxelSize | None = None
    progress: Progress = field(default_factory=Progress)
    scans: dict[str, ImageSource] = field(default_factory=dict)  # by role, where they are now, for a DICOM SEG
    is_smoothed: bool = True  # as in `Content`
    resources: Resources = field(default_factory=Resources)

    @property
    def role(self) -> str:
        return "label map" if self.content == "labels" else "image to warp"


@dataclass(frozen=True)
class Written:
    """What an image was taken for, and what else there is to say of its file."""

    content: Content
    warnings: list[str]
    is_upright: bool = False  # whether it got another grid than the sheared one that was asked for
    resumed_tasks: int = 0  # those that an earlier run had finished


def is_ome_zarr_name(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


class Medium:
    """This one is for scans, which lie in LPS millimetres. `photographs.Photographs` has only pixels."""

    in_pixels = False
    pictures: tuple[str, ...] = PICTURES

    def swapped(self) -> "Medium":
        """For the inverse result."""
        return self

    def members(self, pictures: dict[str, Writer], warped: LazyVolume | None) -> dict[str, Writer]:
        """The files that a result lists in its report."""
        return pictures

    def write_warped(self, warped: Volume, folder: Path) -> None:
        write_image(upright(warped), folder / WARPED)

    def saved_warp(self, folder: Path) -> LazyVolume | None:
        return partial(read_image, folder / WARPED, "warped image") if (folder / WARPED).exists() else None

    def measuring_grid(self, mapping: Mapping) -> Grid:
        """Where folds are looked for."""
        return mapping.start.grid

    def read_registered(self, source: ImageSource, record: ScanRecord) -> Volume:
        """Refuses any other image than the recorded one."""
        role = record.role
        # A TIFF may have no voxel size but the one that it was registered with.
        stored = open_image(source, f"{role} image", record.grid.spacing[::-1] * 1000)
        if not (placed := as_registered(stored.grid, source, record)).matches(record.grid):
            raise InputError(
                f"The {role} image is not on the grid that was registered. Give the right one with `{role}`."
            )
        record.check_voxels(volume := Volume(stored.read().array, placed))
        return volume

    def to_draw(self, image: Volume) -> Volume:
        return Volume(np.ascontiguousarray(image.array, np.float32), image.grid)

    def field_of_view(self, image: Volume, grid: Grid) -> Volume | None:
        """None if all of the image shows something."""
        return None

    def read_scan_mask(self, source: ImageSource, record: ScanRecord) -> Volume:
        """Boolean."""
        scan = recorded_source(record) if segmentation_file(source) and recorded_file(record) else None
        return read_mask(drawn_on(source, record), record.role, scan, record.scan_grid)

    def read_labels(self, source: ImageSource, record: ScanRecord) -> Volume:
        labels = read_layers(source := drawn_on(source, record), f"{record.role} label map")
        values = np.nan_to_num(labels.array, copy=False, posinf=0, neginf=0)  # as `warp` takes them
        return Volume(values, as_registered(labels.grid, source, record), labels.content)

    def warp(self, mapping: Mapping, source: ImageSource, how: Warping) -> Volume:
        """An image of the mapping's end, at its start."""
        warped = _warped(mapping, *_sized(source, how, mapping))
        for message in warped.content.warnings:
            warnings.warn(message, RegistrationWarning, stacklevel=3)
        return warped

    def warp_file(self, mapping: Mapping, source: Path, out: Path, how: Warping, *, overwrite: bool) -> Written:
        """It is done in memory or box by box, as sizes and formats demand."""
        source, how = _sized(source, how, mapping)
        if to_ome_zarr := is_ome_zarr_name(out) and mapping.can_stream:
            extras.require("large", "Writing OME-Zarr")
        else:
            check_image_suffix(out)
        asked = _asked_grid(mapping, how)
        onto, is_upright = _target(asked, mapping, how), how.upright and not fits_nifti(asked)
        if not to_ome_zarr:
            check_image_output(out, onto)
        if not (to_ome_zarr or _is_streamed(mapping, source, how)):
            with whole_file(out, overwrite=overwrite) as file:
                write_image(warped := _warped(mapping, source, how), file)
            return Written(warped.content, list(warped.content.warnings), is_upright)

        volume, options = _opened_in_boxes(source, mapping, how)  # It names the extra that the next line needs.
        from gaussiandir.results.large.streaming import warped_in_memory
        from gaussiandir.results.large.warp_job import warp_to_ome_zarr

        transform = mapping.between(onto, volume.grid).transform
        if to_ome_zarr:
            content, resumed = warp_to_ome_zarr(volume, onto, transform, out, overwrite=overwrite, **options)
        else:
            with whole_file(out, overwrite=overwrite) as file:
                warped = warped_in_memory(volume, onto, transform, scratch=file.parent, **options)
                write_image(warped, file)
            content, resumed = warped.content, 0
        notes = [] if how.voxel_size is None else _voxel_size_warning(volume.grid, mapping.end)
        return Written(content, [*content.warnings, *notes], is_upright, resumed)


def volume_to_warp(mapping: Mapping, source: ImageSource, how: Warping) -> Volume:
    """All of an image, in the world of the mapping's end."""
    remedy = f"Carry it the other way, with `to='{mapping.end.role}'`"
    if not (volume := read_segmentation_on(mapping, source, "segmentation", remedy, how.scans)):
        mapping.check_frames(source, how.role, how.reference)
        image = read_whole(source, how.role)
        grid = image.grid
        if image.content.frames and grid.shape[0] == 1 and mapping.end.grid.dimension == 2:  # A 4D file has a z axis.
            flat = np.diag([1.0, 1, 0])
            grid = Grid(grid.shape, flat @ grid.axes * [0, 1, 1] + np.diag([1.0], -2), flat @ grid.origin, 2)
        volume = replace(image, grid=as_registered(grid, source, mapping.end))
        volume = with_warnings(volume, wrong_way_warning(volume, mapping))
    return with_margin(replace(volume, content=replace(volume.content, is_smoothed=how.is_smoothed)), mapping.end.grid)


def _is_streamed(mapping: Mapping, source: ImageSource, how: Warping) -> bool:
    return mapping.can_stream and bool(mapping.folder or is_stack(source))


def _warped(mapping: Mapping, source: ImageSource, how: Warping) -> Volume:
    onto = _target(_asked_grid(mapping, how), mapping, how)
    if _is_streamed(mapping, source, how):
        first, options = _opened_in_boxes(source, mapping, how)
        from gaussiandir.results.large.streaming import warped_in_memory

        return warped_in_memory(first, onto, mapping.between(onto, first.grid).transform, **options)
    volume = volume_to_warp(mapping, source, how)
    _check_fits(onto, volume, how)
    return mapping.warped(volume, onto, how.content, how.fill)


def _check_fits(onto: Grid, volume: Volume, how: Warping) -> None:
    count = len(components_of(volume.array))
    remedy = "Write it with `gaussiandir warp --out NAME.ome.zarr`, or onto a coarser `reference` image."
    if is_stack(how.reference):
        check_fits("The warped image", onto, count * volume.array.itemsize, remedy)
    if volume.content.frames and count * math.prod(onto.shape) > MAX_SEQUENCE_VOXELS:
        raise InputError(
            f"The warped image would have {count:,} volumes of {math.prod(onto.shape):,} voxels, but the limit is "
            f"{MAX_SEQUENCE_VOXELS:,} voxels in all. {remedy}"
        )


def _reference(how: Warping) -> ImageSource | None:
    """Any one channel of a stack has its grid."""
    if isinstance(how.reference, str | os.PathLike) and is_stack(how.reference):
        return open_channels(how.reference, "reference image").first
    return how.reference


def _sized(source: Any, how: Warping, mapping: Mapping) -> tuple[Any, Warping]:
    source, reference = sized_for_warp(source, how.reference, how.voxel_size, mapping.start, mapping.end)
    return source, replace(how, reference=reference)


def _asked_grid(mapping: Mapping, how: Warping) -> Grid:
    if (reference := _reference(how)) is None:
        return mapping.grid
    try:
        return open_grid(reference, "reference image")
    except InputError:
        with suppress(InputError):
            if (whole := read_whole(reference, "reference image")).content.frames:  # Its volumes share one grid.
                return whole.grid
        raise


def _target(asked: Grid, mapping: Mapping, how: Warping) -> Grid:
    grid = as_registered(asked, _reference(how), mapping.start, trust_voxel_size=True)
    return upright_grid(grid) if how.upright else grid


def _opened_in_boxes(source: ImageSource, mapping: Mapping, how: Warping) -> tuple[BlockVolume, dict[str, Any]]:
    """Its first channel at its first time point, and the options that carry all."""
    told = how.content
    if isinstance(source, str | os.PathLike) and is_stack(source):
        channels = open_channels(source, how.role, mapping.end.grid.dimension)
        placed = open_image(channels.first, how.role, how.voxel_size).grid
        grid = as_registered(placed, channels.first, mapping.end, trust_voxel_size=how.voxel_size is not None)
    else:
        volume = volume_to_warp(mapping, source, how)
        grid, parts, content = volume.grid, components_of(volume.array), volume.content
        if len(parts) > 1 and not content.frames:  # Colours and layers are all of one kind.
            content = decided_content(BlockVolume.of(volume), content, told)
            if (told := content.kind) == "vectors":
                raise InputError(
                    "Vectors cannot be turned box by box, as a large result or OME-Zarr needs. "
                    "Give `content='image'` to carry each component unturned."
                )
        channels = Channels([parts] if content.frames else [[part] for part in parts], content)
    options = {
        "channels": channels,
        "told": told,
        "fill": how.fill,
        "resources": how.resources,
        "progress": how.progress,
    }
    return BlockVolume(channels.voxels[0][0], grid), options


def _voxel_size_warning(given: Grid, scan: ScanRecord) -> list[str]:
    """The user's word stands, but a slip in typing it would go unseen."""
    if given.shape != scan.grid.shape or np.allclose(given.spacing, scan.grid.spacing, rtol=1e-3, atol=0):
        return []
    return [
        f"This image has as many voxels as the {scan.role} image, but they measure {in_micrometres(given)} µm and not "
        f"{in_micrometres(scan.grid)}. If it is another channel of that image, give the same `voxel_size`."
    ]
