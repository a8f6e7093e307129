"""Writing the field and the warped image tile by tile, and from those a judged `Result`, in memory or as OME-Zarr."""

import math
import shutil
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.cluster.pyramid import block_means, fill_levels
from gaussiandir.dense.detail import block_correlations, judged_detail
from gaussiandir.dense.guard import GatedField
from gaussiandir.dense.inputs import Range, scaled
from gaussiandir.dense.levels import Levels
from gaussiandir.dense.prealign import Prealignment, SmallPair
from gaussiandir.geometry.blocks import BlockVolume, Box, box_between, boxes, ends, grid_of, grown, halved, within
from gaussiandir.geometry.grid import Content, Grid, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform, jacobian_determinants
from gaussiandir.io.atomic import move_result
from gaussiandir.io.images.image_files import write_image
from gaussiandir.io.images.label_maps import holds_labels
from gaussiandir.io.images.ome_zarr import CHUNK, create_multiscale, finish_multiscale, scratch_volume
from gaussiandir.io.result_members import (
    DIFFERENCE,
    EXTRA_MEMBERS,
    FIELD,
    LARGE_STORAGE,
    LARGE_WARPED,
    MEMBERS_KEY,
    OVERLAY,
    PREVIEW,
    PREVIEW_IMAGES,
    REPORT,
    RESULT_FILES,
)
from gaussiandir.progress import Progress
from gaussiandir.results.intensity import scores, tally
from gaussiandir.results.large.transform import BlockTransform, lowest_in, warp_box
from gaussiandir.results.loading import saved_result
from gaussiandir.results.medium import Writer
from gaussiandir.results.pictures.overlays import draw_difference, draw_overlay
from gaussiandir.results.report import Report, describe_scan, write_report
from gaussiandir.results.result import Result
from gaussiandir.results.warp import upright, warped_content

_STAGES = "before", "prealigned", "after"
_MOST_SCORED_VOXELS = 20_000_000
_PREVIEW_VOXELS, _PREVIEW_NODES = 16_000_000, 2_500_000


def _write_nodes(field: GatedField, target: BlockVolume, item: tuple[Box, np.ndarray]) -> None:
    nodes, gates = item
    target.write(nodes, field.transform(nodes, gates).displacements(grid_of(nodes, target.grid)).array)


@dataclass(frozen=True)
class _WarpTile:
    fixed: BlockVolume
    moving: BlockVolume
    limits: tuple[Range, Range]
    fill: float
    prealignment: Prealignment
    fixed_to_moving: BlockTransform
    warped: BlockVolume
    step: int  # between the voxels that are scored
    labels: bool
    # How the voxels merge, level by level, into the finest that both images resolve. None if detail is not judged.
    halvings: list[np.ndarray] | None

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
        jacobian = [float(ratios.min()), float(ratios.max()), int(np.sum(~(ratios > 0))), ratios.size]
        return measured | {"jacobian": jacobian, "detail": self._detail(fixed, warped)}

    def _detail(self, fixed: Volume, warped: np.ndarray) -> dict[str, list[Any]] | None:
        if self.halvings is None:
            return None
        pair, grid = [fixed.array, warped], fixed.grid
        for factors in self.halvings:
            pair = [block_means(each, factors) for each in pair]
            grid = grid.lattice((factors - 1) / 2, factors, pair[0].shape)
        first, second = map(scaled, pair, self.limits)
        return block_correlations(Volume(first, grid), second, 1 if self.halvings else self.step)


@dataclass(frozen=True)
class Outputs:
    """The field's and the warped image's levels in `folder`, and the report's entries that were measured on them."""

    folder: Path
    affine: np.ndarray
    field: list[BlockVolume]
    warped: list[BlockVolume]
    measured: dict[str, Any]
    cautions: list[str]
    labels: bool


def written_outputs(
    job: ResumableJob,
    field: GatedField,
    gates: np.ndarray,
    fixed: Levels,
    moving: Levels,
    every_level: bool,
    progress: Progress,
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
    fill = min(job.run("lowest", partial(lowest_in, moving.volumes[0]), slabs, progress.part(0.25, 0.3)))
    limits = fixed.limits, moving.limits
    transform, step = BlockTransform(start.affine, vectors[0]), 1 + (math.prod(grid.shape) > _MOST_SCORED_VOXELS)
    labels = holds_labels(moving.volumes[0])
    too_fine = fixed.volumes[: -len(fixed.resolved_by(moving, start.affine))]
    # The small copies are judged as a whole, and two contrasts need not share their detail.
    has_detail = len(too_fine) + 1 < len(fixed.volumes) and not start.is_across_contrasts
    halvings = [halved(level.grid)[1] for level in too_fine] if has_detail else None
    images = fixed.volumes[0], moving.volumes[0]
    task = _WarpTile(*images, limits, fill, start, transform, warped[0], step, labels, halvings)
    tiles = job.run(f"{name}-warp", task, boxes(grid.shape, 2 * CHUNK), progress.part(0.3, 0.9))
    if every_level:
        fill_levels(job.run, f"{name}-field-level", vectors, progress.part(0.9, 0.95))
        fill_levels(job.run, f"{name}-warped-level", warped, progress.part(0.95, 1), labels=labels)
    least, most, folded, counts = zip(*(tile["jacobian"] for tile in tiles), strict=True)
    detail, cautions = judged_detail([tile["detail"] for tile in tiles if has_detail])
    measured = {
        "detail": detail,
        "intensity": {stage: scores(tile[stage] for tile in tiles) for stage in _STAGES},
        "jacobian": {"min": min(least), "max": max(most), "folded_percent": 100 * sum(folded) / sum(counts)},
    }
    return Outputs(folder, start.affine, vectors, warped, measured, cautions, labels)


@dataclass(frozen=True)
class FinishedJob:
    fixed: Levels
    moving: Levels
    copies: SmallPair
    outputs: Outputs
    network: dict[str, Any]

    @cached_property
    def _transform(self) -> Transform:
        """The result; of a large one, a coarser level."""
        levels = self.outputs.field
        level = next((level for level in levels if math.prod(level.grid.shape) <= _PREVIEW_NODES), levels[-1])
        return BlockTransform(self.outputs.affine, level).whole()

    def assessed(self) -> dict[str, Any]:
        """The verdict comes from the small copies, and from the folds and the detail of the finest level."""
        judged = self.copies.assessed(self._transform, self.outputs.measured["jacobian"], self.outputs.cautions)
        return judged | self.outputs.measured | {"network": self.network}

    def in_memory(self, report: Report) -> Result:
        warped = replace(self.outputs.warped[0].read(), content=Content("labels" if self.outputs.labels else None))
        return Result(self._transform, report.entries, None, lambda: warped, pictures=self._pictures(*self._previews()))

    def stored(self, report: Report, folder: Path, *, overwrite: bool, identifiers: bool) -> Result:
        staging, (fixed, moving) = self.outputs.folder, self._previews()
        for name, draw in self._pictures(fixed, moving).items():
            draw(staging / name)
        reduced = {
            scan.role: scan.entries | describe_scan(scan.path, image.grid, image)
            for scan, image in zip(report.scans, (fixed, moving), strict=True)
        }
        warped = partial(warped_content, moving, fixed.grid, self._transform, must_overlap=False)
        preview = Result(self._transform, report.entries | reduced | {"preview": True}, None, warped)
        write_preview(staging, preview, fixed, moving, identifiers=identifiers)
        return publish(
            staging, folder, report.entries, self.outputs.affine, overwrite=overwrite, identifiers=identifiers
        )

    def _previews(self) -> tuple[Volume, Volume]:
        return self.fixed.at_most(_PREVIEW_VOXELS), self.moving.at_most(_PREVIEW_VOXELS)

    def _pictures(self, fixed: Volume, moving: Volume) -> dict[str, Writer]:
        transform, fill = self._transform, self.moving.limits[0]

        @cache
        def warped() -> list[Volume]:
            return [resampled(moving, fixed.grid, each, fill=fill) for each in (None, transform)]

        return {
            OVERLAY: lambda path: draw_overlay(fixed, warped()[0], warped()[1], path),
            DIFFERENCE: lambda path: draw_difference(fixed, warped()[0], warped()[1], path),
        }


def write_preview(staging: Path, result: Result, fixed: Volume, moving: Volume, *, identifiers: bool = False) -> None:
    """An ordinary result on a reduced level, with that level of both images."""
    shutil.rmtree(staging / PREVIEW, ignore_errors=True)  # A killed job may have begun it.
    result.save(staging / PREVIEW, identifiers=identifiers)
    for role, volume in (("fixed", fixed), ("moving", moving)):
        write_image(upright(volume), staging / PREVIEW / PREVIEW_IMAGES[role])


def publish(
    staging: Path,
    folder: Path,
    entries: dict[str, Any],
    affine: np.ndarray,
    *,
    overwrite: bool,
    identifiers: bool = False,
) -> Result:
    """Finish the two multiscale images in `staging`, and move them, the pictures and the preview into `folder`."""
    report = Report(entries | {"storage": LARGE_STORAGE})
    finish_multiscale(staging / FIELD, {"affine": np.asarray(affine, float).tolist()})
    finish_multiscale(staging / LARGE_WARPED, labels=bool(report.scan("moving").content))
    members = [name for name in EXTRA_MEMBERS if (staging / name).exists()]
    write_report(report.entries | {MEMBERS_KEY: members}, staging / REPORT, identifiers=identifiers)
    move_result(staging, folder, overwrite=overwrite, owned=(*RESULT_FILES, *members), inputs=report.files)
    return saved_result(folder.absolute(), report)
