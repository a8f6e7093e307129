"""What a report's figures show: where the planes go, how each scan is windowed, and the sections through it all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gaussiandir.geometry.grid import Volume
from gaussiandir.quality import figures
from gaussiandir.quality.figures import Contour, Sections
from gaussiandir.quality.measures import Findings
from gaussiandir.quality.outlines import Outline
from gaussiandir.quality.region import Region
from gaussiandir.quality.scans import FoundScan, marks, sampled
from gaussiandir.quality.tolerances import largest_voxel_side
from gaussiandir.results.pictures import fusion
from gaussiandir.results.pictures.planes import Plane, middle_of, planes_through
from gaussiandir.results.pictures.sections import Window, windows

_FAR = 3  # voxels of common shift, from which it would hide the rest of the motion
_SQUARES_ACROSS, _MOST_CONTOURS = 8, 80
_ONE_CONTRAST = 0.8  # the correlation from which equal tissue comes out about grey
_AIR_HU, _TISSUE_ABOVE_HU, _AROUND_TISSUE_HU = -1000, -500, (-350, 400)
_SMALL_TARGET = 0.25  # of the anatomy's size, below which it gets a close-up
_OPTIONAL = "overlay", "checkerboard", "contours", "close_up", "error", "worst", "worst_error", "curves"
_TARGET_COLOUR = "#ff3b30"
_COLOURS = "#00d5ff", "#ffd60a", "#34e05a", "#ff6ee6", "#ff9f0a", "#9d8cff", "#00e0b8", "#c7f464", "#ffb3a7", "#4d94ff"


@dataclass(frozen=True)
class _Shown:
    """A scan in its window, or a plain ground in place of one that is missing."""

    scan: FoundScan | None
    window: Window = (0, 1)

    def at(self, points: np.ndarray) -> np.ndarray:
        """From 0 to 1, and NaN where nothing was measured."""
        if self.scan is None:
            return np.full(len(points), np.nan)
        low, high = self.window
        values = np.clip((sampled(self.scan.image, points) - low) / (high - low), 0, 1)
        return np.where(marks(view, points), values, np.nan) if (view := self.scan.field_of_view) else values


def _is_ct(scan: FoundScan | None) -> bool:
    return bool(scan and scan.survey and scan.survey.modality == "ct")


def _windowed(scan: FoundScan | None) -> _Shown:
    """CT about its soft tissue, which a cone beam's scatter darkens; any other scan by its anatomy's own range."""
    if scan is None:
        return _Shown(None)
    window = windows(scan.image.array, scan.image.array)[0]
    if surveyed := scan.survey:
        values = surveyed.thin.array[scan.shown.array]
        if _is_ct(scan) and len(tissue := values[values > _TISSUE_ABOVE_HU]):
            low, high = np.median(tissue) + _AROUND_TISSUE_HU
            window = (_AIR_HU if surveyed.lungs else float(low)), float(high)
        elif (high := float(np.percentile(values, 99.5))) > surveyed.limits[0]:
            window = surveyed.limits[0], high
    return _Shown(scan, window)


def _shown_pair(fixed: FoundScan | None, moving: FoundScan | None, region: Region) -> tuple[_Shown, _Shown, bool]:
    """And whether they have one contrast, so that a blend of the two can be read."""
    first, second = _windowed(fixed), _windowed(moving)
    if not (fixed and moving and fixed.survey and moving.survey):
        return first, second, True
    if fixed.survey.is_cone_beam or moving.survey.is_cone_beam or _is_ct(fixed) != _is_ct(moving):
        return first, second, False
    if _is_ct(fixed):
        return first, _Shown(moving, first.window), True
    points = region.points_or_all[:: len(region.points_or_all) // 20_000 + 1]
    values = np.array([first.at(points), second.at(region.result.mapping.map_where_defined(points))])
    values = values[:, np.isfinite(values).all(axis=0)]
    return first, second, bool(values.size and values.std(axis=1).all() and np.corrcoef(values)[0, 1] > _ONE_CONTRAST)


@dataclass(frozen=True, eq=False)
class _Cut:
    """Planes through one point, which show all of `frame`."""

    found: Findings
    fixed: _Shown
    moving: _Shown
    is_one_contrast: bool
    point: np.ndarray
    frame: np.ndarray

    @cached_property
    def planes(self) -> list[Plane]:
        return planes_through(self.point, self.found.region.grid, np.vstack([self.frame, self.point]))

    @cached_property
    def moved(self) -> Sections:
        return [self.found.region.result.mapping.map_where_defined(plane.points) for plane in self.planes]

    @cached_property
    def greys(self) -> Sections:
        return [self.fixed.at(plane.points) for plane in self.planes]

    @cached_property
    def warped(self) -> Sections:
        return [self.moving.at(points) for points in self.moved]

    @cached_property
    def inside(self) -> Sections:
        return [self.found.region.contains(plane.points) for plane in self.planes]

    @property
    def unit(self) -> str:
        return str(self.found.measures["unit"])

    @property
    def _pixel(self) -> float:
        return max(float(plane.grid.spacing[1]) for plane in self.planes)

    @property
    def blend(self) -> fusion.Blend:
        if self.is_one_contrast or self.moving.scan is None:
            return fusion.magenta_green
        grid = self.moving.scan.image.grid
        return partial(fusion.edges_over_grey, blur=max(1.5, 0.7 * grid.spacing[grid.free_axes].mean() / self._pixel))

    def blended(self) -> Sections:
        blend, sections = self.blend, zip(self.planes, self.greys, self.warped, strict=True)
        return [blend(plane.shaped(fixed), plane.shaped(moving)) for plane, fixed, moving in sections]

    def checkered(self) -> Sections:
        side = max(plane.size.max() for plane in self.planes) / _SQUARES_ACROSS
        return [
            fusion.checkerboard(plane.shaped(fixed), plane.shaped(moving), max(round(side / plane.grid.spacing[1]), 1))
            for plane, fixed, moving in zip(self.planes, self.greys, self.warped, strict=True)
        ]

    def plain(self) -> Sections:
        return [fusion.grey(plane.shaped(each)) for plane, each in zip(self.planes, self.greys, strict=True)]

    def contours(self, colours: Sequence[tuple[Outline, str]]) -> list[Contour]:
        places = {"fixed": [plane.points for plane in self.planes], "moving": self.moved}
        views = {"fixed": self.greys, "moving": self.warped}
        scans = {"fixed": self.fixed.scan, "moving": self.moving.scan}
        contours = []
        for outline, colour in colours:
            for role, mask in outline.masks.items():
                filled = Volume(mask.array.astype(np.float32), mask.grid)
                inside = [np.nan_to_num(sampled(filled, points)) for points in places[role]]
                if scans[role]:  # Where its scan ends, a contour stays open.
                    inside = [np.where(np.isnan(a), np.nan, b) for a, b in zip(views[role], inside, strict=True)]
                contours.append(Contour(colour, role == "moving", inside))
        return contours

    def error_map(self, top: float, marked: np.ndarray | None = None) -> Figure:
        errors = self.found.errors
        assert errors
        estimates = [errors.at(plane.points) for plane in self.planes]
        anatomy = [marks(Volume(errors.anatomy, errors.grid), plane.points) for plane in self.planes]
        anatomy = [each | inside for each, inside in zip(anatomy, self.inside, strict=True)]
        estimates = [np.where(inside, each, np.nan) for each, inside in zip(estimates, anatomy, strict=True)]
        return figures.disagreement_map(self.planes, self.greys, estimates, anatomy, top, self.unit, marked)


def drawn(found: Findings, scans: Mapping[str, FoundScan | None], shown: Callable[[str], str]) -> dict[str, Any]:
    """The figures, and what their captions need. `shown` gives a structure's name as the page may show it."""
    region, measures, target = found.region, found.measures, found.target
    fixed, moving, is_one_contrast = _shown_pair(scans["fixed"], scans["moving"], region)
    anatomy = region.points_or_all
    frame = np.vstack([anatomy, target.on_fixed]) if target else anatomy
    cut = partial(_Cut, found, fixed, moving, is_one_contrast)
    main = cut(middle_of(target.on_fixed if target else region.core), frame)
    planes, unit, size = main.planes, main.unit, region.grid.dimension
    others = zip([each for each in found.outlines if each is not target][:_MOST_CONTOURS], cycle(_COLOURS))
    colours = [*others, *([(target, _TARGET_COLOUR)] if target else [])]  # The last lies on top.
    page: dict[str, Any] = dict.fromkeys(_OPTIONAL)
    page |= {"centre": main.point[:size], "has_planes": len(planes) > 1, "is_one_contrast": is_one_contrast}
    page["legend"] = [(shown(outline.name), colour) for outline, colour in colours]
    page["not_drawn"] = len(found.outlines) - len(colours)

    if fixed.scan and moving.scan:
        before = [moving.at(plane.points) for plane in planes]
        page["overlay"] = figures.before_and_after(planes, main.greys, before, main.warped, main.blend, unit)
        page["checkerboard"] = figures.fused(planes, {"Checkerboard": main.checkered()}, unit)
    if colours:
        page["contours"] = figures.fused(planes, {"Contours": main.plain()}, unit, main.contours(colours))
    if target and (width := np.ptp(target.on_fixed, axis=0).max()) < _SMALL_TARGET * np.ptp(anatomy, axis=0).max():
        reach = max(width, 8 * largest_voxel_side(region.grid))
        near = cut(main.point, main.point + reach * np.array([[-1], [1]]))
        page["close_up"] = figures.fused(near.planes, {"Close-up": near.plain()}, unit, near.contours(colours))
    if summary := measures["disagreement"]:
        top = summary["colours_up_to"]
        page["error"] = main.error_map(top)
        if summary["places"]:
            worst = cut(np.pad(summary["places"][0]["point"], (0, 3 - size)), frame)
            rows = {"After": worst.blended()}
            page["worst"] = figures.fused(worst.planes, rows, unit, worst.contours(colours), worst.point)
            if page["has_planes"]:
                page["worst_error"] = worst.error_map(top, worst.point)
    if error := measures["landmark_error"]:
        earlier, limit = measures["landmark_error_before"]["per_point"], measures["checks"][0]["limit"]
        page["curves"] = figures.error_curves(earlier, error["per_point"], limit, unit)
    return page | _motion(main) | _volume_change(main, cut)


def _motion(cut: _Cut) -> dict[str, Any]:
    region = cut.found.region
    points = region.points_or_all
    shift = np.median(np.nan_to_num(region.result.mapping.map_where_defined(points) - points), axis=0)
    shift *= np.linalg.norm(shift) > _FAR * largest_voxel_side(region.grid)
    vectors = [
        np.where(inside[:, None], there - plane.points - shift, np.nan)
        for plane, there, inside in zip(cut.planes, cut.moved, cut.inside, strict=True)
    ]
    figure = figures.motion_map(cut.planes, cut.greys, vectors, cut.unit)
    return {"motion": figure, "shift": shift[: region.grid.dimension] if shift.any() else None}


def _volume_change(main: _Cut, cut: Callable[[np.ndarray, np.ndarray], _Cut]) -> dict[str, Any]:
    """Through the worst fold if there is one, even outside the anatomy."""
    determinants = main.found.region.determinants
    worst = np.unravel_index(np.nanargmin(determinants.array), determinants.grid.shape)
    fold = determinants.grid.index_to_world(worst) if determinants.array[worst] <= 0 else None
    shown = main if fold is None else cut(fold, main.frame)
    values = [sampled(determinants, plane.points) for plane in shown.planes]
    values = [np.where(inside | (each <= 0), each, np.nan) for inside, each in zip(shown.inside, values, strict=True)]
    return {"jacobian": figures.jacobian_map(shown.planes, shown.greys, values, shown.unit), "fold": fold}
