"""Aligning the small copies, for which the Gaussian engine finds the pose and tells the contrasts itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.dense.fields import at_rest, composed
from gaussiandir.dense.levels import Levels
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.gaussian import engine
from gaussiandir.gaussian.anatomy.parts import Anatomy
from gaussiandir.gaussian.backends.choice import choose_backend
from gaussiandir.gaussian.preparation import Input, Prepared, prepare
from gaussiandir.geometry.blocks import BlockVolume, whole
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import unfolded
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress
from gaussiandir.registration.assessment import assess
from gaussiandir.settings import Settings

_MIN_JACOBIAN = 0.03


class SmallPair:
    """Two small copies, surveyed and fitted when first needed, so that a resumed job need not fit them again."""

    def __init__(self, fixed: Volume, moving: Volume, settings: DenseSettings | TrainingSettings) -> None:
        self._images, self._kind = (Input(fixed), Input(moving)), settings.prealign
        # Clearing shrinks and swells tissue, so even two scans of one specimen differ as two subjects do.
        self._settings = Settings(subjects="different", min_jacobian=_MIN_JACOBIAN, seed=settings.seed, device="cpu")
        if self._kind == "affine":
            self._settings = replace(self._settings, transform="affine")
        elif self._kind == "none":
            self._settings = replace(self._settings, prealign="none", similarity="local-ncc", field_of_view="whole")
        self._progress = Progress()

    @cached_property
    def _prepared(self) -> Prepared:
        return prepare(*self._images, self._settings, self._progress)

    @property
    def is_across_contrasts(self) -> bool:
        return self._prepared.plan.measure.across_contrasts

    def aligned(self, progress: Progress) -> Transform:
        if self._kind == "none":
            return Transform.linear(np.eye(4), self._images[0].image.grid)
        self._progress = progress.part(0, 0.4)
        prepared, backend = self._prepared, choose_backend(self._settings)
        return engine.fit(prepared, engine.Context(backend, progress.part(0.4, 1))).fixed_to_moving

    def assessed(self, transform: Transform, jacobian: dict[str, float], cautions: list[str]) -> dict[str, Any]:
        """The report's entries on the whole registration, as far as the small copies and the search can judge it."""
        prepared, anatomy = self._prepared, Anatomy()
        plan = replace(prepared.plan, transform="deformable")
        fit = engine.Fit(transform, anatomy.parts(prepared.pair, plan), [], anatomy)
        return assess(replace(prepared, plan=plan), fit, transform, cautions, jacobian)


@dataclass(frozen=True)
class Prealignment:
    """A `Transform` that any process can read. Its nodes are among the result's, which can so repeat it exactly."""

    affine: np.ndarray
    field: BlockVolume
    is_across_contrasts: bool

    def transform(self) -> Transform:
        return Transform(self.affine, self.field.read_extended(whole(self.field.grid.shape)))

    def after(self, residual: Volume) -> Transform:
        """The residual motion and then this one, on the residual's nodes."""
        return Transform(self.affine, composed(residual, self.transform().field))


def stored_prealignment(job: ResumableJob, fixed: Levels, copies: SmallPair, progress: Progress) -> Prealignment:
    grid, small = fixed.volumes[0].grid, fixed.volumes[-1].grid
    step = 2 * np.rint(small.spacing / grid.spacing).astype(int)

    def stored(start: Sequence[int], shape: Sequence[int]) -> BlockVolume:
        path = job.folder / "prealignment"
        return scratch_volume(path, grid.lattice(start, step, shape), np.float32, vectors=True)

    def align() -> dict[str, Any]:
        found = copies.aligned(progress)
        nodes = grid.lattice((0, 0, 0), step, -(-np.array(grid.shape) // step) + 1)
        field = unfolded(composed(at_rest(nodes), found.field), _MIN_JACOBIAN)
        start = np.rint(grid.world_to_index(field.grid.origin)).astype(int).tolist()
        stored(start, field.grid.shape).write(whole(field.grid.shape), field.array)
        placed = {"affine": found.affine.tolist(), "start": start, "shape": field.grid.shape}
        return placed | {"across": copies.is_across_contrasts}

    record = job.once("prealignment", align)
    return Prealignment(np.array(record["affine"]), stored(record["start"], record["shape"]), record["across"])
