"""The thin parts of a structure that would fall between two of the other scan's slices, though joined to the rest."""

import numpy as np
from scipy import ndimage

from gaussiandir.io.radiotherapy.contour_stack import plane_frame, slice_step
from gaussiandir.io.radiotherapy.polygons import filled
from gaussiandir.io.radiotherapy.tracing import Tracer
from gaussiandir.workflows.radiotherapy.pair import Pair

# Tissue that is thicker than this many slices is cut by one, even if the motion squeezes it.
_THICK_SLICES = 1.5
# What lies within this many pixels of a contour on a slice beside it is only the bulge between two outlines.
_NEAR_PIXELS = 2


def keep_spurs(mask: np.ndarray, tracer: Tracer, planes: dict[int, list[np.ndarray]], pair: Pair, source: str) -> int:
    """Draw each on the nearer of the `planes`, and count them. `mask` is the structure on its own scan."""
    onto = tracer.grid
    landed = pair.carried(_thin_tissue(mask, tracer, pair, source), source)
    landed = onto.world_to_index(landed[np.isfinite(landed[:, 0])])
    if not (len(landed) and tracer.slices):
        return 0
    pixel = max(np.sort(pair.scans[source].grid.spacing)[1], *onto.spacing[1:])
    reach = np.ceil(_NEAR_PIXELS * pixel / onto.spacing[1:] - 0.01).astype(int)
    voxels = np.rint(landed - tracer.start).astype(int).clip(0, tracer.counts - 1)
    is_lost = np.ones(len(landed), bool)
    for index, plane in planes.items():
        if plane and (beside := np.abs(landed[:, 0] - index) < 1).any():
            is_lost[beside] &= ~_around(plane, tracer, reach)[tuple(voxels[beside, 1:].T)]
    lost, nearest, count = landed[is_lost], voxels[is_lost, 0] + tracer.start[0], 0
    for index in np.unique(nearest).tolist():
        planes[index] = tracer.widened(planes.get(index, []), lost[nearest == index], reach + 1)
    if len(lost):
        parts = np.zeros(tracer.counts, bool)
        parts[tuple(voxels[is_lost].T)] = True
        count = ndimage.label(ndimage.maximum_filter(parts, (2, *reach + 1)))[1]
    return count


def _thin_tissue(mask: np.ndarray, tracer: Tracer, pair: Pair, source: str) -> np.ndarray:
    """The centres of the voxels that have no thick run of the structure to either side, across the other's slices."""
    grid, onto = pair.scans[source].grid, tracer.grid
    if not (boxes := ndimage.find_objects(mask.view(np.uint8))):
        return np.empty((0, 3))
    own, corner = mask[boxes[0]], np.array([side.start for side in boxes[0]])
    middle = grid.index_to_world(corner + np.array(own.shape) / 2)
    ends = pair.continued(np.vstack([middle, middle + np.eye(3)]), source)
    rise = np.nan_to_num(ends[1:] - ends[0]) @ plane_frame(onto).axes[:, 0]
    across = np.linalg.solve(grid.axes, rise / max(rise @ rise, 0.01)) * slice_step(onto)
    thin, steps = np.ones(own.shape, bool), int(np.ceil(_THICK_SLICES * np.abs(across).max()))
    for side in (1, -1):
        run = own.copy()
        for share in np.linspace(0, side * _THICK_SLICES, min(steps, 16) + 1)[1:]:
            run &= _shifted(own, np.rint(share * across).astype(int))
        thin &= ~run
    return grid.index_to_world(np.argwhere(own & thin) + corner)


def _shifted(mask: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Each voxel takes the value that lies `offset` from it."""
    moved, offset = np.zeros_like(mask), offset.clip(np.negative(mask.shape), mask.shape)
    into, out_of = (
        tuple(map(slice, np.maximum(each, 0), mask.shape + np.minimum(each, 0))) for each in (-offset, offset)
    )
    moved[into] = mask[out_of]
    return moved


def _around(plane: list[np.ndarray], tracer: Tracer, reach: np.ndarray) -> np.ndarray:
    """The pixels of the tracer's box that are within reach of these polygons."""
    polygons, shape = [polygon - tracer.start[1:] for polygon in plane], tracer.counts[1:]
    drawn = filled(polygons, shape.tolist())
    drawn[tuple(np.rint(np.concatenate(polygons)).astype(int).clip(0, shape - 1).T)] = True  # Some miss every centre.
    return ndimage.maximum_filter(drawn, 2 * reach + 1)
