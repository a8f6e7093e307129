"""Carrying a file through a saved result, in memory or box by box as its size and format demand."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io import images, points
from gaussiandir.io.atomic import check_writable_file, check_writable_ome_zarr, whole_file
from gaussiandir.io.conversion import volume_of
from gaussiandir.io.dicom.series import is_dicom_source
from gaussiandir.io.large_images import VoxelSize, open_grid, open_image
from gaussiandir.io.report import read_report, scan_grid
from gaussiandir.io.stack_formats import is_stack
from gaussiandir.progress import Progress
from gaussiandir.workflows.result import (
    REPORT,
    Result,
    check_scans_apply,
    files_behind,
    geometry_of,
    is_registration_file,
    is_retina,
    load,
    mapping_of,
    warped_through,
)
from gaussiandir.workflows.warp import outside_warning, warped_volume

_ROLE = "image to warp"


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
    points.check_point_suffix(request.out)
    result = request.loaded_result()
    grid = mapping_of(result, request.source_space)[1]
    carry = result.moving_to_fixed if request.to == "fixed" else result.fixed_to_moving
    pixels = is_retina(result.report)
    with whole_file(request.out, overwrite=request.overwrite) as out:
        scan = scan_grid(result.report, request.source_space)
        given = points.read_points(request.input, grid=scan, voxel_indices=voxel_indices, pixels=pixels)
        points.write_points(points.PointList(carry(given.coordinates), given.names), out)
    return result, outside_warning(given.coordinates, grid, request.source_space, pixels=pixels)


def _warp_photograph(request: Request, labels: bool, reference: Path | None, fill: float | None) -> Result:
    extras.require("retina", "Warping photographs")
    from gaussiandir.workflows.retina.warp import pixel_writer, warped_source

    write, result = pixel_writer(request.out, labels=labels), request.loaded_result()
    with whole_file(request.out, overwrite=request.overwrite) as out:
        write(warped_source(geometry_of(result), request.input, request.to, reference, labels=labels, fill=fill), out)
    return result


def _warp_by_registration_file(request: Request, labels: bool, reference: Path | None, fill: float | None) -> Result:
    images.check_image_suffix(request.out)
    result = request.loaded_result(reference)
    with whole_file(request.out, overwrite=request.overwrite) as out:
        warped = warped_through(result, request.input, request.to, reference, labels=labels, fill=fill)
        images.write_image(volume_of(warped), out)
    return result


def warp_image_file(
    request: Request,
    *,
    labels: bool,
    reference: Path | None,
    fill: float | None,
    voxel_size: VoxelSize | None,
    progress: Progress,
) -> tuple[Result, list[str]]:
    """The result that was used, and warnings about the image."""
    if request.is_of_photographs:
        if voxel_size is not None:
            raise InputError("--voxel-size does not apply to photographs, which are in pixels. Leave it out.")
        return _warp_photograph(request, labels, reference, fill), []
    if is_registration_file(request.result):
        if voxel_size is not None:
            raise InputError("--voxel-size does not apply to a DICOM registration. Leave it out.")
        return _warp_by_registration_file(request, labels, reference, fill), []
    if to_ome_zarr := is_ome_zarr_name(request.out):
        extras.require("large", "Writing OME-Zarr")
    else:
        images.check_image_suffix(request.out)
    if voxel_size is not None and request.input.exists() and not is_stack(request.input):
        raise InputError(f"--voxel-size applies to TIFF and OME-Zarr; {request.input} has its own. Leave it out.")
    result = request.loaded_result(reference)
    transform, grid = mapping_of(result, request.to)
    onto = open_grid(reference, "reference image") if reference else grid
    if isinstance(transform, Transform) and not (to_ome_zarr or is_stack(request.input) or is_stack(reference)):
        with whole_file(request.out, overwrite=request.overwrite) as out:
            whole = images.read_image(request.input, _ROLE, vectors=not labels)
            images.write_image(warped_volume(whole, onto, transform, labels=labels, fill=fill), out)
        return result, []

    from gaussiandir.workflows.large.streaming import warp_to_ome_zarr, warped_in_memory

    volume = open_image(request.input, _ROLE, voxel_size)
    if to_ome_zarr:
        warp_to_ome_zarr(
            volume,
            onto,
            transform,
            request.out,
            labels=labels,
            fill=fill,
            overwrite=request.overwrite,
            progress=progress,
        )
    else:
        with whole_file(request.out, overwrite=request.overwrite) as out:
            warped = warped_in_memory(
                volume, onto, transform, labels=labels, fill=fill, scratch=out.parent, progress=progress
            )
            images.write_image(warped, out)
    registered = mapping_of(result, request.source_space)[1]
    return result, _placement_warning(volume.grid, registered, request.source_space) if is_stack(request.input) else []


def _placement_warning(given: Grid, registered: Grid, role: str) -> list[str]:
    """A stack's place rests on a voxel size and an assumed orientation, so a slip would go unseen."""
    if given.matches(registered):
        return []
    if given.shape == registered.shape and not np.allclose(given.spacing, registered.spacing, rtol=1e-6):
        own, other = (",".join(f"{size * 1000:g}" for size in grid.spacing[::-1]) for grid in (given, registered))
        return [
            f"This image has as many voxels as the {role} image, but they measure {own} µm and not {other}. "
            "If it is another channel of that image, give the same --voxel-size."
        ]
    is_turned = not np.allclose(given.axes / given.spacing, registered.axes / registered.spacing, atol=1e-3)
    return [
        f"This image does not share the {role} image's origin or orientation, so it may be misplaced. TIFF stores "
        "neither. Check the output, or save the input in the format that was registered."
    ] * (is_turned or given.shape == registered.shape)
