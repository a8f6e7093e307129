"""Carrying a structure set onto the other scan's slices, with the thin parts that would fall between them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.radiotherapy.ownership import drawn_on, owner, structures_claim
from gaussiandir.radiotherapy.pair import OTHER, Record, RegisteredPair, announced, open_pair
from gaussiandir.radiotherapy.structures.contour_stack import ContourStack, Structure, plane_frame, slice_step
from gaussiandir.radiotherapy.structures.masks import Labels, box_on_slices, mask_of, mask_on_slices
from gaussiandir.radiotherapy.structures.open_contours import carried_open_contours
from gaussiandir.radiotherapy.structures.polygons import filled
from gaussiandir.radiotherapy.structures.rtstruct import read_structure_set, write_structure_set
from gaussiandir.radiotherapy.structures.solid import Solid, Tracer
from gaussiandir.results.loading import ResultSource
from gaussiandir.results.result import Space, check_space

# Tissue that is thicker than this many slices is cut by one, even if the motion squeezes it.
_THICK_SLICES = 1.5
# What lies within this many pixels of a contour on a slice beside it is only the bulge between two outlines.
_NEAR_PIXELS = 2
_PROBES = 30_000
_NOTABLE_LOSS = 0.005
FILES = {"rtstruct": "structures.dcm", "segmentation": "structures.seg.nrrd", "labels": "labels.nrrd"}
SUMMARY = "contours.json"
_OWNED = (*FILES.values(), SUMMARY)


def _keep_spurs(
    mask: np.ndarray, tracer: Tracer, planes: dict[int, list[np.ndarray]], pair: RegisteredPair, source: str
) -> int:
    """Draw each on the nearer of the `planes`, and count them. `mask` is the structure on its own scan."""
    onto = tracer.grid
    landed = pair.carried(_thin_tissue(mask, tracer, pair, source), source)
    landed = tracer.slicing.world_to_index(landed[np.isfinite(landed[:, 0])])
    if not (len(landed) and tracer.slices):
        return 0
    pixel = max(np.sort(pair.scans[source].slicing.voxel_size)[1], *onto.spacing[1:])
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


def _thin_tissue(mask: np.ndarray, tracer: Tracer, pair: RegisteredPair, source: str) -> np.ndarray:
    """The centres of the voxels that have no thick run of the structure to either side, across the other's slices."""
    slicing, onto = pair.scans[source].slicing, tracer.grid
    if not (boxes := ndimage.find_objects(mask.view(np.uint8))):
        return np.empty((0, 3))
    own, corner = mask[boxes[0]], np.array([side.start for side in boxes[0]])
    middle = slicing.index_to_world(corner + np.array(own.shape) / 2)
    ends = pair.continued(np.vstack([middle, middle + np.eye(3)]), source)
    rise = np.nan_to_num(ends[1:] - ends[0]) @ plane_frame(onto).axes[:, 0]
    axes = slicing.grid.axes * (np.diff(slicing.faces)[boxes[0][0]].mean(), 1, 1)
    across = np.linalg.solve(axes, rise / max(rise @ rise, 0.01)) * slice_step(onto) * tracer.thickest
    thin, steps = np.ones(own.shape, bool), int(np.ceil(_THICK_SLICES * np.abs(across).max()))
    for side in (1, -1):
        run = own.copy()
        for share in np.linspace(0, side * _THICK_SLICES, min(steps, 16) + 1)[1:]:
            run &= _shifted(own, np.rint(share * across).astype(int))
        thin &= ~run
    return slicing.index_to_world(np.argwhere(own & thin) + corner)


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


@dataclass(frozen=True, eq=False)
class Carried:
    """`stack` is None if no closed contour arrived. `share` is the part of its volume that could be carried."""

    structure: Structure
    stack: ContourStack | None
    share: float | None
    warnings: list[str]


def _carried_structure(
    structure: Structure, stack: ContourStack | None, pair: RegisteredPair, source: str, progress: Progress
) -> Carried:
    points, notes = pair.carried(structure.points, source), []
    if (lost := np.isnan(points[:, 0])).any():
        notes.append(f"{structure.name} loses {lost.sum()} of its {len(lost)} points, where the motion is not known.")
    lines, cut = carried_open_contours(structure.open_contours, lambda vertices: pair.carried(vertices, source))
    if cut:
        total = sum(len(each.vertices) for each in structure.open_contours)
        notes.append(
            f"{structure.name} loses {cut} of its open contours' {total} points, where the motion is not known."
        )
    carried = replace(structure, outlines=[], points=points[~lost], open_contours=lines)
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
    mask = mask_on_slices(stack, pair.scans[source].slicing)
    kept = sum(tracer.keep(planes, island) for island in _thin_parts(mask, pair, source))
    if kept := kept + _keep_spurs(mask, tracer, planes, pair, source):
        notes.append(
            f"{structure.name} has {kept} part{'s' * (kept > 1)} that would fall between two slices. "
            "Each is drawn on the nearer one, which makes it thicker."
        )
    if (traced := tracer.stack(planes)) is None:
        return Carried(carried, None, 0.0, [*notes, f"Nothing of {structure.name} arrives, so it is left empty."])
    if cavities := list(_thin_parts(_holes(mask), pair, source)):
        mask = mask_on_slices(traced, tracer.slicing)
        if closed := sum(_is_buried(cavity, mask) for cavity in cavities):
            count = "1 cavity" if closed == 1 else f"{closed} cavities"
            notes.append(f"{structure.name} loses {count}, too thin for the {OTHER[source]} scan's voxels.")
    outlines = [outline for plane in traced.outlines() for outline in plane]
    return Carried(replace(carried, outlines=outlines), traced, share, notes)


def _tracer(solid: Solid, pair: RegisteredPair, source: str) -> Tracer:
    target, step = OTHER[source], solid.step_for(_PROBES)
    slicing = pair.scans[target].slicing

    def distances(plane: Grid) -> np.ndarray:
        return solid.distances(solid.frame.world_to_index(pair.carried_grid(plane, target)))

    reached = pair.continued(solid.box(step).points().reshape(-1, 3), source)
    if not np.isfinite(reached).all():  # A fold has no inverse, so the structure might be anywhere.
        return Tracer(distances, slicing, np.zeros(3, int), np.array(slicing.shape))
    return Tracer(distances, slicing, *box_on_slices(reached, slicing, 2 * step))


def _thin_parts(mask: np.ndarray, pair: RegisteredPair, source: str) -> Iterator[np.ndarray]:
    """For each separate part that is small enough to be missed, where its voxels land in the other scan."""
    own, onto = pair.scans[source].slicing, pair.scans[OTHER[source]].slicing
    for box in ndimage.find_objects(mask.view(np.uint8)):
        parts = ndimage.label(mask[box], np.ones((3, 3, 3)))[0]
        for number, inner in enumerate(ndimage.find_objects(parts), 1):
            corner = [outer.start + each.start for outer, each in zip(box, inner, strict=True)]
            slices, rows, columns = parts[inner].shape
            size = own.grid.spacing * (own.faces[corner[0] + slices] - own.faces[corner[0]], rows, columns)
            if size.min() < 3 * onto.voxel_size.max():
                landed = pair.carried(own.index_to_world(np.argwhere(parts[inner] == number) + corner), source)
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


def carry_contours(
    result: ResultSource,
    structures: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    to: Space | None = None,
    only: Sequence[str] | None = None,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> dict[str, Any]:
    """Write an RTSTRUCT's structures, or `only` those named, on the other scan: as an RTSTRUCT and as labels.

    `result` is a Result, its folder or a DICOM REG file. `to` is needed where the headers leave the direction open.
    `fixed` and `moving` are the scans, for a REG file, or if they have moved or were registered as copies.
    Returns what `out`/contours.json holds, with whole paths under "files".
    """
    if to is not None:
        check_space(to)
    job = Progress(progress, cancel).part(0, 1, "Reading")
    found, pair = read_structure_set(structures), open_pair(result, fixed, moving)
    check_writable_folder(out, overwrite=overwrite, owned=_OWNED, inputs=[found.path, *pair.files])
    source, notes = owner(
        structures_claim(found),
        pair,
        to and OTHER[to],
        "Say where it goes, with `to='fixed'` or `to='moving'`",
        f"It cannot be carried to the {to} scan, so check `to`",
    )
    drawn, left_out = drawn_on(found, pair.scans[source], only, needs_all=True)
    record = Record([pair], OTHER[source], notes + left_out)
    record.inherit("The structure set", found.header)
    labels, carried, rows = Labels(record.target.grid, len(drawn)), [], []
    for index, (structure, stack) in enumerate(drawn):
        part = job.part(0.05 + 0.85 * index / len(drawn), 0.05 + 0.85 * (index + 1) / len(drawn), "Carrying")
        each = _carried_structure(structure, stack, pair, source, part)
        place = None
        if each.stack:
            place = labels.add(structure.name, structure.colour, mask_of(each.stack, record.target.grid))
        rows.append(_row(each, stack, place))
        carried.append(each.structure)
        record.notes.extend(each.warnings)
    if not any(each.shapes for each in carried):
        raise InputError(f"No structure lands within the {record.to} scan. Check the registration, and `to`.")
    job.part(0.9, 1, "Writing")
    with whole_folder(out, overwrite=overwrite, owned=_OWNED) as staging:
        if record.target.series and record.target.can_be_referred_to:
            front, name = record.caution([found.header]), found.header.get("StructureSetLabel") or "structures"
            texts = {"label": f"{front}DIR {name}", "description": f"{front}{record.done.capitalize()} {name}"}
            write_structure_set(carried, record.target.series, staging / FILES["rtstruct"], **texts)
        else:
            record.note_no_dicom("RTSTRUCT")
        if any(each.outlines for each in carried):
            labels.write_layers(staging / FILES["segmentation"])
            labels.write_flat(staging / FILES["labels"])
        summary = record.write(staging / SUMMARY, FILES, overlapping=labels.overlap, structures=rows)
        job.part(1, 1, "Writing")
    return announced(summary, Path(out))


def _row(carried: Carried, before: ContourStack | None, place: tuple[int, int] | None) -> dict[str, Any]:
    return {
        "name": carried.structure.name,
        "number": carried.structure.number,
        "label": place and place[0],
        "layer": place and place[1],
        "volume_before_cc": before and before.volume / 1000,
        "volume_after_cc": before and (carried.stack.volume / 1000 if carried.stack else 0.0),
        "carried_percent": None if carried.share is None else 100 * carried.share,
        "points": carried.structure.points.tolist(),
        "open_contours": [each.vertices.tolist() for each in carried.structure.open_contours],
    }
