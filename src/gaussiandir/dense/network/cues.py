"""What a network sees of a pair: its detail at unit contrast, and first-order estimates of the motion.

Convolutions alone need days to discover that motion is a difference over a slope. These cues say so outright, in two
bands of detail, and leave the network to learn which to trust where, and to correct them.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gaussiandir.dense.fields import LONGEST_FLOW, nodes_of
from gaussiandir.dense.network.tensors import doubled, halved, in_slabs, slopes, smoothed, symmetric_solve
from gaussiandir.geometry.blocks import Box

REACH = 20
VOXEL_CHANNELS, NODE_CHANNELS, ESTIMATES = 2, 20, 5

_FLAT = 1e-5
_DAMPING = 0.02


@dataclass(frozen=True)
class Cues:
    """`voxels` is at full resolution. `nodes`, at every second voxel, holds some flows and then their mismatches.

    `equations` are each band's normal equations for the flow at each node: a symmetric matrix (6) and a right side (3).
    """

    voxels: Tensor
    nodes: Tensor
    equations: Tensor

    @property
    def estimates(self) -> Tensor:
        return self.nodes[:, : 3 * ESTIMATES]

    @property
    def mismatches(self) -> Tensor:
        return self.nodes[:, 3 * ESTIMATES :]

    def within(self, box: Box) -> "Cues":
        """Those of a box of voxels that starts on a node."""
        on_nodes = (
            part.contiguous() for part in (self.nodes[:, :, *nodes_of(box)], self.equations[:, :, :, *nodes_of(box)])
        )
        return Cues(self.voxels[:, :, *box].contiguous(), *on_nodes)


def _products(band: Tensor, reduce: bool) -> Tensor:
    """What least squares needs to sum: slope × slope (6), slope × each image (3 + 3), and image × image (3)."""
    fixed, moving = band.unbind(1)
    a, b, c = slopes(band.mean(1, keepdim=True)).unbind(1)
    factors = [(a, a), (b, b), (c, c), (a, b), (b, c), (c, a)]
    factors += [(slope, image) for image in (fixed, moving) for slope in (a, b, c)]
    factors += [(fixed, fixed), (moving, moving), (fixed, moving)]
    return torch.stack([halved(p * q) if reduce else p * q for p, q in factors], 1)


def _estimate(sums: Tensor, step: int) -> Tensor:
    """Lucas and Kanade's flow once both images have the same contrast, and how far they are from correlating."""
    tensor, by_fixed, by_moving, powers, cross = sums.split([6, 3, 3, 2, 1], 1)
    fixed_contrast, moving_contrast = (powers + _FLAT).sqrt().split(1, 1)
    difference = (by_fixed / fixed_contrast - by_moving / moving_contrast) * (fixed_contrast + moving_contrast) / 2
    scale = 1 / (tensor[:, :3].sum(1, keepdim=True) + _FLAT / 100)
    tensor = tensor * scale
    tensor[:, :3] += _DAMPING
    flow = (step * symmetric_solve(tensor, difference * scale)).clamp(-LONGEST_FLOW, LONGEST_FLOW)
    mismatch = 1 - cross / (fixed_contrast * moving_contrast)
    return torch.cat([flow, 2 * mismatch.clamp(min=1e-4).sqrt()], 1)


def _equations(sums: Tensor, contrasts: Tensor, step: int) -> Tensor:
    """At unit contrast, and for a flow in voxels. `sums` are still those of a single node."""
    tensor, by_fixed, by_moving = sums[:, :12].split([6, 3, 3], 1)
    fixed_contrast, moving_contrast = contrasts.split(1, 1)
    scale = 2 / (step * (fixed_contrast + moving_contrast))
    return torch.cat([tensor * scale**2, (by_fixed / fixed_contrast - by_moving / moving_contrast) * scale], 1)


def _bands(pair: Tensor) -> tuple[Tensor, Tensor]:
    """Fine detail on the voxels, and coarser detail on the nodes."""
    fine = in_slabs(lambda slab: smoothed(slab, 1), pair, axis=2, reach=1)
    coarse = smoothed(halved(fine), 1)
    for channel in range(2):
        fine[:, channel] -= doubled(coarse[:, channel], tuple(pair.shape[2:]))
    return fine, coarse - smoothed(coarse, 2)


def cues_of(pair: Tensor) -> Cues:
    """`pair` holds fixed and moving intensities in 0..1 as two channels. No cue looks further than `REACH` voxels."""
    fine, coarse = _bands(pair)
    nodes = pair.new_empty((len(pair), NODE_CHANNELS, *coarse.shape[2:]))
    equations = []
    places = zip(nodes[:, : 3 * ESTIMATES].split(3, 1), nodes[:, 3 * ESTIMATES :].split(1, 1), strict=True)
    for band, step, windows in ((fine, 1, [(1,), (2,), (3,)]), (coarse, 2, [(1, 2), (2,)])):
        sums = in_slabs(partial(_products, reduce=step == 1), band, axis=2, reach=2, step=2 // step)
        equations.append(_equations(sums, (smoothed(sums[:, 12:14], 1, 2) + _FLAT).sqrt(), step))
        for window in windows:  # each widens the one before
            for product in sums.unbind(1):
                product.copy_(smoothed(product, *window))
            flow, mismatch = next(places)
            flow[:], mismatch[:] = in_slabs(partial(_estimate, step=step), sums, axis=2).split([3, 1], 1)
        if step == 1:
            for channel in range(2):
                fine[:, channel] *= doubled((sums[:, 12 + channel] + _FLAT).rsqrt(), tuple(pair.shape[2:]))
    return Cues(fine, nodes, torch.stack(equations, 1))
