"""Carrying a file of points or an image through a saved result."""

from dataclasses import dataclass
from pathlib import Path

from gaussiandir.geometry.grid import Content
from gaussiandir.io.atomic import check_writable_file, check_writable_ome_zarr, whole_file
from gaussiandir.io.dicom.series import is_dicom_source
from gaussiandir.io.images.image_files import VoxelSize, is_nifti_name
from gaussiandir.io.points import point_files
from gaussiandir.progress import Progress
from gaussiandir.results.medium import Warping, is_ome_zarr_name
from gaussiandir.results.result import (
    Result,
    check_scans_apply,
    files_behind,
    is_registration_file,
    load,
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


def warp_point_file(request: Request, *, voxel_indices: bool) -> tuple[Result, list[str]]:
    """The result that was used, and warnings about the points."""
    point_files.check_point_suffix(request.out)
    result = request.loaded_result()
    scan, pixels = result.facts.scan(request.source_space), result.medium.in_pixels
    carry = result.moving_to_fixed if request.to == "fixed" else result.fixed_to_moving
    with whole_file(request.out, overwrite=request.overwrite) as out:
        given = point_files.read_points(request.input, grid=scan.scan_grid, voxel_indices=voxel_indices, pixels=pixels)
        point_files.write_points(point_files.PointList(carry(given.coordinates), given.names), out)
    return result, outside_warning(given.coordinates, scan.grid, scan.role, pixels=pixels)


@dataclass(frozen=True)
class WarpedFile:
    result: Result
    content: Content
    warnings: list[str]
    is_upright: bool  # whether it got another grid than the sheared one that was asked for


def warp_image_file(
    request: Request,
    *,
    content: str | None,
    reference: Path | None,
    fill: float | None,
    voxel_size: VoxelSize | None,
    progress: Progress,
) -> WarpedFile:
    result = request.loaded_result(reference)
    how = Warping(reference, content, fill, is_nifti_name(request.out), voxel_size, progress)
    mapping = result.mapping_from(request.to)
    return WarpedFile(
        result, *result.medium.warp_file(mapping, request.input, request.out, how, overwrite=request.overwrite)
    )
