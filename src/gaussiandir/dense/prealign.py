"""The pyramid between each volume and a small copy, and aligning those copies with the Gaussian engine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.cluster.pyramid import block_means, chunked, fill_levels
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.dense.inputs import Range, checked_range, scaled
from gaussiandir.dense.network.fields import at_rest, composed
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.gaussian import engine
from gaussiandir.gaussian.backends.choice import choose_backend
from gaussiandir.gaussian.preparation import Input, Prepared, prepare
from gaussiandir.geometry.blocks import BlockVolume, Box, boxes, halved, whole
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import unfolded
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings

SMALL_VOXELS = 2_000_000
_SLAB_VOXELS = 1 << 25
_MIN_JACOBIAN = 0.03


def pyramid(grid: Grid, most_voxels: int) -> list[Grid]:
    """From the grid itself down to the first level that is small enough."""
    grids = [grid]
    while math.prod(grids[-1].shape) > most_voxels:
        grids.append(halved(grids[-1])[0])
    return grids


def small_copy(volume: Volume | BlockVolume, most_voxels: int = SMALL_VOXELS) -> Volume:
    """The last level of the pyramid, made one slab at a time."""
    source = BlockVolume.of(volume) if isinstance(volume, Volume) else volume
    grids = pyramid(source.grid, most_voxels)
    factors = [halved(grid)[1] for grid in grids[:-1]]
    slices, rows, columns = source.grid.shape
    merged = math.prod(int(factor[0]) for factor in factors)
    slabs = []
    for box in boxes(
        (slices, rows, columns), (merged * max(_SLAB_VOXELS // (merged * rows * columns), 1), rows, columns)
    ):
        slab = source.read(box).array
        for factor in factors:
            slab = block_means(slab, factor)
        slabs.append(slab)
    return Volume(np.concatenate(slabs), grids[-1])


@dataclass(frozen=True)
class _ScaledVoxels:
    stored: BlockVolume
    limits: Range
    dtype = np.dtype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        return scaled(self.stored.read(box).array, self.limits)


@dataclass(frozen=True)
class Levels:
    """One image's pyramid on disk, finest first, and its black and white."""

    volumes: list[BlockVolume]
    limits: Range

    def scaled(self, level: BlockVolume) -> BlockVolume:
        """One of the levels, read in 0..1."""
        return BlockVolume(_ScaledVoxels(level, self.limits), level.grid)

    def at_most(self, voxels: int) -> Volume:
        return self.volumes[len(pyramid(self.volumes[0].grid, voxels)) - 1].read()

    def like(self, grid: Grid, affine: np.ndarray) -> BlockVolume:
        """The coarsest level that is about as fine as a grid which `affine` lays over it."""
        size = abs(np.linalg.det(grid.moved(affine).axes))
        fine_enough = [level for level in self.volumes if abs(np.linalg.det(level.grid.axes)) <= 2 * size]
        return (fine_enough or self.volumes[:1])[-1]


def built_levels(job: ResumableJob, name: str, source: BlockVolume, progress: Progress) -> Levels:
    volumes = [chunked(job.run, f"{name}-copy", source, job.folder / f"{name}-0", progress.part(0, 0.6))]
    for number, grid in enumerate(pyramid(source.grid, SMALL_VOXELS)[1:], 1):
        volumes.append(scratch_volume(job.folder / f"{name}-{number}", grid, source.voxels.dtype))
    if len(volumes) > 1:
        fill_levels(job.run, f"{name}-level", volumes, progress.part(0.6, 1))
    return Levels(volumes, checked_range(volumes[-1].read(), f"{name} image"))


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
    job: ResumableJob, fixed: Levels, moving: Levels, settings: DenseSettings, progress: Progress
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
