"""Carrying a file of points or an image through a saved result."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from gaussiandir.cluster.workers import CredentialFile
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.io.atomic import check_writable_file, check_writable_ome_zarr, whole_file
from gaussiandir.io.dicom.seg_files import is_segmentation_name, segmentation_file
from gaussiandir.io.dicom.series import is_dicom_source
from gaussiandir.io.images.image_files import ImageSource, VoxelSize, is_nifti_name
from gaussiandir.io.points import point_files
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.results.large.resources import chosen_resources
from gaussiandir.results.loading import check_scans_apply, files_behind, is_registration_file, load
from gaussiandir.results.medium import Warping, Written, is_ome_zarr_name
from gaussiandir.results.result import Result, Space, warn_if_failed, warn_of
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


def warp_image_file(
    request: Request,
    *,
    progress: Progress,
    content: str | None = None,
    reference: Path | None = None,
    fill: float | None = None,
    voxel_size: VoxelSize | None = None,
    **computing: Any,
) -> tuple[Result, Written]:
    """The result that was used, and what was written. `computing` is for `chosen_resources`."""
    resources = chosen_resources(is_ome_zarr_name(request.out), **computing)
    has_segmentation = is_segmentation_name(request.out) or segmentation_file(request.input)
    scans = _by_role(request.fixed, request.moving)
    # For a DICOM SEG, they also say where a result's scans are now.
    bare = replace(request, fixed=None, moving=None) if has_segmentation and request.result.is_dir() else request
    how = Warping(
        reference, content, fill, is_nifti_name(request.out), voxel_size, progress, scans, resources=resources
    )
    return _written(bare.loaded_result(reference), request.input, request.out, request.to, how, request.overwrite)


def warp_file(
    result: Result | str | os.PathLike[str],
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    to: Space = "fixed",
    content: Literal["image", "labels", "vectors"] | None = None,
    reference: ImageSource | None = None,
    fill: float | None = None,
    voxel_size: VoxelSize | None = None,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    memory: str | int | None = None,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    tls_ca_file: CredentialFile = None,
    tls_cert: CredentialFile = None,
    tls_key: CredentialFile = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> None:
    """As `Result.warp_image`, but into a file, which may also be OME-Zarr or, as .dcm, a DICOM SEG.

    `fixed` and `moving` are the DICOM series that a SEG is of, if they have moved since they were registered.
    OME-Zarr is written as by `register_dense`: on local `workers` within `memory` (4GiB) if it is large, or on the
    cluster at `scheduler`. It tells its `progress`, and the same call resumes after a kill or a `cancel`.
    """
    warn_if_failed(result := result if isinstance(result, Result) else load(result, fixed=fixed, moving=moving))
    source, out = source if isinstance(source, Path) else Path(source), Path(out)  # It may hold a voxel size.
    cluster = scheduler, tls_ca_file, tls_cert, tls_key
    resources = chosen_resources(is_ome_zarr_name(out), memory, workers, threads, *cluster)
    given = [source, *result.facts.files, *([Path(reference)] if isinstance(reference, str | os.PathLike) else [])]
    (check_writable_ome_zarr if is_ome_zarr_name(out) else check_writable_file)(out, overwrite=overwrite, inputs=given)
    shown, scans = Progress(progress, cancel), _by_role(fixed, moving)
    how = Warping(reference, content, fill, is_nifti_name(out), voxel_size, shown, scans, resources=resources)
    warn_of(_written(result, source, out, to, how, overwrite)[1].warnings)


def _by_role(fixed: ImageSource | None, moving: ImageSource | None) -> dict[str, ImageSource]:
    return {role: scan for role, scan in (("fixed", fixed), ("moving", moving)) if scan is not None}


def _written(result: Result, source: Path, out: Path, to: str, how: Warping, overwrite: bool) -> tuple[Result, Written]:
    result, how = result.carrier_of(source, to, how)
    mapping = result.mapping_from(to)
    if is_segmentation_name(out) and not result.medium.in_pixels:
        from gaussiandir.results.dicom.seg_export import warp_to_segmentation  # It loads pydicom.

        with limited_threads(how.resources.threads):
            content = warp_to_segmentation(mapping, result.status, source, out, how, overwrite=overwrite)
        return result, Written(content, list(content.warnings))
    with limited_threads(how.resources.threads):
        written = result.medium.warp_file(mapping, source, out, how, overwrite=overwrite)
    if written.content.segments and out.suffix.lower() != ".nrrd":
        lost = f"{out.name} cannot hold the segments' names and colours. End the name in .seg.nrrd to keep them."
        written.warnings.append(lost)
    return result, written
