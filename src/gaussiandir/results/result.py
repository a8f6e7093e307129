"""The result of any registration."""

import os
import shutil
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from gaussiandir import extras
from gaussiandir.errors import FailedResultWarning, InputError
from gaussiandir.geometry.grid import Content, Grid, Volume
from gaussiandir.geometry.jacobian import jacobian_determinants, jacobian_summary
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import explicit_inverse
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.dicom.tags import is_dicom
from gaussiandir.io.images.checks import explaining_failures
from gaussiandir.io.images.image_files import ImageSource, read_grid, read_image, write_image
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.result_members import (
    GAUSSIANS,
    LARGE_STORAGE,
    MEMBERS_KEY,
    PHASES,
    PICTURES,
    REPORT,
    RESULT_FILES,
    RETINA_KIND,
    TRANSFORM,
    UNFINISHED,
    WARPED,
    listed_members,
)
from gaussiandir.io.settings_file import with_roles_swapped
from gaussiandir.io.transforms import read_transform, to_itk, write_transform
from gaussiandir.results.control_points import ControlPoints, read_control_points, write_control_points
from gaussiandir.results.large.transform import AnyTransform
from gaussiandir.results.registered_scans import as_registered, recall_nifti_forms
from gaussiandir.results.report import described_grid, described_linear_part, read_report, write_report
from gaussiandir.results.warp import carried_points, upright, upright_grid, warped_content

Space = Literal["fixed", "moving"]


def check_space(space: str) -> None:
    if space not in ("fixed", "moving"):
        raise InputError(f"There is no space called {space!r}. Use 'fixed' or 'moving'.")


@dataclass(frozen=True)
class Geometry:
    """A transform with the two grids that it joins."""

    fixed_to_moving: Transform
    fixed: Grid
    moving: Grid

    def starting_from(self, space: str) -> tuple[Transform, Grid]:
        """The transform out of one image's world, and that image's grid."""
        check_space(space)
        return (self.fixed_to_moving, self.fixed) if space == "fixed" else (self.fixed_to_moving.inverse(), self.moving)


@dataclass(frozen=True)
class Warping:
    """How an image is to be warped. `content` is None to find out, and `upright` asks for a grid that NIfTI holds."""

    to: str
    reference: ImageSource | None = None
    content: str | None = None
    fill: float | None = None
    upright: bool = False

    @property
    def role(self) -> str:
        return "label map" if self.content == "labels" else "image to warp"

    @property
    def source_space(self) -> str:
        return "moving" if self.to == "fixed" else "fixed"

    def target(self, grid: Grid, report: Mapping[str, Any]) -> Grid:
        """The grid to warp onto, from that of the reference or of the scan."""
        grid = as_registered(grid, self.reference, report[self.to], trust_voxel_size=True)
        return upright_grid(grid) if self.upright else grid

    def read(self, source: ImageSource, report: Mapping[str, Any]) -> Volume:
        volume = read_image(source, self.role, vectors=True)
        return replace(volume, grid=as_registered(volume.grid, source, report[self.source_space]))


class Result:
    """A registration. Get one from `gaussiandir.register` or `gaussiandir.load`.

    Points are LPS millimetres, shaped (n, 3) or (3,), or with two coordinates for 2D images. For fundus
    photographs they are pixels, and x is the column.
    """

    def __init__(
        self,
        transform: Transform,
        report: dict[str, Any],
        gaussians: ControlPoints | None,
        warped: Callable[[], Volume] | None,
        warped_back: Callable[[], Volume] | None = None,
        pictures: Mapping[str, Callable[[Path], object]] | None = None,
    ) -> None:
        self.report = report
        self.gaussians = gaussians
        self._geometry = Geometry(transform, described_grid(report["fixed"]), described_grid(report["moving"]))
        self._warped: Callable[[], Volume] | None = warped and cache(warped)
        self._warped_back = warped_back
        self._pictures = dict(pictures or {})

    def __repr__(self) -> str:
        return f"<GaussianDIR result: {self.status}, {len(self.warnings)} warnings>"

    @property
    def status(self) -> str:
        """One of "ok", "doubtful" and "failed"; `warnings` gives the reasons."""
        return str(self.report["status"])

    @property
    def warnings(self) -> list[str]:
        return list(self.report["warnings"])

    @property
    def transform(self) -> sitk.Transform:
        """From fixed points to moving points, as `SimpleITK.Resample` wants it."""
        warn_if_failed(self)
        return to_itk(self._geometry.fixed_to_moving)

    @property
    def warped(self) -> sitk.Image:
        """The moving image on the fixed grid. If that is sheared, a loaded result has it on an orthogonal one."""
        if self._warped is None:
            raise InputError("This result does not hold its moving image. Pass that to warp_image.")
        return image_of(self._warped())

    def fixed_to_moving(self, points: ArrayLike) -> np.ndarray:
        warn_if_failed(self)
        return carried_points(points, *self._starting_from("fixed"))

    def moving_to_fixed(self, points: ArrayLike) -> np.ndarray:
        warn_if_failed(self)
        return carried_points(points, *self._starting_from("moving"))

    def warp_image(
        self,
        image: ImageSource,
        *,
        to: Space = "fixed",
        reference: ImageSource | None = None,
        fill: float | None = None,
        content: Literal["image", "labels", "vectors"] | None = None,
    ) -> sitk.Image:
        """An image from the other space, interpolated linearly onto the grid of `to`, or of `reference`.

        Labels are recognised and not blended, and vectors turn with the tissue; `content` overrules that.
        Voxels that come from outside it get `fill`: by default its lowest value, and 0 for labels and vectors.
        """
        warn_if_failed(self)
        return image_of(self._warp(image, Warping(to, reference, content, fill)))

    def warp_labels(
        self, labels: ImageSource, *, to: Space = "fixed", reference: ImageSource | None = None
    ) -> sitk.Image:
        """As `warp_image`, but each voxel takes the nearest label, and 0 from outside."""
        warn_if_failed(self)
        return image_of(self._warp(labels, Warping(to, reference, "labels")))

    def displacement_field(self, *, on: Space = "fixed") -> sitk.Image:
        """For each voxel of one image, the vector to its place in the other. `on="moving"` is the inverse field."""
        warn_if_failed(self)
        transform, grid = self._geometry.starting_from(on)
        return image_of(Volume(transform.displacements(grid).array[..., : grid.dimension], grid, Content("vectors")))

    def jacobian(self) -> sitk.Image:
        """For each fixed voxel, its volume in the moving image over its own."""
        warn_if_failed(self)
        return image_of(jacobian_determinants(*self._geometry.starting_from("fixed")))

    def inverse(self) -> "Result":
        """The same registration with fixed and moving swapped. It has no Gaussians."""
        transform = explicit_inverse(self._geometry.fixed_to_moving, self._geometry.moving)
        jacobian = jacobian_summary(jacobian_determinants(transform, self._geometry.moving))
        report = self._swapped_report() | {"jacobian": jacobian}
        if "settings" in report:
            report["settings"] = with_roles_swapped(report["settings"])
        if "linear" in report:
            report["linear"] = described_linear_part(transform, self._geometry.moving)
        return Result(transform, report, None, self._warped_back, self._warped)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False, identifiers: bool = False) -> None:
        """Write transform.h5, the warped image, gaussians.npz and report.json, and any pictures; all or none.

        The inputs' paths, which may name the patient, are stored only with `identifiers`.
        """
        owned = (*RESULT_FILES, *self._pictures)
        check_writable_folder(folder, overwrite=overwrite, owned=owned, inputs=registered_files(self.report))
        with whole_folder(folder, overwrite=overwrite, owned=owned) as staging:
            self._write_members(staging, identifiers)

    def _write_members(self, staging: Path, identifiers: bool) -> None:
        write_transform(self._geometry.fixed_to_moving, staging / TRANSFORM)
        if self._warped is not None:
            self._write_warped(self._warped(), staging / WARPED)
        if self.gaussians is not None:
            write_control_points(self.gaussians, staging / GAUSSIANS)
        for name, draw in self._pictures.items():
            draw(staging / name)
        members = {MEMBERS_KEY: list(self._pictures)} if self._pictures else {}
        write_report(self.report | members, staging / REPORT, identifiers=identifiers)

    def _write_warped(self, warped: Volume, path: Path) -> None:
        write_image(upright(warped), path)

    def _swapped_report(self) -> dict[str, Any]:
        inverted = not self.report.get("inverted", False)
        return self.report | {"fixed": self.report["moving"], "moving": self.report["fixed"], "inverted": inverted}

    def _starting_from(self, space: str) -> tuple[AnyTransform, Grid]:
        return self._geometry.starting_from(space)

    def _undefined_at(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(points.shape[:-1], bool)

    def _jacobian_summary(self) -> dict[str, float]:
        return jacobian_summary(jacobian_determinants(*self._geometry.starting_from("fixed")))

    def _warp(self, source: ImageSource, how: Warping) -> Volume:
        transform, grid = self._geometry.starting_from(how.to)
        onto = how.target(grid if how.reference is None else read_grid(how.reference, "reference image"), self.report)
        return warped_content(how.read(source, self.report), onto, transform, told=how.content, fill=how.fill)


def geometry_of(result: Result) -> Geometry:
    """The geometry behind a result, for this package's own use."""
    return result._geometry


def mapping_of(result: Result, space: str) -> tuple[AnyTransform, Grid]:
    """As `Geometry.starting_from`, but a large result's field stays on disk."""
    return result._starting_from(space)


def undefined_at(result: Result, fixed_points: np.ndarray) -> np.ndarray:
    """True where a REG file defines no motion, and its transform only continues."""
    return result._undefined_at(fixed_points)


def folding_of(result: Result) -> dict[str, float]:
    return result._jacobian_summary()


def warped_through(result: Result, source: ImageSource, how: Warping) -> Volume:
    """As `Result.warp_image`, with what the image was taken for."""
    return result._warp(source, how)


def write_members(result: Result, staging: Path, *, identifiers: bool) -> None:
    result._write_members(staging, identifiers)


def warn_if_failed(result: Result, name: object = "This registration") -> None:
    if result.status == "failed":
        reasons = " ".join(result.warnings)
        warnings.warn(f"{name} failed, so what it carries is misplaced. {reasons}", FailedResultWarning, stacklevel=3)


def is_registration_file(path: Path) -> bool:
    """Whether `load` takes this for a DICOM REG file, whose name may have any suffix or none."""
    with explaining_failures(path, "registration"):
        return path.is_file() and (path.suffix.lower() == ".dcm" or is_dicom(path))


def is_retina(report: Mapping[str, Any]) -> bool:
    return report.get("kind") == RETINA_KIND


def registered_files(report: Mapping[str, Any]) -> list[Path]:
    return [Path(path) for role in ("fixed", "moving") for key in ("path", "mask") if (path := report[role].get(key))]


def files_behind(result: Result, folder: Path) -> list[Path]:
    """The files that nothing derived from a saved result may replace."""
    members = [folder / name for name in (*RESULT_FILES, *listed_members(folder))]
    return [*registered_files(result.report), *([folder] if folder.is_file() else members)]


def check_scans_apply(folder: Path, fixed: object, moving: object) -> None:
    if (fixed or moving) and folder.is_dir():
        raise InputError("`fixed` and `moving` are for a DICOM REG file; a result knows its scans. Leave them out.")


def _check_not_above_results(folder: Path) -> None:
    """As a cohort's folder is, or a sequence's."""
    if os.path.lexists(folder / REPORT):
        return
    with suppress(OSError):
        inner = sorted(path.parent for place in (folder, folder / PHASES) for path in place.glob(f"[!.]*/{REPORT}"))
        if inner:
            raise InputError(f"{folder} holds no result of its own. Give one of those in it, such as {inner[0]}.")


def load(
    folder: str | os.PathLike[str], *, fixed: ImageSource | None = None, moving: ImageSource | None = None
) -> Result:
    """Open a saved result, or any system's DICOM REG file.

    `fixed` and `moving` are a REG file's two scans. They give it grids, and as DICOM series they check its direction.
    """
    result = _opened(Path(folder).absolute(), fixed, moving)
    warn_if_failed(result, f"The registration {folder}")
    return result


def _opened(folder: Path, fixed: ImageSource | None, moving: ImageSource | None) -> Result:
    if is_registration_file(folder):
        from gaussiandir.results.dicom.reg_result import load_registration

        return load_registration(folder, fixed, moving)
    if os.path.lexists(folder / UNFINISHED) and not os.path.lexists(folder / REPORT):
        raise InputError(
            f"The job in {folder} is unfinished. If it is no longer running, run the same command again to resume it."
        )
    _check_not_above_results(folder)
    report = read_report(folder / REPORT)
    report.pop(MEMBERS_KEY, None)
    recall_nifti_forms(report)
    if report.get("storage") == LARGE_STORAGE:
        extras.require("large", "Opening a large result")
        from gaussiandir.results.large.result import LargeResult

        return LargeResult(folder, report)
    if is_retina(report):
        extras.require("retina", "Opening a result of photographs")
        from gaussiandir.retina.result import load_retina

        return load_retina(folder, report)
    gaussians = read_control_points(folder / GAUSSIANS) if (folder / GAUSSIANS).exists() else None
    warped = (lambda: read_image(folder / WARPED, "warped image")) if (folder / WARPED).exists() else None
    drawn = (name for name in listed_members(folder) if name in PICTURES and (folder / name).exists())
    pictures = {name: partial(shutil.copyfile, folder / name) for name in drawn}
    return Result(read_transform(folder / TRANSFORM), report, gaussians, warped, pictures=pictures)
