"""The union of an RTSTRUCT's structures over the phases, as an RTSTRUCT of the reference phase."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.dicom.derived import different_patients
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.radiotherapy.contour_stack import ContourStack
from gaussiandir.io.radiotherapy.masks import box_around
from gaussiandir.io.radiotherapy.solid import Solid
from gaussiandir.io.radiotherapy.structure_reader import read_structure_set
from gaussiandir.io.radiotherapy.structure_writer import write_structure_set
from gaussiandir.io.radiotherapy.tracing import Tracer
from gaussiandir.progress import Progress
from gaussiandir.workflows.dicom.series import TWO_PATIENTS
from gaussiandir.workflows.radiotherapy.drawn import drawn_on
from gaussiandir.workflows.radiotherapy.pair import Scan

_PROBES = 30_000
_LONGEST_NAME = 64 - len(" union")


def write_union_set(
    source: str | os.PathLike[str],
    reference: Series,
    reference_to_phases: Sequence[Transform],
    caution: str,
    path: Path,
    progress: Progress,
) -> None:
    """Nothing is written if the slices have no UIDs to refer to. `caution` is for whoever sees only this file."""
    scan = Scan(reference.grid, reference)
    if not scan.can_be_referred_to:
        return
    found = read_structure_set(source)
    if scan.header is not None and different_patients(found.header, scan.header) and TWO_PATIENTS not in caution:
        caution += TWO_PATIENTS
    drawn = [(structure, stack) for structure, stack in drawn_on(found, scan, None)[0] if stack]
    unions = []
    for done, (structure, stack) in enumerate(drawn):
        part = progress.part(done / len(drawn), (done + 1) / len(drawn))
        outlines = _outlines_of_union(stack, reference_to_phases, scan.grid, part)
        # Under its old name and type, an ITV would pass for the GTV.
        name = f"{structure.stored_name[:_LONGEST_NAME]} union"
        unions.append(
            replace(structure, stored_name=name, observation=None, outlines=outlines, points=np.empty((0, 3)))
        )
    description = f"{caution}Union of {len(reference_to_phases)} phases"
    write_structure_set(unions, reference, path, label=f"{caution}4D union", description=description)


def _outlines_of_union(
    stack: ContourStack, reference_to_phases: Sequence[Transform], grid: Grid, progress: Progress
) -> list[np.ndarray]:
    """From the contours themselves, as an outline of their voxels could cut half a voxel off them."""
    solid, phases_to_reference = Solid.of(stack), [each.inverse() for each in reference_to_phases]

    def distances(plane: Grid) -> np.ndarray:
        origins = (solid.frame.world_to_index(each.map_grid(plane)) for each in phases_to_reference)
        return np.max([solid.distances(indices) for indices in origins], axis=0)

    step = solid.step_for(_PROBES)
    probes = solid.box(step).points().reshape(-1, 3)
    reached = grid.world_to_index(np.concatenate([each.map_points(probes) for each in reference_to_phases]))
    tracer, planes = Tracer(distances, grid, *box_around(reached, grid, 2 * step)), {}
    for done, index in enumerate(tracer.slices):
        progress.reach(done / len(tracer.slices))
        planes[index] = tracer.polygons(index)
    traced = tracer.stack(planes)
    return [outline for plane in traced.outlines() for outline in plane] if traced else []
