"""A DICOM registration object, from any system, as a result."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Content, Grid, Volume
from gaussiandir.geometry.jacobian import jacobian_summary
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.dicom.reg_reader import read_registration
from gaussiandir.io.images.image_files import ImageSource, read_grid
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.io.result_members import REG_METHOD
from gaussiandir.registration.assessment import versions
from gaussiandir.registration.inputs import path_of
from gaussiandir.results.dicom.reg_choice import chosen_item
from gaussiandir.results.dicom.reg_field import Domain, defined_jacobian, transform_of
from gaussiandir.results.dicom.series import patient_warning, series_behind
from gaussiandir.results.report import FORMAT_VERSION, describe_grid, described_linear_part, worst_status
from gaussiandir.results.result import Result, Space, Warping, check_space, warn_if_failed
from gaussiandir.results.warp import default_fill, warped_content

# Stands for a scan that was not given: no point lies outside it.
_ANYWHERE = Grid((2, 2, 2), np.eye(3)[::-1] * 1e4, np.full(3, -5e3))


class RegResult(Result):
    """Nothing is made up where the file defines no motion: points are refused, voxels filled, and vectors NaN."""

    def __init__(
        self, transform: Transform, domain: Domain, frames: dict[str, str], report: dict[str, Any], moving: Any
    ) -> None:
        super().__init__(
            transform, report, None, None if moving is None else lambda: volume_of(self.warp_image(moving))
        )
        self._domain, self._frames = domain, frames

    def fixed_to_moving(self, points: ArrayLike) -> np.ndarray:
        carried = super().fixed_to_moving(points)
        self._check_defined(np.asarray(points, float))
        return carried

    def moving_to_fixed(self, points: ArrayLike) -> np.ndarray:
        carried = super().moving_to_fixed(points)
        self._check_defined(carried)
        return carried

    def displacement_field(self, *, on: Space = "fixed") -> sitk.Image:
        warn_if_failed(self)
        grid = self._grid_of(on)
        vectors = self._geometry.starting_from(on)[0].displacements(grid).array
        vectors[self._excluded_voxels(on, grid)] = np.nan
        return image_of(Volume(vectors, grid, Content("vectors")))

    def jacobian(self) -> sitk.Image:
        warn_if_failed(self)
        grid = self._grid_of("fixed")
        return image_of(Volume(defined_jacobian(self._geometry.fixed_to_moving, grid, self._excluded), grid))

    def inverse(self) -> Result:
        if self.report["registration"]["folds"] or self._excluded.any():
            raise InputError("This REG file folds or is undefined in places, so it has no inverse. Use to='moving'.")
        self._grid_of("fixed"), self._grid_of("moving")
        return super().inverse()

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False, identifiers: bool = False) -> None:
        self._grid_of("fixed"), self._grid_of("moving")
        if self._excluded.any():
            raise InputError(
                "This REG file is undefined in places, which transform.h5 cannot say. Use the file itself."
            )
        super().save(folder, overwrite=overwrite, identifiers=identifiers)

    @cached_property
    def _excluded(self) -> np.ndarray:
        return self._domain.excluded_voxels(self._geometry.fixed)

    def _excluded_voxels(self, space: str, grid: Grid) -> np.ndarray:
        to_fixed = self._geometry.fixed_to_moving.inverse() if space == "moving" else None
        return self._domain.excluded_voxels(grid, to_fixed)

    def _undefined_at(self, points: np.ndarray) -> np.ndarray:
        return self._domain.excludes(points)

    def _check_defined(self, fixed_points: np.ndarray) -> None:
        if (excluded := self._undefined_at(fixed_points.reshape(-1, 3))).any():
            raise InputError(
                f"The REG file defines no motion for {excluded.sum()} of {len(excluded)} points, such as number "
                f"{excluded.argmax() + 1}. "
                "Leave them out, or check that they are in LPS millimetres and belong to that scan."
            )

    def _grid_of(self, space: str) -> Grid:
        check_space(space)
        if self.report[space]["grid_from"] is None:
            raise InputError(f"A REG file does not hold the {space} scan's grid. Give that scan with `{space}`.")
        return self._geometry.starting_from(space)[1]

    def _jacobian_summary(self) -> dict[str, float]:
        return dict(self.report["jacobian"])

    def _warp(self, source: ImageSource, how: Warping) -> Volume:
        to, reference, role = how.to, how.reference, how.role
        transform = self._geometry.starting_from(to)[0]
        other = "moving" if to == "fixed" else "fixed"
        for image, name, space in ((source, role, other), (reference, "reference image", to)):
            series = series_behind(image, name)
            if series and len({self._frames[space], series.frame_of_reference} - {""}) > 1:
                raise InputError(f"The {name} is not in the {space} scan's frame of reference. Check it, and `to`.")
        grid = self._grid_of(to) if reference is None else read_grid(reference, "reference image")
        onto, volume = how.target(grid, self.report), how.read(source, self.report)
        warped = warped_content(volume, onto, transform, told=how.content, fill=how.fill)
        fill = default_fill(volume.array, warped.content.kind != "image") if how.fill is None else how.fill
        warped.array[self._excluded_voxels(to, onto)] = fill
        return warped


def load_registration(path: Path, fixed: ImageSource | None, moving: ImageSource | None) -> RegResult:
    registration = read_registration(path)
    scans = series_behind(fixed, "fixed image"), series_behind(moving, "moving image")
    item, start, notes = chosen_item(
        registration, *(scan if scan and scan.frame_of_reference else None for scan in scans)
    )
    nodes = item.offsets.grid if item.offsets else None
    (fixed_entry, grid), (moving_entry, _) = _described(fixed, "fixed", nodes), _described(moving, "moving", None)
    transform, domain = transform_of(item.affine, item.offsets, grid)
    report: dict[str, Any] = {"format_version": FORMAT_VERSION, "method": REG_METHOD}
    report |= {"fixed": fixed_entry, "moving": moving_entry, "versions": versions("numpy", "pydicom")}
    result = RegResult(transform, domain, {"fixed": start, "moving": item.frame}, report, moving)
    excluded = result._excluded
    determinants = defined_jacobian(transform, grid, excluded)
    if np.isnan(determinants).all():
        raise InputError("This REG file defines no motion within the fixed scan. Give the scan that it was made for.")
    jacobian = jacobian_summary(Volume(determinants[~np.isnan(determinants)], grid))
    # A fold between two of a coarser scan's voxels shows only on the file's own nodes.
    folds = bool(jacobian["folded_percent"]) or bool(
        domain.gaps and (defined_jacobian(transform, domain.gaps.grid, domain.gaps.array) <= 0).any()
    )
    cautions = _cautions(excluded, jacobian["folded_percent"], folds, fixed is not None)
    if registration.status != "ok":
        cautions.insert(0, f"The REG file is marked {registration.status.upper()}, as was the result that it holds.")
    report |= {
        "status": worst_status([registration.status, "doubtful" if cautions else "ok"]),
        "warnings": patient_warning(*scans) + cautions + notes,
        "jacobian": jacobian,
        "registration": {
            "path": str(path),
            "kind": "deformable" if nodes else "linear",
            "software": registration.software,
            "undefined_percent": 100 * float(excluded.mean()),
            "folds": folds,
        },
    }
    if fixed_entry["grid_from"]:
        report["largest_motion"] = transform.largest_motion(grid)
        if transform.is_linear:
            report["linear"] = described_linear_part(transform, grid)
    return result


def _described(scan: ImageSource | None, role: str, nodes: Grid | None) -> tuple[dict[str, Any], Grid]:
    grid = (nodes or _ANYWHERE) if scan is None else read_grid(scan, f"{role} image")
    if grid.dimension != 3:
        raise InputError(f"The {role} image is 2D, but a REG file joins volumes. Give the {role} scan.")
    origin = "scan" if scan is not None else "registration" if nodes else None
    return {"path": path_of(scan), "grid_from": origin, **describe_grid(grid)}, grid


def _cautions(excluded: np.ndarray, folded_percent: float, folds: bool, has_scan: bool) -> list[str]:
    cautions = []
    if excluded.any():
        whole = "the fixed scan" if has_scan else "its grid"
        cautions.append(
            f"The REG file defines no motion in {100 * excluded.mean():.3g}% of {whole}. Trust nothing there."
        )
    if folds:
        where = (
            f"in {folded_percent:.2g}% of the voxels"
            if folded_percent
            else "between the fixed scan's voxels or beyond them"
        )
        cautions.append(f"The REG file's field folds {where}. It is used as it is; a folded region has no inverse.")
    return cautions
