"""Writing the field and the warped image tile by tile, and measuring them on the way."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.dense.intensities import Range
from gaussiandir.geometry.blocks import BlockVolume, Box, boxes, grid_of, grown, within
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.jacobian import jacobian_determinants
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.ome_zarr import CHUNK, create_multiscale, scratch_volume
from gaussiandir.io.result_members import FIELD, LARGE_WARPED
from gaussiandir.progress import Progress
from gaussiandir.quality.intensity import scores, tally
from gaussiandir.workflows.dense.guard import GatedField
from gaussiandir.workflows.dense.levels import Levels
from gaussiandir.workflows.dense.prealign import Prealignment
from gaussiandir.workflows.large.job import Job
from gaussiandir.workflows.large.pyramid import fill_levels
from gaussiandir.workflows.large.transform import BlockTransform
from gaussiandir.workflows.large.warp import warp_box

_STAGES = "before", "prealigned", "after"


def _write_nodes(field: GatedField, target: BlockVolume, item: tuple[Box, np.ndarray]) -> None:
    nodes, gates = item
    target.write(nodes, field.transform(nodes, gates).displacements(grid_of(nodes, target.grid)).array)


@dataclass(frozen=True)
class _Warping:
    fixed: BlockVolume
    moving: BlockVolume
    limits: tuple[Range, Range]
    fill: float
    prealignment: Prealignment
    fixed_to_moving: BlockTransform
    warped: BlockVolume

    def __call__(self, box: Box) -> dict[str, Any]:
        fixed, outer = self.fixed.read(box), grown(box, 1, self.fixed.grid.shape)
        around = grid_of(outer, self.fixed.grid)
        final = self.fixed_to_moving.around(around)
        measured: dict[str, Any] = {}
        transforms = Transform.linear(np.eye(4), fixed.grid), self.prealignment.transform(), final
        for stage, transform in zip(_STAGES, transforms, strict=True):
            warped = warp_box(self.moving, fixed.grid, transform, fill=self.fill)
            measured[stage] = tally(fixed.array, warped, *self.limits)
        self.warped.write(box, warped)
        ratios = jacobian_determinants(final, around).array[within(box, outer)]
        return measured | {"jacobian": [float(ratios.min()), float(ratios.max()), int(np.sum(~(ratios > 0)))]}


@dataclass(frozen=True)
class Outputs:
    """The field's and the warped image's levels in `folder`, and the report's entries that were measured on them."""

    folder: Path
    affine: np.ndarray
    field: list[BlockVolume]
    warped: list[BlockVolume]
    measured: dict[str, Any]


def written_outputs(
    job: Job, field: GatedField, gates: np.ndarray, fixed: Levels, moving: Levels, every_level: bool, progress: Progress
) -> Outputs:
    folder, grid, start = job.folder / "result", fixed.volumes[0].grid, field.prealignment

    def created(name: str, grid: Grid, dtype: np.dtype, vectors: bool) -> list[BlockVolume]:
        if every_level:
            return create_multiscale(folder / name, grid, dtype, vectors=vectors)
        return [scratch_volume(folder / name, grid, dtype, vectors=vectors)]

    vectors = created(FIELD, field.nodes, np.dtype(np.float32), True)
    items = [(nodes, gates[field.corners_of(nodes)].copy()) for nodes in boxes(field.nodes.shape, CHUNK)]
    job.run("field", partial(_write_nodes, field, vectors[0]), items, progress.part(0, 0.25))
    warped = created(LARGE_WARPED, grid, moving.volumes[0].voxels.dtype, False)
    limits, fill = (fixed.limits, moving.limits), float(np.nanmin(moving.volumes[-1].read().array))
    transform = BlockTransform(start.affine, vectors[0])
    task = _Warping(fixed.volumes[0], moving.volumes[0], limits, fill, start, transform, warped[0])
    tiles = job.run("warp", task, boxes(grid.shape, 2 * CHUNK), progress.part(0.25, 0.9))
    if every_level:
        fill_levels(job.run, "field-level", vectors, progress.part(0.9, 0.95))
        fill_levels(job.run, "warped-level", warped, progress.part(0.95, 1))
    least, most, folded = zip(*(tile["jacobian"] for tile in tiles), strict=True)
    measured = {
        "intensity": {stage: scores(tile[stage] for tile in tiles) for stage in _STAGES},
        "jacobian": {"min": min(least), "max": max(most), "folded_percent": 100 * sum(folded) / math.prod(grid.shape)},
    }
    return Outputs(folder, start.affine, vectors, warped, measured)
