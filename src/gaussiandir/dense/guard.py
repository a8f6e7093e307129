"""Keeping a refiner's motion only where it helps: no region may end worse than its pre-alignment, or folded."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gaussiandir.cluster.job import ResumableJob
from gaussiandir.compiled.kernels import kernel, prange
from gaussiandir.compiled.vectors import apply_matrix
from gaussiandir.dense.fields import at_rest
from gaussiandir.dense.prealign import Prealignment
from gaussiandir.geometry.blocks import BlockVolume, Box, box_around, box_between, boxes, ends, grid_of
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import value_at
from gaussiandir.geometry.transform import Transform, displaced
from gaussiandir.geometry.unfold import folded_cells
from gaussiandir.progress import Progress

# Of intensities in 0..1. Where both images are flatter than this, there is nothing to judge by.
_FLAT_VARIANCE = 0.005**2
TOLERANCE = 1e-4
_OPEN = 3
_LEAST_JACOBIAN = 0.01
_LEAST_SIDE, _TASK_NODES = 8, 64


@kernel
def _add_up(
    fixed: np.ndarray,
    moving: np.ndarray,
    field: np.ndarray,
    matrices: np.ndarray,
    boxes: np.ndarray,
    step: int,
    means: np.ndarray,
) -> None:
    to_nodes, to_moving = matrices[0], matrices[1]
    for n in prange(len(boxes)):
        count = x = y = xx = yy = xy = 0.0
        for k in range(boxes[n, 0, 0], boxes[n, 1, 0], step):
            for j in range(boxes[n, 0, 1], boxes[n, 1, 1], step):
                for i in range(boxes[n, 0, 2], boxes[n, 1, 2], step):
                    node = apply_matrix(to_nodes, (float(k), float(j), float(i)))
                    place = apply_matrix(to_moving, displaced(field, node))
                    a, b = float(fixed[k, j, i]), value_at(moving, place[0], place[1], place[2], -1.0)
                    if b >= 0:
                        count, x, y, xx, yy, xy = count + 1, x + a, y + b, xx + a * a, yy + b * b, xy + a * b
        count = max(count, 1)
        means[n, 0], means[n, 1], means[n, 2] = x / count, y / count, xx / count
        means[n, 3], means[n, 4] = yy / count, xy / count


def region_correlations(
    fixed: Volume, moving: Volume, transform: Transform, boxes: np.ndarray, step: int = 1
) -> np.ndarray:
    """Over every `step`th voxel of boxes shaped (n, start and stop, 3). It is 0 where both images are flat.

    Voxels that land beyond the moving image are left out.
    """
    nodes, means = transform.field.grid.matrix, np.empty((len(boxes), 5))
    matrices = [np.linalg.inv(nodes) @ fixed.grid.matrix, np.linalg.inv(moving.grid.matrix) @ transform.affine @ nodes]
    _add_up(
        fixed.array, moving.array, transform.field.array, np.array(matrices), np.ascontiguousarray(boxes), step, means
    )
    x, y, xx, yy, xy = means.T
    variances = np.maximum([xx - x * x, yy - y * y], 0)
    return np.where(variances.max(axis=0) > _FLAT_VARIANCE, (xy - x * y) / np.sqrt(variances.prod(axis=0) + 1e-16), 0)


@dataclass(frozen=True)
class GatedField:
    """The result's nodes: the residual's, and `margin` regions before them and more after, where all motion fades."""

    prealignment: Prealignment
    residual: BlockVolume
    side: int  # of a region, in nodes
    margin: np.ndarray
    nodes: Grid

    @classmethod
    def of(cls, prealignment: Prealignment, residual: BlockVolume, levels: int) -> Self:
        # Each coarser level can move twice as far, and a gate needs room to undo that without folding.
        side, coarse = min(_LEAST_SIDE * 2 ** max(levels - 2, 0), _TASK_NODES), prealignment.field.grid
        span = np.rint(residual.grid.world_to_index(coarse.index_to_world([(0, 0, 0), np.array(coarse.shape) - 1])))
        margin = np.maximum(np.ceil(-span[0] / side), 1).astype(int)
        after = np.maximum(np.ceil(span[1] / side), np.ceil(np.array(residual.grid.shape) / side) + 1).astype(int)
        nodes = residual.grid.lattice(-margin * side, 1, (margin + after) * side + 1)
        return cls(prealignment, residual, side, margin, nodes)

    @property
    def in_image(self) -> Box:
        """The regions that hold fixed voxels."""
        return box_between(self.margin, self.margin - np.array(self.residual.grid.shape) // -self.side)

    def closed_gates(self) -> np.ndarray:
        return np.zeros((np.array(self.nodes.shape) - 1) // self.side + 1, np.uint8)

    def corners_of(self, nodes: Box) -> Box:
        start, stop = ends(nodes)
        return box_between(start // self.side, -((1 - stop) // self.side) + 1)

    def transform(self, nodes: Box, gates: np.ndarray) -> Transform:
        """On a box of nodes, given the gates at `corners_of` it."""
        if not gates.any():
            return self.prealignment.after(at_rest(grid_of(nodes, self.nodes)))
        start, stop = ends(nodes)
        residual = self.residual.read_extended(box_between(*(end - self.margin * self.side for end in (start, stop))))
        weights = gates / np.float32(_OPEN)
        for axis, corners in enumerate(self.corners_of(nodes)):
            distances = np.arange(start[axis], stop[axis])[:, None] / self.side - np.arange(corners.start, corners.stop)
            tents = np.maximum(1 - np.abs(distances), 0).astype(np.float32)
            weights = np.tensordot(weights, tents, (0, 1))
        return self.prealignment.after(Volume(residual.array * weights[..., None], residual.grid))


@dataclass(frozen=True)
class _Judge:
    field: GatedField
    images: tuple[BlockVolume, BlockVolume] | None

    def __call__(self, item: tuple[Box, np.ndarray, np.ndarray]) -> list[list[int]]:
        """The bad ones among the `asked` regions of a box."""
        regions, gates, asked = item
        side, (first, last) = self.field.side, ends(regions)
        after = self.field.transform(box_between(first * side, last * side + 1), gates)
        folded = folded_cells(after.field.array, _LEAST_JACOBIAN)
        bad: Any = folded.reshape(*itertools.chain(*((count, side) for count in asked.shape))).any(axis=(1, 3, 5))
        if self.images:
            places, shape = np.argwhere(asked & ~bad), self.images[0].grid.shape
            starts = 2 * side * (places + first - self.field.margin)
            if (inside := np.all((starts >= 0) & (starts < shape), axis=1)).any():
                voxels = np.stack([starts, np.minimum(starts + 2 * side, shape)], axis=1)[inside]
                bad[tuple(places[inside].T)] = self._gains(*self.images, after, voxels) < -TOLERANCE
        return (np.argwhere(bad & asked) + first).tolist()

    def _gains(
        self, whole_fixed: BlockVolume, whole_moving: BlockVolume, after: Transform, voxels: np.ndarray
    ) -> np.ndarray:
        before = self.field.prealignment.transform()
        start, stop = voxels[:, 0].min(axis=0), voxels[:, 1].max(axis=0)
        fixed = whole_fixed.read(box_between(start, stop))
        nodes = fixed.grid.lattice((0, 0, 0), 2, (stop - start) // 2 + 1)
        reached = np.stack([transform.map_grid(nodes, whole_moving.grid) for transform in (before, after)])
        moving, step = whole_moving.read(box_around(reached, whole_moving.grid.shape)), self.field.side // _LEAST_SIDE
        first, second = (region_correlations(fixed, moving, each, voxels - start, step) for each in (before, after))
        return second - first


def _corners(regions: Box) -> Box:
    start, stop = ends(regions)
    return box_between(start, stop + 1)


def _touching(corners: np.ndarray) -> np.ndarray:
    """The regions that have one of these corners."""
    return np.asarray(np.lib.stride_tricks.sliding_window_view(corners, (2, 2, 2)).any(axis=(3, 4, 5)))


def open_gates(
    job: ResumableJob, field: GatedField, images: tuple[BlockVolume, BlockVolume] | None, progress: Progress
) -> np.ndarray:
    """How far each gate may stay open. Without `images`, fixed and moving in 0..1, only folds close one."""
    gates = field.closed_gates()
    gates[_corners(field.in_image)] = _OPEN
    asked = _touching(gates > 0)
    for attempt in itertools.count():
        items = []
        for task in boxes(asked.shape, _TASK_NODES // field.side):
            if (places := np.argwhere(asked[task]) + ends(task)[0]).size:
                regions = box_between(places.min(axis=0), places.max(axis=0) + 1)
                items.append((regions, gates[_corners(regions)].copy(), asked[regions].copy()))
        if not items:
            break
        part = progress.part(1 - 0.6**attempt, 1 - 0.6 ** (attempt + 1))
        bad = np.concatenate(
            [np.reshape(found, (-1, 3)) for found in job.run(f"guard-{attempt}", _Judge(field, images), items, part)]
        ).astype(int)
        narrowed = np.zeros(gates.shape, bool)
        for corner in itertools.product((0, 1), repeat=3):
            narrowed[tuple((bad + corner).T)] = True
        narrowed &= gates > 0
        gates -= narrowed
        asked = _touching(narrowed) & _touching(gates > 0)
    return gates


def kept_share(field: GatedField, gates: np.ndarray) -> float:
    return float(gates[_corners(field.in_image)].mean() / _OPEN)
