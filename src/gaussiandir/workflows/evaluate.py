"""Scoring a result against landmarks and labels."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.jacobian import jacobian_determinants, jacobian_summary
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images import ImageSource, read_image
from gaussiandir.io.points import PointList, read_points
from gaussiandir.quality.landmarks import landmark_error, snap_to_voxels
from gaussiandir.workflows.result import Result, geometry_of
from gaussiandir.workflows.warp import outside_warning, warped_volume

PointSource = str | os.PathLike[str] | np.ndarray


def _both_or_neither(fixed: object, moving: object, what: str) -> bool:
    if (fixed is None) != (moving is None):
        raise InputError(f"Only the {'moving' if fixed is None else 'fixed'} {what} were given. Give both, or neither.")
    return fixed is not None


def _landmarks(
    result: Result, fixed: PointSource, moving: PointSource, voxel_indices: bool, notes: list[str]
) -> dict[str, Any]:
    geometry, lists = geometry_of(result), []
    for role, source, grid in (("fixed", fixed, geometry.fixed), ("moving", moving, geometry.moving)):
        if isinstance(source, str | os.PathLike):
            points = read_points(source, grid=grid, voxel_indices=voxel_indices)
        elif voxel_indices:
            raise InputError("voxel_indices applies to files. Give arrays of points in LPS millimetres.")
        else:
            points = PointList(np.atleast_2d(np.asarray(source, float)), ("",) * len(source))
        notes += outside_warning(points.coordinates, grid, role)
        lists.append(points)
    start, true = lists[0].coordinates, lists[1].coordinates
    before, predicted = landmark_error(start, true), result.fixed_to_moving(start)
    names = [list(points.names) for points in lists]
    if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
        raise InputError(
            "The two point lists have the same names in different orders. Points pair up by row, so sort both alike."
        )
    return {
        "landmark_error": landmark_error(predicted, true),
        "landmark_error_before": before,
        "landmark_error_rounded": landmark_error(snap_to_voxels(start, predicted, geometry.moving), true),
    }


def _overlap(result: Result, fixed: ImageSource, moving: ImageSource) -> dict[str, Any]:
    from gaussiandir.quality.overlap import label_overlap

    fixed_labels, moving_labels = read_image(fixed, "fixed label map"), read_image(moving, "moving label map")
    warped = warped_volume(moving_labels, fixed_labels.grid, geometry_of(result).fixed_to_moving, labels=True)
    in_fixed, in_moving = (np.setdiff1d(volume.array, [0]) for volume in (fixed_labels, moving_labels))
    shared = np.intersect1d(in_fixed, in_moving)
    if not len(shared):
        raise InputError("The two label maps have no label in common. Give each structure the same number in both.")
    before = resampled(moving_labels, fixed_labels.grid, nearest=True)
    return {
        "overlap": label_overlap(fixed_labels, warped, labels=shared.tolist()),
        "overlap_before": label_overlap(fixed_labels, before, labels=shared.tolist()),
        "unpaired_labels": np.setxor1d(in_fixed, in_moving).tolist(),
    }


def evaluate(
    result: Result,
    *,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    fixed_labels: ImageSource | None = None,
    moving_labels: ImageSource | None = None,
    voxel_indices: bool = False,
) -> dict[str, Any]:
    """Landmark error, Dice, surface distances and folding, as `gaussiandir evaluate --json` prints them."""
    has_points = _both_or_neither(fixed_points, moving_points, "points")
    has_labels = _both_or_neither(fixed_labels, moving_labels, "labels")
    scores: dict[str, Any] = {"format_version": 1, "status": result.status, "warnings": result.warnings}
    if has_points:
        assert fixed_points is not None and moving_points is not None
        scores |= _landmarks(result, fixed_points, moving_points, voxel_indices, scores["warnings"])
    if has_labels:
        scores |= _overlap(result, fixed_labels, moving_labels)
    return scores | {"jacobian": jacobian_summary(jacobian_determinants(*geometry_of(result).starting_from("fixed")))}


def draw_result(
    result: Result,
    scores: dict[str, Any],
    path: Path,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
) -> None:
    """A before-and-after picture. The images default to the files that were registered."""
    from gaussiandir.quality.picture import draw_before_after

    geometry, volumes = geometry_of(result), []
    for role, source, grid in (("fixed", fixed, geometry.fixed), ("moving", moving, geometry.moving)):
        recorded = result.report[role].get("path")
        if source is None and not (recorded and Path(recorded).exists()):
            raise InputError(
                f"The picture needs the {role} image, which is not where it was registered from. Give --{role}."
            )
        volumes.append(read_image(recorded if source is None else source, f"{role} image"))
        if not volumes[-1].grid.matches(grid):
            raise InputError(
                f"The {role} image is not on the grid that was registered. Give the right one with --{role}."
            )
    before, after = (
        warped_volume(volumes[1], geometry.fixed, transform, must_overlap=False)
        for transform in (Transform.linear(np.eye(4), geometry.fixed), geometry.fixed_to_moving)
    )
    errors = None
    if "landmark_error" in scores:
        errors = np.array(scores["landmark_error_before"]["per_point"]), np.array(scores["landmark_error"]["per_point"])
    title = "" if result.status == "ok" else f"Registration {result.status}: see its warnings"
    draw_before_after(path, volumes[0], before, after, title=title, errors=errors)
