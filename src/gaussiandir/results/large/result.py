"""A result whose field and warped image stay on disk, as OME-Zarr."""

import os
import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from gaussiandir.cluster.budget import check_disk, check_fits
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.atomic import check_writable_folder, move_result, whole_folder
from gaussiandir.io.images.checks import explaining_failures
from gaussiandir.io.images.image_files import ImageSource, write_image
from gaussiandir.io.images.large import open_grid, open_with_content
from gaussiandir.io.images.ome_zarr_reader import attributes_of, open_ome_zarr
from gaussiandir.io.images.ome_zarr_writer import OWN_KEY, finish_multiscale
from gaussiandir.io.images.zarr_voxels import calling_zarr
from gaussiandir.io.result_members import (
    EXTRA_MEMBERS,
    FIELD,
    LARGE_STORAGE,
    LARGE_WARPED,
    MEMBERS_KEY,
    PREVIEW,
    PREVIEW_IMAGES,
    REPORT,
    RESULT_FILES,
    listed_members,
)
from gaussiandir.results.large.streaming import opened_to_warp, warped_in_memory
from gaussiandir.results.large.transform import BlockTransform
from gaussiandir.results.report import described_grid, write_report
from gaussiandir.results.result import Geometry, Result, Space, Warping, check_space, registered_files
from gaussiandir.results.warp import upright

LARGE_FILES = (*RESULT_FILES, *EXTRA_MEMBERS)


def write_preview(staging: Path, result: Result, fixed: Volume, moving: Volume, *, identifiers: bool = False) -> None:
    """An ordinary result on a reduced level, with that level of both images."""
    shutil.rmtree(staging / PREVIEW, ignore_errors=True)  # A killed job may have begun it.
    result.save(staging / PREVIEW, identifiers=identifiers)
    for role, volume in (("fixed", fixed), ("moving", moving)):
        write_image(upright(volume), staging / PREVIEW / PREVIEW_IMAGES[role])


def publish(
    staging: Path,
    folder: str | os.PathLike[str],
    report: Mapping[str, Any],
    affine: np.ndarray,
    *,
    overwrite: bool,
    identifiers: bool = False,
    inputs: Iterable[Path] = (),
) -> "LargeResult":
    """Finish the two multiscale images in `staging`, and move them, the pictures and the preview into `folder`."""
    finish_multiscale(staging / FIELD, {"affine": np.asarray(affine, float).tolist()})
    finish_multiscale(staging / LARGE_WARPED, labels="content" in report["moving"])
    report = {**report, "storage": LARGE_STORAGE}
    members = [name for name in EXTRA_MEMBERS if (staging / name).exists()]
    write_report(report | {MEMBERS_KEY: members}, staging / REPORT, identifiers=identifiers)
    inputs = [*inputs, *registered_files(report)]
    move_result(staging, folder, overwrite=overwrite, owned=(*RESULT_FILES, *members), inputs=inputs)
    return LargeResult(Path(folder).absolute(), report)


def read_field(path: Path) -> BlockTransform:
    role = "result's field"
    with explaining_failures(path, role):
        path.stat()
        field = open_ome_zarr(path, role, vectors=True).placed()
        with calling_zarr("is not GaussianDIR's"):
            return BlockTransform(np.array(attributes_of(path)[OWN_KEY]["affine"], float).reshape(4, 4), field)


class LargeResult(Result):
    """Points and images are carried box by box. All else needs the whole field in memory, and is refused without."""

    def __init__(self, folder: Path, report: dict[str, Any]) -> None:
        self.folder, self.report, self.gaussians = folder, report, None
        self._field = read_field(folder / FIELD)
        self._warped, self._warped_back, self._pictures = self._read_warped, None, {}
        self._instead = (
            f"Read {folder / FIELD} box by box, carry points and images with `gaussiandir warp`, "
            f"or use the reduced result in {folder / PREVIEW}."
        )

    @cached_property
    def _geometry(self) -> Geometry:  # type: ignore[override]
        check_fits("The whole field", self._field.field.grid, 24, self._instead)
        return Geometry(self._field.whole(), self._starting_from("fixed")[1], self._starting_from("moving")[1])

    def displacement_field(self, *, on: Space = "fixed") -> sitk.Image:
        check_fits("The displacement field", self._starting_from(on)[1], 16, self._instead)
        return super().displacement_field(on=on)

    def jacobian(self) -> sitk.Image:
        check_fits("The Jacobian map", self._starting_from("fixed")[1], 6, self._instead)
        return super().jacobian()

    def inverse(self) -> Result:
        check_fits("The inverse", self._starting_from("moving")[1], 32, "Use `to='moving'`, or moving_to_fixed.")
        inverse = super().inverse()
        del inverse.report["storage"]
        return inverse

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False, identifiers: bool = False) -> None:
        """Copy the result to another folder, all or none."""
        listed = (FIELD, *listed_members(self.folder))
        members = [name for name in EXTRA_MEMBERS if name in listed and (self.folder / name).exists()]
        is_in_place = Path(folder).exists() and self.folder.samefile(folder)
        sources = [] if is_in_place else [self.folder / name for name in members]
        owned, inputs = (*RESULT_FILES, *members), [*sources, *registered_files(self.report)]
        check_writable_folder(folder, overwrite=overwrite or is_in_place, owned=owned, inputs=inputs)
        if is_in_place:
            return
        check_disk(Path(folder), sum(file.stat().st_size for source in sources for file in source.rglob("*")))
        with whole_folder(folder, overwrite=overwrite, owned=owned) as staging:
            for source in sources:
                (shutil.copytree if source.is_dir() else shutil.copyfile)(source, staging / source.name)
            write_report(self.report | {MEMBERS_KEY: members}, staging / REPORT, identifiers=identifiers)

    def _starting_from(self, space: str) -> tuple[BlockTransform, Grid]:
        check_space(space)
        return self._field if space == "fixed" else self._field.inverse(), described_grid(self.report[space])

    def _jacobian_summary(self) -> dict[str, float]:
        """As the registration measured it: measuring again would read the whole field."""
        if "jacobian" not in self.report:
            raise InputError(f"{self.folder / REPORT} is damaged: it has no jacobian. Copy it again.")
        return dict(self.report["jacobian"])

    def _read_warped(self) -> Volume:
        volume, content = open_with_content(self.folder / LARGE_WARPED, "warped image")
        remedy = f"Open {self.folder / LARGE_WARPED} as OME-Zarr, or use the reduced result in {self.folder / PREVIEW}."
        check_fits("The warped image", volume.grid, volume.voxels.dtype.itemsize, remedy)
        return Volume(volume.read().array, self._starting_from("fixed")[1], content)

    def _warp(self, source: ImageSource, how: Warping) -> Volume:
        transform, grid = self._starting_from(how.to)
        onto = how.target(grid if how.reference is None else open_grid(how.reference, "reference image"), self.report)
        volume, stated = opened_to_warp(source, how, self.report)
        return warped_in_memory(volume, onto, transform, stated=stated, told=how.content, fill=how.fill)
