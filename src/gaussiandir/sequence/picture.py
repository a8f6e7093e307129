"""A picture of a registered sequence: a map on the reference phase, and curves over the phases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import nearest_values
from gaussiandir.geometry.transform import Transform
from gaussiandir.results.pictures.before_after import name_view
from gaussiandir.results.pictures.planes import Plane, planes_through
from gaussiandir.results.pictures.sections import brightness, thinned, windows

_MOST_TICKS, _MOST_POINTS, _PROBES = 12, 100, 20_000


def draw_sequence(
    path: Path,
    summary: Mapping[str, Any],
    reference: Volume,
    reference_to_phases: Mapping[str, Transform],
    ventilation: Volume | None,
    point_motion: np.ndarray | None,
) -> None:
    """`ventilation` is NaN outside the lungs. Without it, the map shows how far each place moves at most."""
    figure = Figure((12, 7.6))
    rows = figure.add_gridspec(2, 1, height_ratios=[3, 2])
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    _draw_map(top, summary, reference, reference_to_phases, ventilation)
    _draw_curves(bottom, summary, point_motion)
    title = f"{len(summary['phases'])} phases on reference phase {summary['reference']}: {summary['status']}"
    top.suptitle(title, fontsize="x-large", color="black" if summary["status"] == "ok" else "firebrick")
    figure.savefig(path, format="png", dpi=100)


def _draw_map(
    area: SubFigure,
    summary: Mapping[str, Any],
    reference: Volume,
    transforms: Mapping[str, Transform],
    ventilation: Volume | None,
) -> None:
    grid, window = reference.grid, windows(reference.array, reference.array)[0]
    sparse, step = thinned(reference.array)
    marked = np.isfinite(thinned(ventilation.array)[0]) if ventilation else brightness(sparse, window) > 0.1
    anatomy = grid.index_to_world(np.argwhere(marked | ~marked.any()) * step)
    if ventilation:
        # A quarter of the way across, as the middle is between the lungs.
        middle = np.percentile(anatomy, [25, 60, 50], axis=0).diagonal()
    else:
        probes = anatomy[:: len(anatomy) // _PROBES + 1]
        middle = probes[np.argmax(_reach(probes, transforms))]
    planes = planes_through(middle, grid, anatomy)
    values = [_at(ventilation, each.points) if ventilation else _reach(each.points, transforms) for each in planes]
    known = np.abs(np.concatenate(values))
    top = max(np.percentile(np.append(known[np.isfinite(known)], 0), 99), 1e-3)
    if ventilation:
        label = "Ventilation: change in volume\nfrom phase {exhale} to {inhale}".format_map(summary["ventilation"])
        style = {"cmap": "RdBu_r", "vmin": -top, "vmax": top, "alpha": 0.9}
    else:
        label, style = "Largest motion (mm)", {"cmap": "inferno", "vmin": 0, "vmax": top, "alpha": 0.55}
    layout = {"left": 0.02, "right": 0.88, "top": 0.84, "bottom": 0.03, "wspace": 0.04}
    ratios = [plane.size[0] / plane.size[1] for plane in planes]
    panels = area.subplots(1, len(planes), squeeze=False, width_ratios=ratios, gridspec_kw=layout)[0]
    for panel, plane, own in zip(panels, planes, values, strict=True):
        panel.imshow(plane.shaped(brightness(_at(reference, plane.points), window)), "gray", vmin=0, vmax=1)
        shown = panel.imshow(plane.shaped(own), **style)
        _name(panel, plane)
    area.colorbar(shown, area.add_axes((0.895, 0.13, 0.013, 0.62)), label=label)


def _name(panel: Axes, plane: Plane) -> None:
    panel.set_axis_off()
    if plane.view:
        name_view(panel, plane.view, "yellow", with_title=True)


def _at(volume: Volume, points: np.ndarray) -> np.ndarray:
    indices = volume.grid.world_to_index(points)
    return np.where(volume.grid.contains(points), nearest_values(volume.array, indices, 0), np.nan)


def _reach(points: np.ndarray, transforms: Mapping[str, Transform]) -> np.ndarray:
    reach = np.zeros(len(points))
    for transform in transforms.values():
        np.maximum(reach, np.linalg.norm(transform.map_points(points) - points, axis=1), out=reach)
    return reach


def _draw_curves(area: SubFigure, summary: Mapping[str, Any], point_motion: np.ndarray | None) -> None:
    rows, breath = summary["phases"], summary["ventilation"]
    names = [row["name"] for row in rows]
    layout = {"left": 0.06, "right": 0.98, "top": 0.9, "bottom": 0.25, "wspace": 0.25}
    panels = area.subplots(1, 2 + bool(breath), gridspec_kw=layout)
    for when, colour in (("before", "tab:orange"), ("after", "tab:blue")):
        scores = [row["similarity"][when] if row["similarity"] else np.nan for row in rows]
        panels[0].plot(scores, "o-", color=colour, label=when)
    if marked := [(place, row["similarity"]["after"]) for place, row in enumerate(rows) if row["status"] != "ok"]:
        panels[0].plot(*zip(*marked, strict=True), "x", color="firebrick", markersize=12, label="doubtful or failed")
    panels[0].set_title("Local correlation with the reference")
    panels[0].legend()
    if point_motion is None:
        panels[1].plot([row["largest_motion"] for row in rows], "o-")
        panels[1].set_title("Largest motion (mm)")
    else:
        distances = np.linalg.norm(point_motion, axis=-1)
        panels[1].plot(distances[:: len(distances) // _MOST_POINTS + 1].T, color="0.75", linewidth=0.7)
        panels[1].plot(distances.mean(axis=0), "o-")
        panels[1].set_title("Points' motion, and its mean (mm)")
    if breath:
        panels[2].plot([breath["lung_ml"].get(name, np.nan) for name in names], "o-")
        panels[2].set_title("Lung volume (ml)")
    ticks = range(0, len(names), (len(names) - 1) // _MOST_TICKS + 1)
    for panel in panels:
        labels = [names[tick][-8:] for tick in ticks]
        panel.set_xticks(ticks, labels, rotation=45 if max(map(len, labels)) > 3 else 0)
        panel.set(xlabel="Phase", xlim=(-0.5, len(names) - 0.5))
        panel.grid(alpha=0.3)
