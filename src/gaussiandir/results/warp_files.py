"""Carrying a file through a saved result, in memory or box by box as its size and format demand."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Content, Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.atomic import check_writable_file, check_writable_ome_zarr, whole_file
from gaussiandir.io.dicom.series import is_dicom_source
from gaussiandir.io.images import image_files
from gaussiandir.io.images.large import VoxelSize, open_grid
from gaussiandir.io.images.nifti_forms import fits_nifti
from gaussiandir.io.images.stacks import is_stack
from gaussiandir.io.points import point_files
from gaussiandir.progress import Progress
from gaussiandir.results.report import read_report, scan_grid
from gaussiandir.results.result import (
    REPORT,
    Result,
    Warping,
    check_scans_apply,
    files_behind,
    is_registration_file,
    is_retina,
    load,
    mapping_of,
    warped_through,
)
from gaussiandir.results.warp import outside_warning


@dataclass(frozen=True)
class Request:
    result: Path
    input: Path
    out: Path
    to: str
    overwrite: bool
    fixed: Path | None = None
    moving: Path | None = None

    @property
    def source_space(self) -> str:
        return "moving" if self.to == "fixed" else "fixed"

    @property
    def is_of_photographs(self) -> bool:
        try:
            return is_retina(read_report(self.result / REPORT))
        except InputError:  # Loading it will say why.
            return False

    def loaded_result(self, reference: Path | None = None) -> Result:
        """The result, once it is known that the output may be written."""
        check_scans_apply(self.result, self.fixed, self.moving)
        scans = {"fixed": self.fixed, "moving": self.moving}
        if is_registration_file(self.result):  # Any DICOM series at hand can tell which way it runs.
            for space, image in ((self.source_space, self.input), (self.to, reference)):
                scans[space] = scans[space] or (image if is_dicom_source(image) else None)
        result = load(self.result, **scans)
        inputs = [self.input, reference or self.input, *files_behind(result, self.result)]
        check = check_writable_ome_zarr if is_ome_zarr_name(self.out) else check_writable_file
        check(self.out, overwrite=self.overwrite, inputs=inputs)
        return result


def is_ome_zarr_name(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def warp_point_file(request: Request, *, voxel_indices: bool) -> tuple[Result, list[str]]:
    """The result that was used, and warnings about the points."""
    point_files.check_point_suffix(request.out)
    result = request.loaded_result()
    grid = mapping_of(result, request.source_space)[1]
    carry = result.moving_to_fixed if request.to == "fixed" else result.fixed_to_moving
    pixels = is_retina(result.report)
    with whole_file(request.out, overwrite=request.overwrite) as out:
        scan = scan_grid(result.report, request.source_space)
        given = point_files.read_points(request.input, grid=scan, voxel_indices=voxel_indices, pixels=pixels)
        point_files.write_points(point_files.PointList(carry(given.coordinates), given.names), out)
    return result, outside_warning(given.coordinates, grid, request.source_space, pixels=pixels)


@dataclass(frozen=True)
class WarpedFile:
    result: Result
    content: Content
    warnings: list[str]
    is_upright: bool = False  # whether it got another grid than the sheared one that was asked for


def _warp_photograph(request: Request, how: Warping) -> WarpedFile:
    extras.require("retina", "Warping photographs")
    from gaussiandir.retina.warp import check_pixel_output, write_pixels

    check_pixel_output(request.out, how.content)
    result = request.loaded_result()
    with whole_file(request.out, overwrite=request.overwrite) as out:
        warped = warped_through(result, request.input, how)
        check_pixel_output(request.out, warped.content.kind)
        write_pixels(warped, out)
    return WarpedFile(result, warped.content, [])


def warp_image_file(
    request: Request,
    *,
    content: str | None,
    reference: Path | None,
    fill: float | None,
    voxel_size: VoxelSize | None,
    progress: Progress,
) -> WarpedFile:
    how = Warping(request.to, reference, content, fill, upright=image_files.is_nifti_name(request.out))
    if request.is_of_photographs:
        if voxel_size is not None:
            raise InputError("`voxel_size` does not apply to photographs, which are in pixels. Leave it out.")
        return _warp_photograph(request, how)
    if (is_reg := is_registration_file(request.result)) and voxel_size is not None:
        raise InputError("`voxel_size` does not apply to a DICOM registration. Leave it out.")
    if to_ome_zarr := is_ome_zarr_name(request.out) and not is_reg:
        extras.require("large", "Writing OME-Zarr")
    else:
        image_files.check_image_suffix(request.out)
    if voxel_size is not None and request.input.exists() and not is_stack(request.input):
        raise InputError(f"`voxel_size` applies to TIFF and OME-Zarr; {request.input} has its own. Leave it out.")
    result = request.loaded_result(reference)
    transform, grid = mapping_of(result, request.to)
    asked = open_grid(reference, "reference image") if reference else grid
    onto, is_upright = how.target(asked, result.report), how.upright and not fits_nifti(asked)
    if not to_ome_zarr:
        image_files.check_image_output(request.out, onto)
    is_streamed = to_ome_zarr or is_stack(request.input) or is_stack(reference) or not isinstance(transform, Transform)
    if is_reg or not is_streamed:
        with whole_file(request.out, overwrite=request.overwrite) as out:
            image_files.write_image(warped := warped_through(result, request.input, how), out)
        return WarpedFile(result, warped.content, [], is_upright)

    from gaussiandir.results.large.streaming import opened_to_warp, warp_to_ome_zarr, warped_in_memory

    volume, stated = opened_to_warp(request.input, how, result.report, voxel_size)
    chosen: dict[str, Any] = {"stated": stated, "told": content, "fill": fill, "progress": progress}
    if to_ome_zarr:
        found = warp_to_ome_zarr(volume, onto, transform, request.out, overwrite=request.overwrite, **chosen)
    else:
        with whole_file(request.out, overwrite=request.overwrite) as out:
            image_files.write_image(
                warped := warped_in_memory(volume, onto, transform, scratch=out.parent, **chosen), out
            )
        found = warped.content
    registered = mapping_of(result, request.source_space)[1]
    notes = [] if voxel_size is None else _voxel_size_warning(volume.grid, registered, request.source_space)
    return WarpedFile(result, found, notes, is_upright)


def _voxel_size_warning(given: Grid, registered: Grid, role: str) -> list[str]:
    """The user's word stands, but a slip in typing it would go unseen."""
    if given.shape != registered.shape or np.allclose(given.spacing, registered.spacing, rtol=1e-3, atol=0):
        return []
    own, other = (",".join(f"{size * 1000:g}" for size in grid.spacing[::-1]) for grid in (given, registered))
    return [
        f"This image has as many voxels as the {role} image, but they measure {own} µm and not {other}. "
        "If it is another channel of that image, give the same `voxel_size`."
    ]
