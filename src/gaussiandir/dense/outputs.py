"""Writing the field and the warped image tile by tile, and measuring them on the way."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.job import Job
from gaussiandir.cluster.pyramid import fill_levels
from gaussiandir.dense.guard import GatedField
from gaussiandir.dense.inputs import Range
from gaussiandir.dense.prealign import Levels, Prealignment
from gaussiandir.geometry.blocks import BlockVolume, Box, box_between, boxes, ends, grid_of, grown, within
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.jacobian import jacobian_determinants
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.ome_zarr_writer import CHUNK, create_multiscale, scratch_volume
from gaussiandir.io.result_members import FIELD, LARGE_WARPED
from gaussiandir.progress import Progress
from gaussiandir.results.intensity import scores, tally
from gaussiandir.results.label_maps import holds_labels
from gaussiandir.results.large.transform import BlockTransform, warp_box

_STAGES = "before", "prealigned", "after"
_MOST_SCORED_VOXELS = 20_000_000


def _write_nodes(field: GatedField, target: BlockVolume, item: tuple[Box, np.ndarray]) -> None:
    nodes, gates = item
    target.write(nodes, field.transform(nodes, gates).displacements(grid_of(nodes, target.grid)).array)


def _lowest_in(volume: BlockVolume, box: Box) -> float:
    values = volume.read(box).array
    return float(values.min(where=np.isfinite(values), initial=np.inf) if values.dtype.kind == "f" else values.min())


@dataclass(frozen=True)
class _Warping:
    fixed: BlockVolume
    moving: BlockVolume
    limits: tuple[Range, Range]
    fill: float
    prealignment: Prealignment
    fixed_to_moving: BlockTransform
    warped: BlockVolume
    step: int  # between the voxels that are scored
    labels: bool

    def __call__(self, box: Box) -> dict[str, Any]:
        fixed = self.fixed.read(box)
        final = self.fixed_to_moving.around(grid_of(grown(box, self.step, self.fixed.grid.shape), self.fixed.grid))
        warped = warp_box(self.moving, fixed.grid, final, labels=self.labels, fill=self.fill)
        self.warped.write(box, warped)
        some = np.s_[:: self.step, :: self.step, :: self.step]
        scored = Volume(fixed.array[some], fixed.grid.lattice((0, 0, 0), self.step, fixed.array[some].shape))
        earlier = Transform.linear(np.eye(4), fixed.grid), self.prealignment.transform()
        images = [*(warp_box(self.moving, scored.grid, each, fill=self.fill) for each in earlier), warped[some]]
        measured = {
            stage: tally(scored.array, image, *self.limits) for stage, image in zip(_STAGES, images, strict=True)
        }
        all_scored = self.fixed.grid.lattice((0, 0, 0), self.step, -(-np.array(self.fixed.grid.shape) // self.step))
        own = box_between(*(-(-end // self.step) for end in ends(box)))
        outer = grown(own, 1, all_scored.shape)
        ratios = jacobian_determinants(final, grid_of(outer, all_scored)).array[within(own, outer)]
        return measured | {
            "jacobian": [float(ratios.min()), float(ratios.max()), int(np.sum(~(ratios > 0))), ratios.size]
        }


@dataclass(frozen=True)
class Outputs:
    """The field's and the warped image's levels in `folder`, and the report's entries that were measured on them."""

    folder: Path
    affine: np.ndarray
    field: list[BlockVolume]
    warped: list[BlockVolume]
    measured: dict[str, Any]
    labels: bool


def written_outputs(
    job: Job, field: GatedField, gates: np.ndarray, fixed: Levels, moving: Levels, every_level: bool, progress: Progress
) -> Outputs:
    name = f"output-{'pyramids' if every_level else 'arrays'}"
    folder, grid, start = job.folder / name, fixed.volumes[0].grid, field.prealignment

    def created(member: str, grid: Grid, dtype: np.dtype, vectors: bool) -> list[BlockVolume]:
        if every_level:
            return create_multiscale(folder / member, grid, dtype, vectors=vectors)
        return [scratch_volume(folder / member, grid, dtype, vectors=vectors)]

    vectors = created(FIELD, field.nodes, np.dtype(np.float32), True)
    items = [(nodes, gates[field.corners_of(nodes)].copy()) for nodes in boxes(field.nodes.shape, CHUNK)]
    job.run(f"{name}-field", partial(_write_nodes, field, vectors[0]), items, progress.part(0, 0.25))
    warped = created(LARGE_WARPED, grid, moving.volumes[0].voxels.dtype, False)
    slabs = boxes(moving.volumes[0].grid.shape, (CHUNK, 4 * CHUNK, 4 * CHUNK))
    fill = min(job.run("lowest", partial(_lowest_in, moving.volumes[0]), slabs, progress.part(0.25, 0.3)))
    limits = fixed.limits, moving.limits
    transform, step = BlockTransform(start.affine, vectors[0]), 1 + (math.prod(grid.shape) > _MOST_SCORED_VOXELS)
    labels = holds_labels(moving.volumes[0])
    task = _Warping(fixed.volumes[0], moving.volumes[0], limits, fill, start, transform, warped[0], step, labels)
    tiles = job.run(f"{name}-warp", task, boxes(grid.shape, 2 * CHUNK), progress.part(0.3, 0.9))
    if every_level:
        fill_levels(job.run, f"{name}-field-level", vectors, progress.part(0.9, 0.95))
        fill_levels(job.run, f"{name}-warped-level", warped, progress.part(0.95, 1), labels=labels)
    least, most, folded, counts = zip(*(tile["jacobian"] for tile in tiles), strict=True)
    measured = {
        "intensity": {stage: scores(tile[stage] for tile in tiles) for stage in _STAGES},
        "jacobian": {"min": min(least), "max": max(most), "folded_percent": 100 * sum(folded) / sum(counts)},
    }
    return Outputs(folder, start.affine, vectors, warped, measured, labels)
