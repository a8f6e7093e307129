"""The units and offsets that NRRD and MetaImage headers state, and ITK passes over."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.image_checks import UnusableImage, check_spacing
from gaussiandir.io.voxel_size import millimetres_in

_NO_LENGTH = re.compile(r"|\?+|none|unknown|px|pixels?|voxels?|frames?|%|m?s|m?sec|(milli)?seconds?|min", re.IGNORECASE)
_SIGNS = {
    "rightanteriorsuperior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "leftanteriorsuperior": (1, -1, 1),
    "las": (1, -1, 1),
}


def signs_to_lps(fields: Mapping[str, str]) -> np.ndarray:
    return np.array(_SIGNS.get(re.sub("t(ime)?$", "", _space(fields)), (1, 1, 1)), float)


def stated_grid(grid: Grid, fields: Mapping[str, str]) -> Grid:
    """From the grid that ITK reads."""
    if "elementdatafile" in fields:
        scale = np.full(3, _millimetres(fields.get("distanceunits", "")))
    else:
        units = [*_quoted(fields.get("spaceunits", "")), "", "", ""][:3]
        scale = np.array([_millimetres(unit) for unit in units])
        if _space(fields) not in _SIGNS:  # ITK turns only the spaces without time.
            scale *= signs_to_lps(fields)
        if "spacedirections" not in fields:
            grid = _along_own_axes(grid, fields)
    scale[grid.dimension :] = 1
    grid = replace(grid, axes=scale[:, None] * grid.axes, origin=scale * grid.origin)
    check_spacing(grid.spacing[::-1])
    return grid


def _along_own_axes(grid: Grid, fields: Mapping[str, str]) -> Grid:
    """A NRRD without space directions gives each axis a unit, and a spacing or two ends."""
    count = len(fields["sizes"].split())
    kinds = fields.get("kinds", "domain " * count).lower().split()
    spatial = [axis for axis, kind in enumerate(kinds) if kind in ("domain", "space", "time", "???", "none")]
    steps, lows, highs = (_numbers(fields.get(key, "nan " * count)) for key in ("spacings", "axismins", "axismaxs"))
    units = _quoted(fields.get("units", '"" ' * count))
    centrings = fields.get("centers", fields.get("centerings", "cell " * count)).lower().split()
    axes, origin = grid.axes.copy(), grid.origin.copy()
    for world, axis in enumerate(spatial[: grid.dimension]):
        unit, is_node = 1.0 if kinds[axis] == "time" else _millimetres(units[axis]), centrings[axis] == "node"
        between_ends = (highs[axis] - lows[axis]) / max(grid.shape[2 - world] - is_node, 1)
        step = next((float(each) for each in (steps[axis], between_ends) if np.isfinite(each) and each), 1.0)
        axes[:, 2 - world] = np.eye(3)[world] * step * unit
        if np.isfinite(lows[axis]):  # the edge of the first cell, or the first node
            origin[world] = (lows[axis] + (0 if is_node else step / 2)) * unit
    return replace(grid, axes=axes, origin=origin)


def _space(fields: Mapping[str, str]) -> str:
    return re.sub("[^a-z]", "", fields.get("space", "").lower())


def _quoted(text: str) -> list[str]:
    return text.split('"')[1::2]


def _numbers(text: str) -> list[float]:
    return [
        float(word) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word) else np.nan for word in text.split()
    ]


def _millimetres(unit: str) -> float:
    if _NO_LENGTH.fullmatch(unit.strip()):
        return 1.0
    if (length := millimetres_in(unit)) is None:
        raise UnusableImage(
            f"measures its voxels in {unit[:40]!r}, which is no known length. Put mm or um in its header."
        )
    return length
