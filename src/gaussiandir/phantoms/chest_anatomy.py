"""The organs of the chest phantom, breathed out, and the two trees of vessels in its lungs."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import ndimage

SPINE_Y = 50.0
TUMOUR_CENTRE = (-72.0, SPINE_Y - 6, -18.0)
AIR, FAT, MUSCLE, BLOOD = -1000.0, -100.0, 45.0, 40.0
Point = tuple[float, float, float]
_CORNER, _FAR_CORNER = np.array([-128.0, -86.0, -122.0]), np.array([128.0, 86.0, 122.0])
_CANVAS_SPACING = 1.4
_TISSUE_ABOVE_AIR = 170.0
_MOTTLING, _MOTTLE_SPACING = 28.0, 4.2
_TWIG_RADIUS = 1.0


class Label(IntEnum):
    RIGHT_LUNG = 1
    LEFT_LUNG = 2
    TUMOUR = 3
    BONE = 4
    HEART = 5
    LIVER = 6


def ramp(value: np.ndarray, start: float, end: float) -> np.ndarray:
    """Rises smoothly from 0 at `start` to 1 at `end`, which may be the smaller."""
    share = np.clip((value - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)


def cage_scale(z: np.ndarray) -> np.ndarray:
    """The rib cage keeps one outline, and shrinks about the spine toward the neck."""
    return 1 - 0.5 * ramp(z, -50, 190)


def to_cage(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates (across, back) from the spine, in which the chest wall is the same at every height."""
    scale = cage_scale(z)
    return x / scale, (y - SPINE_Y) / scale


def cavity(across: np.ndarray, back: np.ndarray) -> np.ndarray:
    """The space that the ribs and the spine enclose, in cage coordinates."""
    return _intersect(_pleura(across, back), 25 - _length(across, np.minimum(back, 0)), 12)


def lungs(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    apex = 0.6 * (z - 116 + ((np.abs(x) - 44) ** 2 + 0.55 * (y - 24) ** 2) / 60)
    mediastinum = np.abs(x) - 6 - 15 * ramp(y, -70, -10)
    shape = _intersect(cavity(*to_cage(x, y, z)), apex, 14)
    shape = _intersect(shape, -np.minimum(mediastinum, np.minimum(_heart(x, y, z) - 4, _aorta(x, y, z) - 2)), 10)
    return _intersect(shape, -_abdomen(x, y, z), 4)


def paint_chest(
    points: np.ndarray, lung_interior: Callable[[np.ndarray], np.ndarray], edge_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Hounsfield units and labels at points shaped (3, n). Tissues mix over `edge_width` mm, as within a voxel."""
    x, y, z = points
    values, labels = np.full(x.shape, AIR, np.float32), np.zeros(x.shape, np.uint8)

    def paint(shape: np.ndarray, value: float | np.ndarray, label: int | np.ndarray = 0) -> None:
        values[:] += np.clip(0.5 - shape / edge_width, 0, 1) * (value - values)
        np.copyto(labels, label, casting="unsafe", where=shape < 0)

    across, back = to_cage(x, y, z)
    pleura, inside, abdomen = _pleura(across, back), cavity(across, back), _abdomen(x, y, z)
    skin = _skin(x, y, z)
    paint(skin, FAT)
    paint(skin + 9 + 3 * np.cos(x / 27) * np.cos(z / 45), MUSCLE)
    paint(np.maximum(np.abs(pleura - 22) - 1.5, skin + 5), FAT + 30)  # the plane between the wall's muscles
    paint(np.maximum(inside, z - 118), FAT + 20)
    paint(np.maximum(inside, np.abs(abdomen + 2) - 3), MUSCLE)  # the diaphragm
    below_diaphragm = np.maximum(inside + 1, abdomen + 3)
    paint(np.maximum(below_diaphragm, _ellipsoid(x, y, z, (-62, -4, -75), (92, 92, 78))), 65, Label.LIVER)
    paint(np.maximum(below_diaphragm, _ellipsoid(x, y, z, (84, 40, -100), (36, 38, 52))), 50)  # spleen
    paint(np.maximum(below_diaphragm, _ellipsoid(x, y, z, (58, -22, -100), (36, 36, 42))), 25)  # stomach
    paint(_ellipsoid(x, y, z, (58, -38, -88), (20, 12, 15)), AIR + 30)  # and its gas
    paint(np.maximum(_heart(x, y, z), np.maximum(inside, -abdomen)), BLOOD, Label.HEART)
    paint(np.maximum(_aorta(x, y, z), -_heart(x, y, z)), BLOOD + 5)
    lung, lung_values = lungs(x, y, z), np.zeros_like(values)
    near_lung = lung < edge_width / 2
    lung_values[near_lung] = lung_interior(points[:, near_lung])
    paint(lung, lung_values, np.where(x < 0, Label.RIGHT_LUNG.value, Label.LEFT_LUNG.value))
    airways = _airways(x, y, z)
    paint(airways - 2, MUSCLE - 20)
    paint(airways, AIR)
    lobes = 1.3 * np.sin(x / 3.1) * np.sin(y / 3.7) * np.cos(z / 3.4)
    paint(_ellipsoid(x, y, z, TUMOUR_CENTRE, (13, 12, 11)) + lobes, 35, Label.TUMOUR)
    bones = np.minimum(_spine(across, back, z), _ribs_and_sternum(across, back, z, pleura))
    paint(bones, 720, Label.BONE)
    paint(bones + 2.4, 240, Label.BONE)  # marrow
    return values, labels


def _skin(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    front = -108 + 44 * ramp(z, -10, 190)
    return _rounded_box(x, y - (108 + front) / 2, 152, (108 - front) / 2)


def _pleura(across: np.ndarray, back: np.ndarray) -> np.ndarray:
    return _rounded_box(across, back + SPINE_Y, 122, 80)


def _abdomen(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """What lies under the diaphragm's two domes, of which the right is the higher."""
    sag = (y + 14) ** 2 / 165
    right, left = -40 - (x + 52) ** 2 / 125 - sag, -54 - (x - 56) ** 2 / 125 - sag
    return 0.75 * (z - _intersect(right, left, 30))


def _heart(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    # The shears point its tip forward, down and to the left.
    return _ellipsoid(x + 0.3 * (z + 18), y + 0.25 * (x - 16), z, (16, -26, -18), (56, 43, 50))


def _aorta(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """An arch in an upright, slanted plane, with a leg into the heart and a leg down beside the spine."""
    along, aside = 0.45 * (x - 11) + 0.89 * (y + 2), 0.89 * (x - 11) - 0.45 * (y + 2)
    tube = _length(_length(along, np.maximum(z - 36, 0)) - 29, aside) - 12
    return np.maximum(tube, np.minimum(-along, -z))


def _airways(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    trachea = _length(x + 5, y - 10 - 0.05 * z, np.minimum(z - 42, 0)) - 8
    sideways = np.abs(x + 5)
    reach = np.clip(0.77 * sideways - 0.64 * (z - 42), 0, 48)
    bronchi = _length(sideways - 0.77 * reach, y - 12, z - 42 + 0.64 * reach) - 6.5 + reach / 16
    return np.minimum(trachea, bronchi)


def _spine(across: np.ndarray, back: np.ndarray, z: np.ndarray) -> np.ndarray:
    level = _from_nearest(z, 24)
    body = np.maximum(_length(across, back) - 17 - level / 6, level - 9.5)
    arch = np.maximum(np.abs(_length(across, back - 25) - 10.5) - 2.8, level - 7.5)
    transverse = _length(np.maximum(np.abs(np.abs(across) - 20) - 8, 0), back - 33, level) - 4
    spinous = _length(across, np.maximum(np.abs(back - 42) - 5, 0), 0.6 * _from_nearest(z + back - 35, 24)) - 3.5
    return np.minimum(np.minimum(body, arch), np.minimum(transverse, spinous))


def _ribs_and_sternum(across: np.ndarray, back: np.ndarray, z: np.ndarray, pleura: np.ndarray) -> np.ndarray:
    height_at_spine = z - 0.42 * (back - 33)  # ribs slope down toward the front
    ribs = _length(pleura - 9, 0.65 * _from_nearest(height_at_spine, 24)) - 4.2
    gap = 24 + 22 * ramp(back, -40, -80) + 0.5 * np.maximum(-40 - z, 0) * (back < -40)  # the spine, or cartilage
    ribs = np.maximum(np.maximum(ribs, gap - np.abs(across)), np.abs(height_at_spine + 12) - 156)
    sternum = _length(pleura - 10, np.maximum(np.abs(across) - 11, 0), np.maximum(np.abs(z - 25) - 70, 0)) - 5.5
    return np.minimum(ribs, np.maximum(sternum, back + 60))


def _ellipsoid(x: np.ndarray, y: np.ndarray, z: np.ndarray, centre: Point, radii: Point) -> np.ndarray:
    scaled = ((axis - middle) / radius for axis, middle, radius in zip((x, y, z), centre, radii, strict=True))
    return (_length(*scaled) - 1) * min(radii)


def _rounded_box(x: np.ndarray, y: np.ndarray, half_width: float, half_depth: float | np.ndarray) -> np.ndarray:
    """Between an ellipse and a rectangle, as the trunk's section is."""
    x_squared, y_squared = (x / half_width) ** 2, (y / half_depth) ** 2
    ellipse = x_squared + y_squared
    radius = np.sqrt(0.6 * ellipse + 0.4 * _length(x_squared, y_squared))
    return (radius - 1) * (half_depth + (half_width - half_depth) * x_squared / (ellipse + 0.02))


def _intersect(first: np.ndarray, second: np.ndarray, rounding: float) -> np.ndarray:
    """The larger of the two, with the corner between them rounded."""
    closeness = np.maximum(rounding - np.abs(first - second), 0)
    return np.maximum(first, second) + closeness * closeness / (4 * rounding)


def _from_nearest(value: np.ndarray, period: float) -> np.ndarray:
    return np.abs(value - period * np.rint(value / period))


def _length(*components: np.ndarray) -> np.ndarray:
    return np.sqrt(sum(component * component for component in components))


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
