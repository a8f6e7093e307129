"""Scoring a result against landmarks and labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Content, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.checks import UnusableImage, explaining_failures
from gaussiandir.io.images.image_files import ImageSource, VoxelSize
from gaussiandir.io.images.segments import Segment, SegmentMasks, segments_of
from gaussiandir.io.images.voxel_sizes import sized_pair
from gaussiandir.io.result_members import OVERLAY, PREVIEW
from gaussiandir.progress import Progress
from gaussiandir.results.dicom.series import recorded_file, recorded_source
from gaussiandir.results.labels import read_segmentation_on
from gaussiandir.results.landmarks import PointSource, both_or_neither, landmark_error, read_pairs, snap_to_voxels
from gaussiandir.results.loading import ResultSource, as_result
from gaussiandir.results.medium import Warping
from gaussiandir.results.report import ROLES
from gaussiandir.results.result import Result
from gaussiandir.results.warp import outside_warning, warped_volume
from gaussiandir.results.wrong_side import swapped_points_warning, with_warnings, wrong_scan_warning


def _landmarks(
    result: Result, fixed: PointSource, moving: PointSource, voxel_indices: bool, notes: list[str]
) -> dict[str, Any]:
    (first, second), pixels = result.facts.scans, result.medium.in_pixels
    start, true = read_pairs(fixed, moving, (first.scan_grid, second.scan_grid), voxel_indices, pixels)
    notes += outside_warning(start, first.grid, "fixed", pixels=pixels)
    notes += outside_warning(true, second.grid, "moving", pixels=pixels)
    guided = first.is_guidance(start) | second.is_guidance(true)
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
    notes += swapped_points_warning(result.mapping, start, true, scores["landmark_error"]["mean"])
    if second.scan_grid:
        scores["landmark_error_rounded"] = landmark_error(snap_to_voxels(start, predicted, second.grid), true)
    return {**scores, "guidance_rows": (np.flatnonzero(guided) + 1).tolist()}


def read_truth(result: Result, source: ImageSource, role: str, scans: dict[str, ImageSource] | None = None) -> Volume:
    """The labels that were drawn on one scan. `scans` say where the two are now, should a DICOM SEG need them."""
    mapping = result.mapping_from("moving" if role == "fixed" else "fixed")
    if found := read_segmentation_on(mapping, source, f"{role} segmentation", "Swap the two files", scans):
        return found
    labels, grids = result.medium.read_labels(source, mapping.end), (mapping.end.scan_grid, mapping.start.scan_grid)
    return with_warnings(labels, wrong_scan_warning(labels, role, "label map", *grids))


def masks_by_value(labels: Volume, prefix: str = "") -> SegmentMasks:
    if (found := np.setdiff1d(labels.array, [0])).dtype.kind == "f" and (found != np.round(found)).any():
        raise UnusableImage("holds values that are not whole numbers. Give a segmentation, and not a grey image.")
    values = (round(value) for value in found.tolist())
    segments = segments_of(labels) or [Segment("", value) for value in values]
    if len({segment.value for segment in segments}) < len(segments):
        raise UnusableImage(
            "has layers that use the same label values, and no segment whose name the other file has too. "
            "Give two segmentations that name their segments alike."
        )
    return SegmentMasks(labels, [replace(segment, name=f"{prefix}{segment.value}") for segment in segments])


def _paired_masks(sources: Sequence[ImageSource], labels: Sequence[Volume]) -> tuple[list[SegmentMasks], bool]:
    """Segments pair up by name, as their values are arbitrary; by value if none does. True if it is by name."""
    from gaussiandir.results.named_overlap import partners_of

    def each(make: Callable[[Volume], Any]) -> Iterator[Any]:
        for role, source, volume in zip(ROLES, sources, labels, strict=True):
            with explaining_failures(source, f"{role} segmentation"):
                yield make(volume)

    by_name = bool(partners_of(*each(lambda volume: [segment.name for segment in segments_of(volume)])))
    masks = each(lambda volume: SegmentMasks(volume, segments_of(volume)) if by_name else masks_by_value(volume))
    return list(masks), by_name


def _segment_overlap(
    result: Result, sources: Sequence[ImageSource], labels: Sequence[Volume], fields_of_view: Mapping[str, Volume]
) -> dict[str, Any]:
    """On the fixed scan's grid."""
    from gaussiandir.results.named_overlap import overlap_by_name

    (fixed, moving), by_name = _paired_masks(sources, labels)
    rows, unpaired = overlap_by_name(result, fixed, moving, Progress(), fields_of_view)
    before, after = ({"labels": {row["name"]: row[when] for row in rows}} for when in ("before", "after"))
    left = unpaired if by_name else sorted(map(int, unpaired))
    return {"overlap": after, "overlap_before": before, "unpaired_labels": left}


def overlap_scores(
    result: Result, sources: Sequence[ImageSource], labels: Sequence[Volume], fields_of_view: Mapping[str, Volume]
) -> dict[str, Any]:
    """Each label's, for the fixed and the moving `labels` that `read_truth` made of the two `sources`."""
    from gaussiandir.results.overlap import Coverage, label_overlap

    fixed, moving = labels
    if fixed.content.segments or moving.content.segments:
        return _segment_overlap(result, sources, labels, fields_of_view)
    result.mapping.check_frames(sources[1], "label map", sources[0])
    unsmoothed = replace(moving, content=Content(is_smoothed=False))  # Published scores go by the nearest voxel.
    warped = result.mapping.warped(unsmoothed, fixed.grid, "labels")
    in_fixed, in_moving = (np.setdiff1d(volume.array, [0]) for volume in labels)
    if not (shared := np.intersect1d(in_fixed, in_moving).tolist()):
        raise InputError("The two label maps have no label in common. Give each structure the same number in both.")
    unmoved = resampled(moving, fixed.grid, nearest=True)
    before, after = Coverage.before_and_after(result, fixed.grid, fields_of_view)
    return {
        "overlap": label_overlap(fixed, warped, labels=shared, coverage=after),
        "overlap_before": label_overlap(fixed, unmoved, labels=shared, coverage=before),
        "unpaired_labels": np.setxor1d(in_fixed, in_moving).tolist(),
    }


def _overlap(
    result: Result, sources: Sequence[ImageSource], scans: dict[str, ImageSource], notes: list[str]
) -> dict[str, Any]:
    from gaussiandir.results.guides import guides_among

    labels = [read_truth(result, source, role, scans) for source, role in zip(sources, ROLES, strict=True)]
    notes += [warning for each in labels for warning in each.content.warnings]
    scores, guided = overlap_scores(result, sources, labels, {}), []
    if any(scan.guiding_structures for scan in result.facts.scans):
        masks = dict(zip(ROLES, _paired_masks(sources, labels)[0], strict=True))
        guided = guides_among(result, list(scores["overlap"]["labels"]), masks)
    for key in ("overlap", "overlap_before"):
        dice = [own["dice"] for name, own in scores[key]["labels"].items() if name not in guided]
        scores[key] = {"mean_dice": float(np.mean(dice)) if dice else None, "labels": scores[key]["labels"]}
    if guided:
        notes.append(f"These structures guided the registration, so the mean leaves them out: {', '.join(guided)}.")
    return scores | {"guiding_labels": guided}


def evaluate(
    result: ResultSource,
    *,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    fixed_labels: ImageSource | None = None,
    moving_labels: ImageSource | None = None,
    voxel_indices: bool = False,
    voxel_size: VoxelSize | None = None,
    fixed_voxel_size: VoxelSize | None = None,
    moving_voxel_size: VoxelSize | None = None,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
) -> dict[str, Any]:
    """Landmark error, Dice, surface distances and folding, as `gaussiandir evaluate --json` prints them.

    `fixed` and `moving` are the scans, if they have moved and a DICOM SEG is to be checked against them.
    """
    result = as_result(result, fixed, moving)
    has_points = both_or_neither(fixed_points, moving_points, "points")
    has_labels = both_or_neither(fixed_labels, moving_labels, "labels")
    scores: dict[str, Any] = {"format_version": 1, "status": result.status, "warnings": result.warnings}
    if moving_labels is not None:
        result = result.carrier_of(moving_labels, "fixed", Warping(fixed_labels, voxel_size=voxel_size))[0]
    if result.medium.in_pixels:
        scores["unit"] = result.facts.unit
    if has_points:
        assert fixed_points is not None and moving_points is not None
        scores |= _landmarks(result, fixed_points, moving_points, voxel_indices, scores["warnings"])
    if has_labels:
        sizes = voxel_size, fixed_voxel_size, moving_voxel_size
        scans = {role: scan for role, scan in zip(ROLES, (fixed, moving), strict=True) if scan is not None}
        labels = sized_pair(fixed_labels, moving_labels, *sizes)
        scores |= _overlap(result, labels, scans, scores["warnings"])
    return scores | {"jacobian": result.folding()}


def draw_result(
    result: Result,
    scores: dict[str, Any],
    path: Path,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
) -> None:
    """A before-and-after picture. The images default to the files that were registered."""
    from gaussiandir.results.pictures.before_after import draw_before_after

    if result.mapping.folder:
        raise InputError(
            f"A large result is not drawn again. Look at its {OVERLAY}, or draw its {PREVIEW} folder with `fixed` and "
            "`moving` set to the images in there."
        )
    volumes = []
    for scan, source in zip(result.facts.scans, (fixed, moving), strict=True):
        if source is None and not (recorded_file(scan) and (source := recorded_source(scan))):
            raise InputError(
                f"The picture needs the {scan.role} image, which has moved, or was registered elsewhere. "
                f"Give `{scan.role}`."
            )
        volumes.append(result.medium.to_draw(result.medium.read_registered(source, scan)))
    before, after = (
        warped_volume(volumes[1], volumes[0].grid, transform, must_overlap=False)
        for transform in (Transform.linear(np.eye(4), volumes[0].grid), result.mapping.whole())
    )
    errors = None
    if "landmark_error" in scores:
        errors = np.array(scores["landmark_error_before"]["per_point"]), np.array(scores["landmark_error"]["per_point"])
    title = "" if result.status == "ok" else f"Registration {result.status}: see its warnings"
    draw_before_after(path, volumes[0], before, after, title=title, errors=errors, unit=result.facts.unit)
