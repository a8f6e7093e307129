"""One structure, carried onto the other scan's slices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.radiotherapy.contour_stack import ContourStack
from gaussiandir.io.radiotherapy.masks import box_around, mask_of
from gaussiandir.io.radiotherapy.solid import Solid
from gaussiandir.io.radiotherapy.structures import Structure
from gaussiandir.io.radiotherapy.tracing import Tracer
from gaussiandir.progress import Progress
from gaussiandir.workflows.radiotherapy.pair import OTHER, Pair
from gaussiandir.workflows.radiotherapy.spurs import keep_spurs

_PROBES = 30_000
_NOTABLE_LOSS = 0.005


@dataclass(frozen=True, eq=False)
class Carried:
    """`stack` is None if no closed contour arrived. `share` is the part of its volume that could be carried."""

    structure: Structure
    stack: ContourStack | None
    share: float | None
    warnings: list[str]


def carried_structure(
    structure: Structure, stack: ContourStack | None, pair: Pair, source: str, progress: Progress
) -> Carried:
    points, notes = pair.carried(structure.points, source), []
    if (lost := np.isnan(points[:, 0])).any():
        notes.append(f"{structure.name} loses {lost.sum()} of its {len(lost)} points, where the motion is not known.")
    carried = replace(structure, outlines=[], points=points[~lost])
    if stack is None:
        return Carried(carried, None, None, notes)
    solid = Solid.of(stack)
    probes = np.concatenate([*solid.samples(solid.step_for(_PROBES))])
    probes = probes if len(probes) else np.concatenate(structure.outlines)
    share = float(np.isfinite(pair.carried(probes, source)[:, 0]).mean())
    if share < 1 - _NOTABLE_LOSS:
        notes.append(
            f"About {100 * (1 - share):.0f}% of {structure.name} is cut off: it lies or lands beyond a scan, "
            "or where the registration is undefined."
        )
    tracer, planes = _tracer(solid, pair, source), {}
    for done, index in enumerate(tracer.slices):
        planes[index] = tracer.polygons(index)
        progress.reach(done / len(tracer.slices))
    mask = mask_of(stack, pair.scans[source].grid)
    kept = sum(tracer.keep(planes, island) for island in _thin_parts(mask, pair, source))
    if kept := kept + keep_spurs(mask, tracer, planes, pair, source):
        notes.append(
            f"{structure.name} has {kept} part{'s' * (kept > 1)} that would fall between two slices. "
            "Each is drawn on the nearer one, which makes it thicker."
        )
    if (traced := tracer.stack(planes)) is None:
        return Carried(carried, None, 0.0, [*notes, f"Nothing of {structure.name} arrives, so it is left empty."])
    if cavities := list(_thin_parts(_holes(mask), pair, source)):
        mask = mask_of(traced, tracer.grid)
        if closed := sum(_is_buried(cavity, mask) for cavity in cavities):
            count = "1 cavity" if closed == 1 else f"{closed} cavities"
            notes.append(f"{structure.name} loses {count}, too thin for the {OTHER[source]} scan's voxels.")
    outlines = [outline for plane in traced.outlines() for outline in plane]
    return Carried(replace(carried, outlines=outlines), traced, share, notes)


def _tracer(solid: Solid, pair: Pair, source: str) -> Tracer:
    target, step = OTHER[source], solid.step_for(_PROBES)
    grid = pair.scans[target].grid

    def distances(plane: Grid) -> np.ndarray:
        return solid.distances(solid.frame.world_to_index(pair.carried_grid(plane, target)))

    reached = grid.world_to_index(pair.continued(solid.box(step).points().reshape(-1, 3), source))
    if not np.isfinite(reached).all():  # A fold has no inverse, so the structure might be anywhere.
        return Tracer(distances, grid, np.zeros(3, int), np.array(grid.shape))
    return Tracer(distances, grid, *box_around(reached, grid, 2 * step))


def _thin_parts(mask: np.ndarray, pair: Pair, source: str) -> Iterator[np.ndarray]:
    """For each separate part that is small enough to be missed, where its voxels land in the other scan's grid."""
    grid, onto = pair.scans[source].grid, pair.scans[OTHER[source]].grid
    for box in ndimage.find_objects(mask.view(np.uint8)):
        parts = ndimage.label(mask[box], np.ones((3, 3, 3)))[0]
        for number, inner in enumerate(ndimage.find_objects(parts), 1):
            corner = [outer.start + each.start for outer, each in zip(box, inner, strict=True)]
            if (np.array(parts[inner].shape) * grid.spacing).min() < 3 * onto.spacing.max():
                landed = pair.carried(grid.index_to_world(np.argwhere(parts[inner] == number) + corner), source)
                if len(landed := landed[np.isfinite(landed[:, 0])]):
                    yield onto.world_to_index(landed)


def _holes(mask: np.ndarray) -> np.ndarray:
    """What a structure encloses within each slice."""
    holes = np.zeros_like(mask)
    for box in ndimage.find_objects(mask.view(np.uint8)):
        for plane, found in zip(mask[box], holes[box], strict=True):
            around = ndimage.label(~np.pad(plane, 1))[0]
            found[:] = around[1:-1, 1:-1] > 1
    return holes


def _is_buried(indices: np.ndarray, mask: np.ndarray) -> bool:
    """Whether every voxel around these places is inside."""
    return bool(ndimage.map_coordinates(mask, indices.T, np.float32, order=1, mode="nearest").min() > 0.999)
