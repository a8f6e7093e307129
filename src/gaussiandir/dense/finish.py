"""From a job's outputs to a judged `Result`, in memory or as OME-Zarr."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from gaussiandir.dense.outputs import Outputs
from gaussiandir.dense.prealign import Levels, as_compared
from gaussiandir.gaussian.anatomy.parts import Anatomy
from gaussiandir.gaussian.engine import Fit
from gaussiandir.geometry.grid import Content, Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.result_members import DIFFERENCE, OVERLAY
from gaussiandir.registration.assessment import assess
from gaussiandir.registration.inputs import described_scan
from gaussiandir.results.large.result import publish, write_preview
from gaussiandir.results.large.transform import BlockTransform
from gaussiandir.results.pictures.overlays import draw_difference, draw_overlay
from gaussiandir.results.result import Result
from gaussiandir.results.warp import warped_content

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

    def in_memory(self, report: dict[str, Any]) -> Result:
        warped = replace(self.outputs.warped[0].read(), content=Content("labels" if self.outputs.labels else None))
        return Result(self._transform, report, None, lambda: warped, pictures=self._pictures(*self._previews()))

    def stored(self, report: dict[str, Any], folder: Path, *, overwrite: bool, identifiers: bool) -> Result:
        staging, (fixed, moving) = self.outputs.folder, self._previews()
        for name, draw in self._pictures(fixed, moving).items():
            draw(staging / name)
        reduced = {
            role: report[role] | described_scan(report[role]["path"], image)
            for role, image in (("fixed", fixed), ("moving", moving))
        }
        warped = partial(warped_content, moving, fixed.grid, self._transform, must_overlap=False)
        preview = Result(self._transform, report | reduced | {"preview": True}, None, warped)
        write_preview(staging, preview, fixed, moving, identifiers=identifiers)
        return publish(staging, folder, report, self.outputs.affine, overwrite=overwrite, identifiers=identifiers)

    def _previews(self) -> tuple[Volume, Volume]:
        return self.fixed.at_most(_PREVIEW_VOXELS), self.moving.at_most(_PREVIEW_VOXELS)

    def _pictures(self, fixed: Volume, moving: Volume) -> dict[str, Callable[[Path], object]]:
        transform, fill = self._transform, self.moving.limits[0]

        @cache
        def warped() -> list[Volume]:
            return [resampled(moving, fixed.grid, each, fill=fill) for each in (None, transform)]

        return {
            OVERLAY: lambda path: draw_overlay(fixed, warped()[0], warped()[1], path),
            DIFFERENCE: lambda path: draw_difference(fixed, warped()[0], warped()[1], path),
        }
