"""The network's passes over the pyramid, tile by tile. They find the residual, which precedes the pre-alignment."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.dense.network.architectures import LONGEST_FLOW, Network, overlapping_flow, seamless_flow
from gaussiandir.dense.network.fields import at_rest, composed, node_grid, nodes_of
from gaussiandir.dense.network.model_file import read_model
from gaussiandir.dense.plan import TilePlan
from gaussiandir.dense.prealign import Levels, Prealignment
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.geometry.blocks import BlockVolume, Box, box_between, boxes, ends, grid_of, grown, within
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress
from gaussiandir.results.large.transform import warp_box
from gaussiandir.torch_device import chosen_device, explaining_gpu_memory


@lru_cache(1)
def _network(path: Path, device: str) -> Network:
    """Workers outlive a job, so a model's copy is named after its checksum."""
    return read_model(path)[0].for_inference().to(chosen_device(device))


@dataclass(frozen=True)
class _Pass:
    fixed: BlockVolume
    moving: BlockVolume
    prealignment: Prealignment
    earlier: BlockVolume | None
    residual: BlockVolume
    plan: TilePlan
    model: Path
    device: str

    def __call__(self, core: Box) -> None:
        outer = grown(core, self.plan.halo, self.fixed.grid.shape)
        start, stop = ends(nodes_of(outer))
        nodes = grid_of(box_between(start, stop + 1), self.residual.grid)
        earlier = self._earlier_around(nodes)
        pair = self._pair(outer, composed(at_rest(nodes), earlier))
        network, place = _network(self.model, self.device), within(core, outer)
        with explaining_gpu_memory("Use a smaller tile, or the cpu device."):
            patch = self.plan.patch
            flow = overlapping_flow(network, pair, place, patch) if patch else seamless_flow(network, pair, place)
        own = Volume(flow, grid_of(nodes_of(core), self.residual.grid))
        self.residual.write(nodes_of(core), composed(own, earlier).array)

    def _earlier_around(self, nodes: Grid) -> Volume:
        """The last pass's residual, as far around these nodes as the network can move them."""
        if self.earlier is None:
            return at_rest(nodes.lattice((0, 0, 0), 1, (1, 1, 1)))
        first, last = self.earlier.grid.world_to_index(nodes.index_to_world([(0, 0, 0), nodes.shape]))
        margin = LONGEST_FLOW / 2 + 1
        return self.earlier.read_extended(box_between(np.floor(first - margin), np.ceil(last + margin)))

    def _pair(self, box: Box, residual: Volume) -> np.ndarray:
        fixed = self.fixed.read(box)
        moving = warp_box(self.moving, fixed.grid, self.prealignment.after(residual), fill=np.nan)
        # Beyond the moving image there is no evidence. Its edge must not look like tissue's.
        np.copyto(moving, fixed.array, where=np.isnan(moving))
        return np.stack([fixed.array, moving])


def refined(
    job: ResumableJob,
    fixed: Levels,
    moving: Levels,
    prealignment: Prealignment,
    model: Path,
    plan: TilePlan,
    settings: DenseSettings,
    progress: Progress,
) -> tuple[BlockVolume, int]:
    """The residual on the finest nodes, and the number of passes. Only the default goes from coarse to fine."""
    levels = fixed.volumes[::-1] if settings.prealign == "gaussian" else fixed.volumes[:1]
    shares = np.cumsum([0, *(math.prod(level.grid.shape) for level in levels)]).tolist()
    residual = None
    for number, level in enumerate(levels):
        name, chunk = "-".join(map(str, ("residual", number, *plan.tile))), np.array(plan.tile) // 2
        task = _Pass(
            fixed.scaled(level),
            moving.scaled(moving.like(level.grid, prealignment.affine)),
            prealignment,
            residual,
            scratch_volume(job.folder / name, node_grid(level.grid), np.float32, vectors=True, chunk=chunk),
            plan,
            model,
            settings.device,
        )
        stage = f"Running the network, pass {number + 1} of {len(levels)}"
        part = progress.part(shares[number] / shares[-1], shares[number + 1] / shares[-1], stage)
        job.run(name, task, boxes(level.grid.shape, plan.tile), part)
        residual = task.residual
    assert residual
    return residual, len(levels)
