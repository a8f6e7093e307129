"""Scoring a result against landmarks and labels."""

from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.dicom.series import split_series
from gaussiandir.io.images.image_files import ImageSource, read_image
from gaussiandir.io.images.itk import volume_of
from gaussiandir.io.images.large import open_image
from gaussiandir.io.images.stacks import split_channel
from gaussiandir.io.result_members import LARGE_STORAGE, OVERLAY, PREVIEW, REG_METHOD
from gaussiandir.results.dicom.series import recorded_source
from gaussiandir.results.landmarks import PointSource, both_or_neither, landmark_error, read_pairs, snap_to_voxels
from gaussiandir.results.registered_scans import as_registered, check_voxels
from gaussiandir.results.report import described_grid, is_guidance, scan_grid
from gaussiandir.results.result import Result, folding_of, geometry_of, is_retina
from gaussiandir.results.warp import outside_warning, warped_volume


def _landmarks(
    result: Result, fixed: PointSource, moving: PointSource, voxel_indices: bool, notes: list[str]
) -> dict[str, Any]:
    fixed_grid, moving_grid = (described_grid(result.report[role]) for role in ("fixed", "moving"))
    pixels = is_retina(result.report)
    scans = scan_grid(result.report, "fixed"), scan_grid(result.report, "moving")
    start, true = read_pairs(fixed, moving, scans, voxel_indices, pixels)
    notes += outside_warning(start, fixed_grid, "fixed", pixels=pixels)
    notes += outside_warning(true, moving_grid, "moving", pixels=pixels)
    guided = is_guidance(start, result.report, "fixed") | is_guidance(true, result.report, "moving")
    if guided.all():
        raise InputError("Every one of these points guided the registration, so none can score it. Give other points.")
    if guided.any():
        notes.append(f"{np.count_nonzero(guided)} of {len(guided)} pairs guided the registration, and are not scored.")
    start, true = start[~guided], true[~guided]
    predicted = result.fixed_to_moving(start)
    scores = {
        "landmark_error": landmark_error(predicted, true),
        "landmark_error_before": landmark_error(start, true),
    }
    if scans[1]:
        scores["landmark_error_rounded"] = landmark_error(snap_to_voxels(start, predicted, moving_grid), true)
    return {**scores, "guidance_rows": (np.flatnonzero(guided) + 1).tolist()}


def _label_map(result: Result, source: ImageSource, role: str) -> Volume:
    if not is_retina(result.report):
        labels = read_image(source, f"{role} label map")
        values = np.nan_to_num(labels.array, copy=False, posinf=0, neginf=0)  # as `warp` takes them
        return Volume(values, as_registered(labels.grid, source, result.report[role]))
    from gaussiandir.retina.warp import read_mask

    return read_mask(described_grid(result.report[role]), role, source)


def _overlap(result: Result, fixed: ImageSource, moving: ImageSource) -> dict[str, Any]:
    from gaussiandir.results.overlap import label_overlap

    fixed_labels, moving_labels = _label_map(result, fixed, "fixed"), _label_map(result, moving, "moving")
    if result.report.get("method") == REG_METHOD:  # It may be undefined in places.
        warped = volume_of(result.warp_labels(moving, reference=fixed))
    else:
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
    has_points = both_or_neither(fixed_points, moving_points, "points")
    has_labels = both_or_neither(fixed_labels, moving_labels, "labels")
    scores: dict[str, Any] = {"format_version": 1, "status": result.status, "warnings": result.warnings}
    if is_retina(result.report):
        scores["unit"] = result.report["unit"]
    if has_points:
        assert fixed_points is not None and moving_points is not None
        scores |= _landmarks(result, fixed_points, moving_points, voxel_indices, scores["warnings"])
    if has_labels:
        scores |= _overlap(result, fixed_labels, moving_labels)
    return scores | {"jacobian": folding_of(result)}


def _image_to_draw(result: Result, source: ImageSource, role: str, grid: Grid) -> Volume:
    if is_retina(result.report):
        from gaussiandir.retina.warp import read_on, vessels_to_draw

        pixels = read_on(grid, role, source, f"{role} photograph")
        check_voxels(result.report, role, Volume(pixels[None], grid))
        return vessels_to_draw(grid, role, pixels)
    # A TIFF may have no voxel size but the one that it was registered with.
    image = open_image(source, f"{role} image", grid.spacing[::-1] * 1000)
    if not image.grid.matches(grid):
        raise InputError(f"The {role} image is not on the grid that was registered. Give the right one with `{role}`.")
    check_voxels(result.report, role, volume := image.read())
    return volume


def draw_result(
    result: Result,
    scores: dict[str, Any],
    path: Path,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
) -> None:
    """A before-and-after picture. The images default to the files that were registered."""
    from gaussiandir.results.pictures.before_after import draw_before_after

    if result.report.get("storage") == LARGE_STORAGE:
        raise InputError(
            f"A large result is not drawn again. Look at its {OVERLAY}, or draw its {PREVIEW} folder with `fixed` and "
            "`moving` set to the images in there."
        )
    geometry, volumes = geometry_of(result), []
    for role, source, grid in (("fixed", fixed, geometry.fixed), ("moving", moving, geometry.moving)):
        recorded = recorded_source(result.report, role) if source is None else None
        if source is None and not (recorded and split_series(split_channel(recorded)[0])[0].exists()):
            raise InputError(
                f"The picture needs the {role} image, which has moved, or was registered elsewhere. Give `{role}`."
            )
        volumes.append(_image_to_draw(result, recorded if source is None else source, role, grid))
    before, after = (
        warped_volume(volumes[1], volumes[0].grid, transform, must_overlap=False)
        for transform in (Transform.linear(np.eye(4), geometry.fixed), geometry.fixed_to_moving)
    )
    errors = None
    if "landmark_error" in scores:
        errors = np.array(scores["landmark_error_before"]["per_point"]), np.array(scores["landmark_error"]["per_point"])
    title = "" if result.status == "ok" else f"Registration {result.status}: see its warnings"
    draw_before_after(path, volumes[0], before, after, title=title, errors=errors, unit=scores.get("unit", "mm"))
