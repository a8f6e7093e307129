"""A large result's field and warped image, which stay on disk as OME-Zarr."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from gaussiandir.cluster.budget import check_fits
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.checks import explaining_failures
from gaussiandir.io.images.image_files import open_with_content
from gaussiandir.io.images.ome_zarr import OWN_KEY, attributes_of, open_ome_zarr
from gaussiandir.io.images.zarr_voxels import calling_library
from gaussiandir.io.result_members import FIELD, LARGE_WARPED, PREVIEW, REPORT
from gaussiandir.results.large.transform import BlockTransform
from gaussiandir.results.mapping import Mapping


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredMapping(Mapping):
    """Points and images are carried box by box. All else needs the whole field in memory, and is refused without."""

    folder: Path
    recorded_folding: dict[str, float]

    def whole(self) -> Transform:
        return self._whole

    def displacements(self) -> Volume:
        self._check_fits("The displacement field", self.grid, 16)
        return super().displacements()

    def jacobian(self) -> Volume:
        self._check_fits("The Jacobian map", self.grid, 6)
        return super().jacobian()

    def folding(self, grid: Grid) -> dict[str, float]:
        """As the registration measured it: measuring again would read the whole field."""
        if not self.recorded_folding:
            raise InputError(f"{self.folder / REPORT} is damaged: it has no jacobian. Copy it again.")
        return dict(self.recorded_folding)

    def explicit_inverse(self) -> Transform:
        check_fits("The inverse", self.end.grid, 32, "Use `to='moving'`, or moving_to_fixed.")
        return super().explicit_inverse()

    def read_warped(self) -> Volume:
        volume, content = open_with_content(self.folder / LARGE_WARPED, "warped image")
        remedy = f"Open {self.folder / LARGE_WARPED} as OME-Zarr, or use the reduced result in {self.folder / PREVIEW}."
        check_fits("The warped image", volume.grid, volume.voxels.dtype.itemsize, remedy)
        return Volume(volume.read().array, self.grid, content)

    @cached_property
    def _whole(self) -> Transform:
        self._check_fits("The whole field", self.transform.field.grid, 24)
        return cast(BlockTransform, self.transform).whole()

    def _check_fits(self, what: str, grid: Grid, bytes_per_voxel: int) -> None:
        remedy = (
            f"Read {self.folder / FIELD} box by box, carry points and images with `gaussiandir warp`, "
            f"or use the reduced result in {self.folder / PREVIEW}."
        )
        check_fits(what, grid, bytes_per_voxel, remedy)


def read_field(path: Path) -> BlockTransform:
    role = "result's field"
    with explaining_failures(path, role):
        path.stat()
        field = open_ome_zarr(path, role, vectors=True).placed()
        with calling_library("is not GaussianDIR's"):
            return BlockTransform(np.array(attributes_of(path)[OWN_KEY]["affine"], float).reshape(4, 4), field)
