"""What fills the chest phantom's lungs: two trees of vessels in faintly mottled tissue."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gaussiandir.quality.phantom_anatomy import BLOOD, SPINE_Y, lungs

_CORNER, _FAR_CORNER = np.array([-128.0, -86.0, -122.0]), np.array([128.0, 86.0, 122.0])
_CANVAS_SPACING = 1.4
_TISSUE_ABOVE_AIR = 170.0
_MOTTLING, _MOTTLE_SPACING = 28.0, 4.2
_TWIG_RADIUS = 1.0


@dataclass(frozen=True, eq=False)
class Vessel:
    start: np.ndarray
    end: np.ndarray
    radius: float
    forks: bool


def grow_vessels(random: np.random.Generator, *, coronal: bool = False) -> list[Vessel]:
    """A tree for each lung; with `coronal`, flat ones in the coronal plane through the spine."""
    sites = random.uniform(_CORNER, _FAR_CORNER, (1000 if coronal else 24000, 3))
    if coronal:
        sites[:, 1] = SPINE_Y
    sites = sites[lungs(*sites.T) < -1]
    vessels: list[Vessel] = []
    for side in (-1, 1):
        hilum = np.array([20.0 * side, SPINE_Y if coronal else 2.0, 18.0])
        _grow(vessels, hilum, sites[sites[:, 0] * side > 0], random)
    return vessels


def _grow(vessels: list[Vessel], start: np.ndarray, sites: np.ndarray, random: np.random.Generator) -> None:
    """Head for the middle of the sites to be supplied, then share them between two branches."""
    middle, forks = sites.mean(axis=0), len(sites) > 4
    end = start + (middle - start) * (random.uniform(0.35, 0.55) if forks else 1.1)
    radius = _TWIG_RADIUS * max(len(sites) / 3, 1) ** 0.26  # flatter than Murray's cube law, so that twigs show
    vessels.append(Vessel(start, end, radius, forks))
    if forks:
        offsets = sites - middle
        longest_axis = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        longest_axis *= np.sign(longest_axis.sum())  # its sign is the linear algebra library's choice
        ordered = sites[np.argsort(offsets @ longest_axis)]
        for share in np.split(ordered, [round(len(sites) * random.uniform(0.35, 0.65))]):
            _grow(vessels, end, share, random)


class LungInterior:
    """The vessels and tissue drawn once on a fine lattice, to be read at any point."""

    def __init__(self, vessels: list[Vessel], random: np.random.Generator, voxel_size: float) -> None:
        size = _FAR_CORNER - _CORNER
        blood = np.zeros(np.ceil(size / _CANVAS_SPACING).astype(int), np.float32)
        for vessel in vessels:
            _draw(blood, vessel)
        self._blood = ndimage.gaussian_filter(blood, 0.33 * voxel_size / _CANVAS_SPACING)
        self._mottling = random.standard_normal(np.ceil(size / _MOTTLE_SPACING).astype(int), np.float32)

    def values(self, points: np.ndarray, inflation: float) -> np.ndarray:
        """Hounsfield units at points shaped (3, n), with the tissue thinned to `inflation` times its volume."""
        offsets = points - _CORNER[:, None]
        blood = ndimage.map_coordinates(self._blood, offsets / _CANVAS_SPACING, order=1)
        mottling = ndimage.map_coordinates(self._mottling, offsets / _MOTTLE_SPACING, order=1)
        tissue = -1000 + (_TISSUE_ABOVE_AIR + _MOTTLING * mottling + 0.3 * points[1]) / inflation  # denser at the back
        return tissue + blood * (BLOOD - tissue)


def _draw(canvas: np.ndarray, vessel: Vessel) -> None:
    start, end = (vessel.start - _CORNER) / _CANVAS_SPACING, (vessel.end - _CORNER) / _CANVAS_SPACING
    reach = vessel.radius / _CANVAS_SPACING + 0.5
    low = np.maximum(np.ceil(np.minimum(start, end) - reach), 0).astype(int)
    high = np.minimum(np.floor(np.maximum(start, end) + reach) + 1, canvas.shape).astype(int)
    patch = canvas[low[0] : high[0], low[1] : high[1], low[2] : high[2]]
    offsets, course = np.indices(patch.shape).reshape(3, -1).T + (low - start), end - start
    along = np.clip(offsets @ course / (course @ course), 0, 1)
    distance = np.linalg.norm(offsets - along[:, None] * course, axis=1)
    np.maximum(patch, np.minimum(reach - distance, 1).reshape(patch.shape), out=patch)
