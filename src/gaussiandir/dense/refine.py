"""A refiner's passes over the pyramid, tile by tile. They find the residual, which precedes the pre-alignment."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.dense.fields import LONGEST_FLOW, at_rest, composed, node_grid, nodes_of
from gaussiandir.dense.levels import Levels
from gaussiandir.dense.plan import TileNeeds, TilePlan
from gaussiandir.dense.prealign import Prealignment
from gaussiandir.geometry.blocks import BlockVolume, Box, box_between, boxes, ends, grid_of
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress
from gaussiandir.results.large.transform import warp_box


@dataclass(frozen=True)
class Pass:
    """One level's images in 0..1, the motion so far, and where the new residual goes."""

    name: str
    fixed: BlockVolume
    moving: BlockVolume
    prealignment: Prealignment
    earlier: BlockVolume | None
    residual: BlockVolume
    plan: TilePlan

    @property
    def cores(self) -> list[Box]:
        return boxes(self.fixed.grid.shape, self.plan.tile)

    def moved(self, box: Box) -> np.ndarray:
        """The moving image under the motion so far, on a box of fixed voxels. It is NaN beyond that image."""
        start, stop = ends(nodes_of(box))
        nodes = grid_of(box_between(start, stop + 1), self.residual.grid)
        transform = self.prealignment.after(composed(at_rest(nodes), self._earlier_around(nodes)))
        return warp_box(self.moving, grid_of(box, self.fixed.grid), transform, fill=np.nan)

    def add(self, core: Box, flow: np.ndarray | None = None) -> None:
        """Store a tile's further motion, given on its nodes and in their units, together with the earlier one."""
        nodes = grid_of(nodes_of(core), self.residual.grid)
        own = at_rest(nodes) if flow is None else Volume(flow, nodes)
        self.residual.write(nodes_of(core), composed(own, self._earlier_around(nodes)).array)

    def _earlier_around(self, nodes: Grid) -> Volume:
        """The last pass's residual, as far around these nodes as this pass can move them."""
        if self.earlier is None:
            return at_rest(nodes.lattice((0, 0, 0), 1, (1, 1, 1)))
        first, last = self.earlier.grid.world_to_index(nodes.index_to_world([(0, 0, 0), nodes.shape]))
        margin = LONGEST_FLOW / 2 + 1
        return self.earlier.read_extended(box_between(np.floor(first - margin), np.ceil(last + margin)))


class Refiner(ABC):
    """What finds the motion that is left on each level."""

    needs: TileNeeds
    stage: str
    model: dict[str, Any]  # as the report names it
    backend: str
    device: str
    libraries: tuple[str, ...]
    file: Path | None = None
    may_worsen: bool  # True of one that predicts the motion, and does not descend on the images' mismatch

    @abstractmethod
    def schedule(self, levels: list[BlockVolume], is_across_contrasts: bool) -> list[BlockVolume]:
        """The level of each pass, out of those that both images resolve, which come from coarse to fine."""

    @abstractmethod
    def run(self, job: ResumableJob, own: Pass, progress: Progress) -> None:
        """Have `own.add` called for each of its cores."""


@dataclass(frozen=True)
class Refinement:
    """`residual` is on the finest nodes, and holds nothing if there were no `passes`."""

    residual: BlockVolume
    passes: int
    levels: int  # from that of the first pass to the finest


def refined(
    job: ResumableJob,
    fixed: Levels,
    moving: Levels,
    prealignment: Prealignment,
    refiner: Refiner,
    plan: TilePlan,
    progress: Progress,
) -> Refinement:
    finest = fixed.volumes[0]
    levels = refiner.schedule(fixed.resolved_by(moving, prealignment.affine)[::-1], prealignment.is_across_contrasts)

    def pass_over(level: BlockVolume, number: int, earlier: BlockVolume | None) -> Pass:
        name, chunk = "-".join(map(str, ("residual", number, *plan.tile))), np.array(plan.tile) // 2
        images = fixed.scaled(level), moving.scaled(moving.like(level.grid, prealignment.affine))
        residual = scratch_volume(job.folder / name, node_grid(level.grid), np.float32, vectors=True, chunk=chunk)
        return Pass(name, *images, prealignment, earlier, residual, plan)

    shares = np.cumsum([0, *(math.prod(level.grid.shape) for level in levels)]).tolist()
    residual = None
    for number, level in enumerate(levels):
        stage = f"{refiner.stage}, pass {number + 1} of {len(levels)}"
        own = pass_over(level, number, residual)
        refiner.run(job, own, progress.part(shares[number] / shares[-1], shares[number + 1] / shares[-1], stage))
        residual = own.residual
    if residual is None:
        return Refinement(pass_over(finest, 0, None).residual, 0, 1)
    if levels[-1] is not finest:
        own = pass_over(finest, len(levels), residual)
        job.run(own.name, own.add, own.cores, progress.part(1, 1))
        residual = own.residual
    return Refinement(residual, len(levels), fixed.volumes.index(levels[0]) + 1)
