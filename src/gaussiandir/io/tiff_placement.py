"""The voxel size and the origin that a TIFF file states, in OME's terms, ImageJ's or its own."""

from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
import tifffile

from gaussiandir.io.voxel_size import millimetres_in


@dataclass(frozen=True, eq=False)
class Placement:
    """As in `Stack`."""

    spacing: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    direction: np.ndarray = field(default_factory=lambda: np.eye(3))
    start: np.ndarray = field(default_factory=lambda: np.zeros(3))
    states_origin: bool = False


def stated_placement(tiff: tifffile.TiffFile) -> Placement:
    page = tiff.pages.first
    if page.is_ome and (pixels := ElementTree.fromstring(page.description).find(".//{*}Pixels")) is not None:
        return _ome_placement(pixels)
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit", "cm" if page.resolutionunit == tifffile.RESUNIT.CENTIMETER else "")
    per_unit = [_ratio(page, f"{axis}Resolution") for axis in "XY"]
    sizes = [*(1 / count if count else np.nan for count in per_unit), imagej.get("spacing", np.nan)]
    # Dots per inch describe a print, not a specimen.
    units = [None if name == "inch" else name for name in (unit, imagej.get("yunit", unit), imagej.get("zunit", unit))]
    spacing = _usable(np.array(sizes, float) * np.array([millimetres_in(name) for name in units], float))
    start = -np.array([imagej.get(f"{axis}origin", 0) for axis in "xyz"], float)  # ImageJ names the voxel at zero.
    for axis in np.flatnonzero(np.isfinite(spacing[:2]) & (start[:2] == 0)):
        start[axis] = _ratio(page, f"{'XY'[axis]}Position") * per_unit[axis]
    return Placement(spacing, start=start, states_origin=bool(start.any()))


def _ratio(page: tifffile.TiffPage, tag: str) -> float:
    above, below = page.tags.valueof(tag, (0, 0))
    return above / below if below else 0


def _ome_placement(pixels: ElementTree.Element) -> Placement:
    """A position without a unit is in the microscope's own steps, which say nothing here."""
    spacing = _usable(_lengths(pixels, "PhysicalSize", "um"))
    places: dict[int, np.ndarray] = {}
    for plane in pixels.findall("{*}Plane"):
        places.setdefault(int(plane.get("TheZ", 0)), _lengths(plane, "Position", ""))
    first, last = (places.get(number, np.full(3, np.nan)) for number in (0, max(places, default=0)))
    direction = np.diag([1.0, 1, -1 if last[2] < first[2] else 1])
    return Placement(spacing, np.nan_to_num(first), direction, states_origin=bool(np.isfinite(first).any()))


def _lengths(element: ElementTree.Element, name: str, default_unit: str) -> np.ndarray:
    units = [millimetres_in(element.get(f"{name}{axis}Unit", default_unit)) for axis in "XYZ"]
    return np.array([float(element.get(f"{name}{axis}", "nan")) for axis in "XYZ"]) * np.array(units, float)


def _usable(spacing: np.ndarray) -> np.ndarray:
    spacing = np.abs(spacing)
    is_72_dpi = np.isclose(spacing, 25.4 / 72, rtol=1e-3)  # Converters pass the default on in other units.
    return np.where((spacing > 0) & ~is_72_dpi, spacing, np.nan)
