"""Aligning two small copies, with the Gaussian engine or its affine stage alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.dense.fields import at_rest, composed
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.gaussian import engine
from gaussiandir.gaussian.backends.choice import choose_backend
from gaussiandir.gaussian.preparation import Input, Prepared, prepare
from gaussiandir.geometry.blocks import BlockVolume, whole
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import unfolded
from gaussiandir.io.ome_zarr import scratch_volume
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings
from gaussiandir.workflows.dense.levels import Levels
from gaussiandir.workflows.large.job import Job

_MIN_JACOBIAN = 0.03


def _gaussian_settings(fixed: Grid, seed: int = 0) -> Settings:
    """Two animals differ in fine detail but nothing slides, so the field is fine and its penalty quadratic."""
    voxel = float(np.median(fixed.spacing))
    lengths = Settings(spacing=3.5 * voxel, window=6 * voxel, field_spacing=2 * voxel, resolution=voxel / 2)
    field = {"width": 0.5, "neighbours": 12, "smoothness": 0.06, "slip": 2, "min_jacobian": _MIN_JACOBIAN}
    rates = {"translation_rate": 0.04, "centre_rate": 0.02, "width_rate": 0.01}
    steps = {"steps": 400, "batch_size": 20_000, "density_interval": 0, "variance_floor": 0.2, "sharpen": 0}
    choices = {"subjects": "different", "similarity": "local-ncc", "region": "all", "sliding": "none"}
    plain = {"field_of_view": "whole", "shading": "keep", "fixed_modality": "other", "moving_modality": "other"}
    return lengths.updated(field | rates | steps | choices | plain | {"seed": seed, "device": "cpu"})


def as_compared(fixed: Volume, moving: Volume) -> Prepared:
    """The two copies as the Gaussian engine compares them."""
    return prepare(Input(fixed), Input(moving), replace(_gaussian_settings(fixed.grid), prealign="none"), Progress())


def prealigned(
    fixed: Volume, moving: Volume, settings: DenseSettings | TrainingSettings, progress: Progress | None = None
) -> Transform:
    progress = progress or Progress()
    if settings.prealign == "none":
        return Transform.linear(np.eye(4), fixed.grid)
    kind = "affine" if settings.prealign == "affine" else "deformable"
    gaussian = replace(_gaussian_settings(fixed.grid, settings.seed), transform=kind)
    with limited_threads(settings.threads):
        prepared = prepare(Input(fixed), Input(moving), gaussian, progress.part(0, 0.2))
        context = engine.Context(choose_backend(gaussian, lambda _: None), progress.part(0.2, 1))
        return engine.fit(prepared, context).fixed_to_moving


@dataclass(frozen=True)
class Prealignment:
    """A `Transform` that any process can read. Its nodes are among the network's, which can so repeat it exactly."""

    affine: np.ndarray
    field: BlockVolume

    def transform(self) -> Transform:
        return Transform(self.affine, self.field.read_extended(whole(self.field.grid.shape)))

    def after(self, residual: Volume) -> Transform:
        """The residual motion and then this one, on the residual's nodes."""
        return Transform(self.affine, composed(residual, self.transform().field))


def stored_prealignment(
    job: Job, fixed: Levels, moving: Levels, settings: DenseSettings, progress: Progress
) -> Prealignment:
    grid, small = fixed.volumes[0].grid, fixed.volumes[-1].grid
    step = 2 * np.rint(small.spacing / grid.spacing).astype(int)

    def stored(start: Sequence[int], shape: Sequence[int]) -> BlockVolume:
        path = job.folder / "prealignment"
        return scratch_volume(path, grid.lattice(start, step, shape), np.float32, vectors=True)

    def align() -> dict[str, Any]:
        found = prealigned(fixed.volumes[-1].read(), moving.volumes[-1].read(), settings, progress)
        nodes = grid.lattice((0, 0, 0), step, -(-np.array(grid.shape) // step) + 1)
        field = unfolded(composed(at_rest(nodes), found.field), _MIN_JACOBIAN)
        start = np.rint(grid.world_to_index(field.grid.origin)).astype(int).tolist()
        stored(start, field.grid.shape).write(whole(field.grid.shape), field.array)
        return {"affine": found.affine.tolist(), "start": start, "shape": field.grid.shape}

    record = job.once("prealignment", align)
    return Prealignment(np.array(record["affine"]), stored(record["start"], record["shape"]))
