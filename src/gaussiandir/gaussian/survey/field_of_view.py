"""Which voxels were measured, and are not the couch. The edge of the rest is not anatomy."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.gaussian.anatomy.lungs import PURE_AIR_HU, axial_axis
from gaussiandir.geometry.filters import blurred, labelled
from gaussiandir.geometry.grid import Grid, Volume

_VOXELS_ACROSS = 96
# Flatness is judged by comparing the outermost layer of tissue with one this many voxels deep.
_DEEP = 6
_TANGENTS = 48
# A cone beam makes its rim bright this far in.
_CONE_RIM_MM = 5.0
_MANY_VALUES = 50
_TRIES, _PLANE_POINTS = 48, 600
_TISSUE_ABOVE_HU = -500
# Shells and straps are thinner than this, and a body is not.
_THIN_MM = 5.0


@dataclass(frozen=True)
class Cut:
    """Indices i of the image with normal · i > limit lie beyond it."""

    normal: np.ndarray
    limit: float


def thinned(image: Volume) -> Volume:
    """Every few voxels, unblurred, so that constant regions stay exactly so."""
    steps = -(-np.array(image.grid.shape) // _VOXELS_ACROSS)
    array = np.ascontiguousarray(image.array[:: steps[0], :: steps[1], :: steps[2]], np.float32)
    return Volume(array, image.grid.lattice((0, 0, 0), steps, array.shape))


def blanks(values: np.ndarray) -> np.ndarray:
    """True for voxels with a value that fills several corners, and a solid share of the image."""
    corners, counts = np.unique(values[np.ix_(*([0, -1],) * 3)], return_counts=True)
    blank = np.zeros(values.shape, bool)
    for value in corners[counts > 1]:
        same = values == value
        blank |= same & (same.mean() > 0.005)
    return blank


def padding_below(values: np.ndarray) -> float | None:
    """The level under which values are padding, where a constant lies far below all that was measured."""
    lowest = float(np.nanmin(values))
    # Zero is the background of masks and stripped brains.
    if lowest >= 0 or np.count_nonzero(values == lowest) < 0.001 * values.size:
        return None
    rest = values[values > lowest]
    if not rest.size:
        return None
    some = rest[:: rest.size // 20_000 + 1]
    low, high = np.percentile(some, (2, 99))
    # In CT, -1000 is air, and fat and skin lie between it and water. An MR scan has its own dark background at zero.
    starts_at_zero = 0 <= some.min() < 0.01 * high and len(np.unique(some)) > _MANY_VALUES
    if -1100 < lowest < -950 and not starts_at_zero:
        return None
    return float(low - 0.15 * (low - lowest)) if low - lowest > 0.3 * (high - low) > 0 else None


def _flat_end(filled: np.ndarray, random: np.random.Generator) -> Cut | None:
    """A plane, perhaps tilted, at which the tissue stops along the first axis."""
    present = filled.any(axis=0)
    heights = len(filled) - 1 - filled[::-1].argmax(axis=0)
    ending = present & (heights < len(filled) - 1)
    if np.count_nonzero(ending) < max(0.15 * np.count_nonzero(present), 12):
        return None
    places = np.argwhere(present)
    places = places[:: len(places) // _PLANE_POINTS + 1]
    terms, tops, ends = np.column_stack([places, np.ones(len(places))]), heights[*places.T], ending[*places.T]
    if ends.sum() < 3:
        return None
    triples = random.choice(np.flatnonzero(ends), (_TRIES, 3))
    planes = (np.linalg.pinv(terms[triples]) @ tops[triples, None])[..., 0]
    near = (np.abs(planes @ terms.T - tops) < 0.8) & ends
    on_plane = near[near.sum(axis=1).argmax()]
    plane = np.linalg.lstsq(terms[on_plane], tops[on_plane], rcond=None)[0]
    depths = terms @ plane - tops
    count = np.count_nonzero((np.abs(depths) < 0.9) & ends)
    # Of a rounded surface within that depth, a third is in the outermost layer, and of a cylinder half.
    is_flat = count > 0.72 * np.count_nonzero((depths < _DEEP) & (ends | (depths < -0.9)))
    if not is_flat or count < 0.15 * len(tops) or np.count_nonzero(depths < -1.5) > 0.05 * count:
        return None
    return Cut(np.array([1, -plane[0], -plane[1]]), plane[2] - (0 if np.abs(depths[on_plane]).max() < 0.01 else 0.8))


def _planes(filled: np.ndarray) -> list[Cut]:
    cuts, random = [], np.random.default_rng(0)
    for axis in np.flatnonzero(np.array(filled.shape) > 2 * _DEEP):
        order = [axis, *np.delete(np.arange(3), axis)]
        for sign in (1, -1):
            if cut := _flat_end(filled.transpose(order)[::sign], random):
                normal = (cut.normal * [sign, 1, 1])[np.argsort(order)]
                cuts.append(Cut(normal, cut.limit - (filled.shape[axis] - 1) * (sign < 0)))
    return cuts


def _circle_through(points: np.ndarray, tolerance: float) -> tuple[np.ndarray, float, np.ndarray]:
    """The centre and radius of the circle that most points lie on, and which those are."""
    terms, squares = np.column_stack([2 * points, np.ones(len(points))]), np.square(points).sum(axis=1)

    def misses(circles: np.ndarray) -> np.ndarray:
        radii = np.sqrt(np.maximum(circles[:, 2:] + np.square(circles[:, :2]).sum(axis=1, keepdims=True), 0))
        return np.abs(np.linalg.norm(points - circles[:, None, :2], axis=-1) - radii)

    triples = np.random.default_rng(0).integers(len(points), size=(_TRIES, 3))
    near = misses((np.linalg.pinv(terms[triples]) @ squares[triples, None])[..., 0]) < tolerance
    best = near[near.sum(axis=1).argmax()]
    circle = np.linalg.lstsq(terms[best], squares[best], rcond=None)[0]
    return circle[:2], float(np.sqrt(max(circle[2] + circle[:2] @ circle[:2], 0))), misses(circle[None])[0] < tolerance


def _cuts_through(wall: np.ndarray) -> bool:
    """A cut meets one tissue after another, while a round phantom's skin is the same all over but for noise."""
    steps = np.abs(np.diff(wall))
    return bool(np.isfinite(steps).any() and np.ptp(np.nanquantile(wall, (0.25, 0.75))) > 2.2 * np.nanmedian(steps))


def _cylinder(thin: Volume, filled: np.ndarray, empty: np.ndarray, axis: int, is_ct: bool) -> list[Cut]:
    """Tangents of a cylinder along the axis. Seen along it, the tissue keeps its full depth up to a circle."""
    depth = filled.sum(axis=axis)
    if depth.max() < _DEEP or min(depth.shape) <= 3 * _DEEP:
        return []
    # A long cylinder may have been resampled, and so be slightly askew.
    solid = depth > max(1, 0.25 * depth.max() * (depth.max() > 4 * _DEEP))
    around = np.lib.stride_tricks.sliding_window_view
    is_edge = solid & ~around(np.pad(solid, 1, mode="edge"), (3, 3)).all(axis=(2, 3))
    outer, deep = (around(np.pad(depth, reach), (2 * reach + 1,) * 2)[is_edge].max(axis=(1, 2)) for reach in (0, 3))
    places = np.argwhere(is_edge)[(outer > 0.7 * deep) & (outer >= _DEEP)]
    if len(places) < 4 * _DEEP:
        return []
    voxel = np.delete(thin.grid.spacing, axis)
    # Round in millimetres, or an ellipse in the proportions of the image.
    scales = voxel / voxel.max(), min(depth.shape) / np.array(depth.shape)
    fits = [(scale, *_circle_through(places * scale, 0.9)) for scale in scales]
    scale, centre, radius, on_circle = max(fits, key=lambda fit: fit[3].sum())
    offsets = places[on_circle] * scale - centre
    if on_circle.mean() < 0.4 or radius < _DEEP:
        return []
    # A scanner's circle surrounds all the tissue, so it cannot be found on one side only.
    sectors = np.unique(np.floor(np.arctan2(*offsets.T) * (_TANGENTS / 2 / np.pi)))
    is_around = np.linalg.norm(offsets.mean(axis=0)) < 0.75 * radius and len(sectors) > 0.15 * _TANGENTS
    distances = np.linalg.norm(np.moveaxis(np.indices(depth.shape), 0, -1) * scale - centre, axis=-1)
    beyond = distances > radius + 2
    if not is_around or not beyond.any() or depth[beyond].sum() > 0.002 * depth.sum():
        return []
    if empty.mean(axis=axis)[beyond].mean() < 0.95:  # air that was measured is noisy
        return []
    outside, inside = (
        np.rint((centre + offsets * (1 + out / radius)) / scale).astype(int).clip(0, np.array(depth.shape) - 1).T
        for out in (1.5, -1)
    )
    if np.median(depth[*outside]) > 0.1 * np.median(depth[*inside]):  # a ball is round too, but thins out gradually
        return []
    if is_ct and not _cuts_through(np.moveaxis(np.where(filled, thin.array, np.nan), axis, -1)[*inside]):
        return []
    angles = np.arange(_TANGENTS) * (2 * np.pi / _TANGENTS)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    return [Cut(np.insert(normal * scale, axis, 0), normal @ centre + radius - 0.3) for normal in normals]


def _placed(cut: Cut, thin: Grid, image: Grid, margin: float = 0) -> Cut:
    normal = cut.normal * image.spacing / thin.spacing
    return Cut(normal, cut.limit - margin * float(np.linalg.norm(normal / image.spacing)))


def find_planes(filled: Volume, image: Grid) -> list[Cut]:
    """The planes at which the tissue in a thinned copy of the image ends."""
    return [_placed(cut, filled.grid, image) for cut in _planes(filled.array)]


def find_cylinder(thin: Volume, filled: np.ndarray, empty: np.ndarray, image: Grid, is_ct: bool) -> list[Cut]:
    """The same for a cylinder. `empty` marks padding and constant values."""
    tangents = next(filter(None, (_cylinder(thin, filled, empty, axis, is_ct) for axis in range(3))), [])
    return [_placed(cut, thin.grid, image, _CONE_RIM_MM * is_ct) for cut in tangents]


def within_cuts(cuts: list[Cut], image: Grid, onto: Grid) -> np.ndarray:
    """True for the voxels of a lattice of the image that lie within every cut."""
    start, steps = image.world_to_index(onto.origin), onto.spacing / image.spacing
    k, j, i = (start[axis] + steps[axis] * np.arange(onto.shape[axis]) for axis in range(3))
    # Each row is within them from one column to another.
    first, last = np.full(onto.shape[:2], -np.inf), np.full(onto.shape[:2], np.inf)
    for cut in cuts:
        room = cut.limit + 1e-6 - cut.normal[0] * k[:, None] - cut.normal[1] * j
        if cut.normal[2] < -1e-9:
            np.maximum(first, room / cut.normal[2], out=first)
        else:
            np.minimum(last, room / max(cut.normal[2], 1e-12), out=last)
    return (i >= first[..., None]) & (i <= last[..., None])


def _between(marked: np.ndarray, axis: int) -> np.ndarray:
    before, after = np.cumsum(marked, axis), np.flip(np.cumsum(np.flip(marked, axis), axis), axis)
    return (before > 0) & (after > 0)


def around_patient(ct: Volume, shown: np.ndarray) -> np.ndarray:
    """True within the patient's outline as seen from the feet, for a CT with voxels of a few millimetres.

    The outline is that of all slices together, so that a lung behind a thin chest wall is never taken for air.
    """
    grid, axial = ct.grid, axial_axis(ct.grid)
    solid = blurred(Volume(shown & (ct.array > _TISSUE_ABOVE_HU), grid), _THIN_MM).array > 0.65
    pieces, _ = labelled(solid.max(axis=axial, keepdims=True))
    sizes = np.bincount(pieces.ravel()) * (np.arange(pieces.max() + 1) > 0)
    outline = (sizes > 0.03 * sizes.max())[pieces]
    outline = np.logical_or.reduce([_between(outline, axis) for axis in range(3)])
    grown = blurred(Volume(outline, grid.lattice((0, 0, 0), 1, outline.shape)), _THIN_MM).array > 0.08
    inside = np.broadcast_to(grown, grid.shape)
    beyond = ct.array[shown & ~inside]
    # What lies around a crop of the chest is lung.
    is_air = np.count_nonzero(beyond < PURE_AIR_HU) > 0.35 * len(beyond)
    return inside if is_air and grown.any() else np.ones(grid.shape, bool)
