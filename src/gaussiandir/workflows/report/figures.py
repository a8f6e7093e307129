"""Choosing the report's planes, and sampling the images and the result on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.jacobian import jacobian_determinants
from gaussiandir.io.conversion import volume_of
from gaussiandir.quality import maps
from gaussiandir.quality.consistency import Comparison
from gaussiandir.quality.picture import brightness, windows
from gaussiandir.quality.planes import Plane, heaviest_point, planes_through
from gaussiandir.quality.tolerances import largest_voxel_side
from gaussiandir.workflows.report.defined import DefinedMapping
from gaussiandir.workflows.report.region import Region
from gaussiandir.workflows.report.scans import Scan, sampled

_FAR = 3  # voxels of common shift, from which it would hide the rest of the motion


def drawn(
    region: Region, scans: Mapping[str, Scan | None], comparison: Comparison, measures: Mapping[str, Any]
) -> dict[str, Any]:
    """The figures, and what their captions need. Without an image, the maps lie on a plain ground."""
    grid, transform, unit = region.geometry.fixed, DefinedMapping(region.result), measures["unit"]
    fixed, moving = (scan and scan.image for scan in scans.values())
    window = windows(fixed.array, (moving or fixed).array) if fixed else ((0, 1), (0, 1))
    points = region.points if len(region.points) else region.lattice.points().reshape(-1, 3)

    def cut(point: np.ndarray) -> tuple[list[Plane], list[np.ndarray]]:
        planes = planes_through(point, grid, points)
        ground = fixed or Volume(np.full((1, 1, 1), np.nan, np.float32), grid)
        return planes, [brightness(sampled(ground, plane.points), window[0]) for plane in planes]

    motion = np.nan_to_num(transform.map_points(points) - points)
    shift = np.median(motion, axis=0)
    shift *= np.linalg.norm(shift) > _FAR * largest_voxel_side(grid)
    centre = heaviest_point(points, np.linalg.norm(motion - shift, axis=1) + 1e-6)
    planes, greys = cut(centre)
    inside = [region.contains(plane.points) for plane in planes]
    moved = [transform.map_points(plane.points) for plane in planes]
    vectors = [
        np.where(counts[:, None], there - plane.points - shift, np.nan)
        for plane, there, counts in zip(planes, moved, inside, strict=True)
    ]
    figures: dict[str, Any] = {
        "centre": centre[: grid.dimension],
        "has_planes": len(planes) > 1,
        "shift": shift[: grid.dimension] if shift.any() else None,
        "motion": maps.motion_map(planes, greys, vectors, unit),
        "overlay": None,
        "disagreement": None,
        "errors": None,
    }
    if fixed and moving:
        before = [brightness(sampled(moving, plane.points), window[1]) for plane in planes]
        after = [brightness(sampled(moving, there), window[1]) for there in moved]
        figures["overlay"] = maps.before_and_after(planes, greys, before, after, unit)

    if unit == "px":  # A photograph has far more pixels than its field has nodes.
        determinants = jacobian_determinants(region.geometry.fixed_to_moving, region.lattice)
    else:
        determinants = Volume(volume_of(region.result.jacobian()).array, grid)
    worst = np.unravel_index(np.nanargmin(determinants.array), determinants.grid.shape)
    figures["fold"] = determinants.grid.index_to_world(worst) if determinants.array[worst] <= 0 else None
    if figures["fold"] is not None:  # It may lie outside the anatomy, and has to be seen all the same.
        points = np.vstack([points, figures["fold"]])
    shown = (planes, greys) if figures["fold"] is None else cut(figures["fold"])
    values = [sampled(determinants, plane.points) for plane in shown[0]]
    values = [np.where(region.contains(p.points) | (v <= 0), v, np.nan) for p, v in zip(shown[0], values, strict=True)]
    figures["jacobian"] = maps.jacobian_map(*shown, values, unit)

    if summary := measures["disagreement"]:
        if places := summary["places"]:
            planes, greys = cut(np.pad(places[0]["point"], (0, 3 - grid.dimension)))
        distances = [region.measured(comparison.disagreement, plane.points) for plane in planes]
        top = measures["tolerance"] or max(summary["p95"], 1)
        figures["disagreement"] = maps.disagreement_map(planes, greys, distances, top, unit)
    if error := measures["landmark_error"]:
        earlier = measures["landmark_error_before"]["per_point"]
        figures["errors"] = maps.error_curves(earlier, error["per_point"], measures["tolerance"], unit)
    return figures
