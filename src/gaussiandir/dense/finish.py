"""From a job's outputs to a judged `Result`, in memory or as OME-Zarr."""

import math
import shutil
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.dense.outputs import Outputs
from gaussiandir.dense.prealign import Levels, as_compared
from gaussiandir.gaussian.anatomy.parts import Anatomy
from gaussiandir.gaussian.engine import Fit
from gaussiandir.geometry.grid import Content, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.atomic import move_result
from gaussiandir.io.images.image_files import write_image
from gaussiandir.io.images.ome_zarr_writer import finish_multiscale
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
from gaussiandir.registration.assessment import assess
from gaussiandir.results.large.transform import BlockTransform
from gaussiandir.results.medium import Writer
from gaussiandir.results.pictures.overlays import draw_difference, draw_overlay
from gaussiandir.results.report import Report, describe_scan, write_report
from gaussiandir.results.result import Result, saved_result
from gaussiandir.results.warp import upright, warped_content

_PREVIEW_VOXELS, _PREVIEW_NODES = 16_000_000, 2_500_000


@dataclass(frozen=True)
class Finished:
    fixed: Levels
    moving: Levels
    outputs: Outputs
    network: dict[str, Any]

    @cached_property
    def _transform(self) -> Transform:
        """The result; of a large one, a coarser level."""
        levels = self.outputs.field
        level = next((level for level in levels if math.prod(level.grid.shape) <= _PREVIEW_NODES), levels[-1])
        return BlockTransform(self.outputs.affine, level).whole()

    def assessed(self) -> dict[str, Any]:
        """The verdict comes from the small copies, and the scores from the finest level."""
        fixed, moving = self.fixed.volumes[-1].read(), self.moving.volumes[-1].read()
        prepared, anatomy = as_compared(fixed, moving), Anatomy()
        fit = Fit(self._transform, anatomy.parts(prepared.pair, prepared.plan), [], anatomy)
        judged = assess(prepared, fit, self._transform, [], self.outputs.measured["jacobian"])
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
