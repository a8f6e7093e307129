"""The report's figures: images, motion, volume change and disagreement, on planes at one scale."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import jacobian_determinants
from gaussiandir.quality.region import Comparison, Region
from gaussiandir.quality.scans import FoundScan, sampled
from gaussiandir.quality.tolerances import largest_voxel_side
from gaussiandir.results.pictures.before_after import MAGENTA_GREEN, brightness, draw_errors, name_view, windows
from gaussiandir.results.pictures.planes import Plane, heaviest_point, planes_through

Sections = Sequence[np.ndarray]  # for each plane, a value at each of its points
# Inches. The layout is worked out here because matplotlib's own takes longer than the drawing.
_WIDTH, _PANELS_WIDTH, _PANEL_HEIGHT, _TITLE, _GAP = 9.0, 7.9, 2.9, 0.26, 0.06
_ARROWS_ACROSS = 22
_LEAST_MOTION = 1e-3  # Once a plain shift is taken out, only rounding is left, which must not fill the scale.
_ARROW_STYLE: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "inches", "width": 0.008, "color": "w"}
_FAR = 3  # voxels of common shift, from which it would hide the rest of the motion


def before_and_after(planes: Sequence[Plane], fixed: Sections, before: Sections, after: Sections, unit: str) -> Figure:
    """The sections are scaled to 0..1."""
    cells = [
        [(plane, stage, first, second) for plane, first, second in zip(planes, fixed, moving, strict=True)]
        for stage, moving in (("Before", before), ("After", after))
    ]
    flat = [*cells[0], *cells[1]]
    rows = [flat] if len(planes) == 1 else cells
    figure, panels = _panels([[cell[0] for cell in row] for row in rows], unit, _WIDTH - 0.3)
    for panel, (plane, stage, first, second) in zip(panels, flat, strict=True):
        _show(panel, plane, MAGENTA_GREEN.blend(plane.shaped(first), plane.shaped(second)))
        panel.set_title(", ".join(filter(None, [stage, panel.get_title().lower()])), fontsize=10, pad=3)
    return figure


def motion_map(planes: Sequence[Plane], fixed: Sections, vectors: Sections, unit: str) -> Figure:
    lengths = [np.linalg.norm(each, axis=1) for each in vectors]
    longest = max(_LEAST_MOTION, *(float(np.nan_to_num(each).max()) for each in lengths))
    colours = ScalarMappable(Normalize(0, longest), "viridis")
    figure, panels = _coloured(planes, fixed, lengths, colours, f"Motion ({unit})", unit)
    apart = max(plane.size.max() for plane in planes) / _ARROWS_ACROSS
    for panel, plane, each in zip(panels, planes, vectors, strict=True):
        pixel = plane.grid.spacing[1]
        step = max(round(apart / pixel), 1)
        arrows = plane.shaped(each @ plane.directions)[::step, ::step]
        rows, columns = (np.indices(arrows.shape[:2]) * step + 0.5) * pixel
        panel.quiver(columns, rows, arrows[..., 0], arrows[..., 1], scale=longest / (1.5 * apart), **_ARROW_STYLE)
    return figure


def jacobian_map(planes: Sequence[Plane], fixed: Sections, determinants: Sections, unit: str) -> Figure:
    """Folds are yellow."""
    colours = ScalarMappable(LogNorm(0.5, 2), "RdBu_r")
    positive = [np.maximum(each, 1e-3) for each in determinants]
    ticks = {0.5: "≤ 0.5", 0.7: "0.7", 1: "1", 1.4: "1.4", 2: "≥ 2"}
    figure, panels = _coloured(planes, fixed, positive, colours, "Jacobian determinant", unit, ticks)
    for panel, plane, each in zip(panels, planes, determinants, strict=True):
        if (each <= 0).any():
            _show(panel, plane, plane.shaped(each <= 0)[..., None] * np.array([1.0, 1, 0, 1]))
    return figure


def disagreement_map(planes: Sequence[Plane], fixed: Sections, distances: Sections, top: float, unit: str) -> Figure:
    """The colours end at `top`."""
    colours = ScalarMappable(Normalize(0, top), "inferno")
    ticks = {0: "0", top / 2: f"{top / 2:.3g}", top: f"≥ {top:.3g}"}
    return _coloured(planes, fixed, distances, colours, f"Disagreement ({unit})", unit, ticks)[0]


def error_curves(before: Sequence[float], after: Sequence[float], tolerance: float | None, unit: str) -> Figure:
    figure = Figure((4.4, 2.9))
    panel = figure.add_axes((0.15, 0.16, 0.82, 0.81))
    if tolerance is not None:
        panel.axvline(tolerance, color="black", linestyle="--", linewidth=1, label="Tolerance")
    draw_errors(panel, np.array(before), np.array(after), unit)
    panel.set(title="", box_aspect=None, ylabel="Landmarks within it (%)")
    return figure


def _panels(rows: Sequence[Sequence[Plane]], unit: str, width: float) -> tuple[Figure, list[Axes]]:
    sizes = np.array([plane.size for plane in rows[0]])
    inches = min((width - _GAP * len(sizes)) / sizes[:, 0].sum(), _PANEL_HEIGHT / sizes[:, 1].max())
    row_height = max(inches * sizes[:, 1].max(), 1.4) + _TITLE
    height = len(rows) * row_height + _GAP
    figure, panels = Figure((_WIDTH, height)), []
    for number, row in enumerate(rows):
        left = 0.1 + (width - inches * sizes[:, 0].sum() - _GAP * len(sizes)) / 2
        for plane, (across, down) in zip(row, inches * sizes, strict=True):
            bottom = height - number * row_height - _TITLE - down
            place = left / _WIDTH, bottom / height, across / _WIDTH, down / height
            panels.append(panel := figure.add_axes(place, xticks=[], yticks=[]))
            panel.set(xlim=(0, plane.size[0]), ylim=(plane.size[1], 0), autoscale_on=False)
            if plane.view:
                name_view(panel, plane.view, "yellow", with_title=False)
                panel.set_title(plane.view.name, fontsize=10, pad=3)
            left += across + _GAP
    _draw_scale(panels[0], rows[0][0], unit)
    return figure, panels


def _draw_scale(panel: Axes, plane: Plane, unit: str) -> None:
    width, height = plane.size
    decade = 10 ** np.floor(np.log10(width / 4))
    length = decade * max(step for step in (1, 2, 5) if decade * step <= width / 4)
    panel.plot(0.03 * width + np.array([0, length]), [0.97 * height] * 2, color="white", linewidth=2)
    panel.text(0.03 * width, 0.95 * height, f"{length:g} {unit}", color="white", fontsize=8)


def _show(panel: Axes, plane: Plane, pixels: np.ndarray) -> None:
    extent = (0, plane.size[0], plane.size[1], 0)
    panel.imshow(np.rint(255 * pixels).astype(np.uint8), extent=extent, origin="upper", interpolation="none")


def _coloured(
    planes: Sequence[Plane],
    fixed: Sections,
    values: Sections,
    colours: Any,
    label: str,
    unit: str,
    ticks: dict[float, str] | None = None,
) -> tuple[Figure, list[Axes]]:
    """Colour over the fixed image, wherever a value is a number."""
    figure, panels = _panels([planes], unit, _PANELS_WIDTH)
    for panel, plane, grey, each in zip(panels, planes, fixed, values, strict=True):
        cover = 0.75 * np.isfinite(each)[:, None]
        colour = colours.to_rgba(np.nan_to_num(each, nan=1))[:, :3]
        _show(panel, plane, plane.shaped(cover * colour + (1 - cover) * grey[:, None]))
    height = figure.get_figheight()
    place = panels[-1].get_position().x1 + 0.01, 0.12 / height, 0.014, 1 - (0.12 + _TITLE) / height
    bar = figure.colorbar(colours, cax=figure.add_axes(place), label=label)
    if ticks:
        bar.set_ticks(list(ticks), labels=list(ticks.values()))
        bar.minorticks_off()
    return figure, panels


def drawn(
    region: Region, scans: Mapping[str, FoundScan | None], comparison: Comparison, measures: Mapping[str, Any]
) -> dict[str, Any]:
    """The figures, and what their captions need. Without an image, the maps lie on a plain ground."""
    grid, carry, unit = region.grid, region.result.mapping.map_where_defined, measures["unit"]
    fixed, moving = (scan and scan.image for scan in scans.values())
    window = windows(fixed.array, (moving or fixed).array) if fixed else ((0, 1), (0, 1))
    points = region.points if len(region.points) else region.lattice.points().reshape(-1, 3)

    def cut(point: np.ndarray) -> tuple[list[Plane], list[np.ndarray]]:
        planes = planes_through(point, grid, points)
        ground = fixed or Volume(np.full((1, 1, 1), np.nan, np.float32), grid)
        return planes, [brightness(sampled(ground, plane.points), window[0]) for plane in planes]

    motion = np.nan_to_num(carry(points) - points)
    shift = np.median(motion, axis=0)
    shift *= np.linalg.norm(shift) > _FAR * largest_voxel_side(grid)
    centre = heaviest_point(points, np.linalg.norm(motion - shift, axis=1) + 1e-6)
    planes, greys = cut(centre)
    inside = [region.contains(plane.points) for plane in planes]
    moved = [carry(plane.points) for plane in planes]
    vectors = [
        np.where(counts[:, None], there - plane.points - shift, np.nan)
        for plane, there, counts in zip(planes, moved, inside, strict=True)
    ]
    figures: dict[str, Any] = {
        "centre": centre[: grid.dimension],
        "has_planes": len(planes) > 1,
        "shift": shift[: grid.dimension] if shift.any() else None,
        "motion": motion_map(planes, greys, vectors, unit),
        "overlay": None,
        "disagreement": None,
        "errors": None,
    }
    if fixed and moving:
        before = [brightness(sampled(moving, plane.points), window[1]) for plane in planes]
        after = [brightness(sampled(moving, there), window[1]) for there in moved]
        figures["overlay"] = before_and_after(planes, greys, before, after, unit)

    if region.result.medium.in_pixels:  # A photograph has far more pixels than its field has nodes.
        determinants = jacobian_determinants(region.result.mapping.whole(), region.lattice)
    else:
        determinants = region.result.mapping.jacobian()
    worst = np.unravel_index(np.nanargmin(determinants.array), determinants.grid.shape)
    figures["fold"] = determinants.grid.index_to_world(worst) if determinants.array[worst] <= 0 else None
    if figures["fold"] is not None:  # It may lie outside the anatomy, and has to be seen all the same.
        points = np.vstack([points, figures["fold"]])
    shown = (planes, greys) if figures["fold"] is None else cut(figures["fold"])
    values = [sampled(determinants, plane.points) for plane in shown[0]]
    values = [np.where(region.contains(p.points) | (v <= 0), v, np.nan) for p, v in zip(shown[0], values, strict=True)]
    figures["jacobian"] = jacobian_map(*shown, values, unit)

    if summary := measures["disagreement"]:
        if places := summary["places"]:
            planes, greys = cut(np.pad(places[0]["point"], (0, 3 - grid.dimension)))
        distances = [region.measured(comparison.disagreement, plane.points) for plane in planes]
        top = measures["tolerance"] or max(summary["p95"], 1)
        figures["disagreement"] = disagreement_map(planes, greys, distances, top, unit)
    if error := measures["landmark_error"]:
        earlier = measures["landmark_error_before"]["per_point"]
        figures["errors"] = error_curves(earlier, error["per_point"], measures["tolerance"], unit)
    return figures
