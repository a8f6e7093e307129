"""The unsupervised loss: local correlation at two scales, and diffusion."""

import torch
from torch import Tensor

from gaussiandir.dense.filters import doubled, halved
from gaussiandir.dense.transformer import warped

_CELL = 6
_FLAT = 1e-6
# What lies this near a patch's edge may have moved out of it.
_BORDER = 3


def _mismatch(pair: Tensor) -> Tensor:
    """One minus the correlation within cells, for each patch. Flat cells count less."""
    count = pair.shape[2] // _CELL
    side = count * _CELL
    cells = pair[..., :side, :side, :side].reshape(len(pair), 2, *(count, _CELL) * 3)
    cells = cells - cells.mean((3, 5, 7), keepdim=True)
    cells = cells * (cells.square().mean((3, 5, 7), keepdim=True) + _FLAT).rsqrt()
    return (cells[:, 0] - cells[:, 1]).square().flatten(1).mean(1) / 2


def diffusion(flow: Tensor) -> Tensor:
    """The mean squared slope of a flow on nodes, for each patch."""
    return torch.stack([(flow.diff(dim=axis) / 2).square().flatten(1).mean(1) for axis in (2, 3, 4)]).sum(0)


def unsupervised_loss(flow: Tensor, pair: Tensor, smoothness: float) -> Tensor:
    """The root makes patches that are nearly aligned count too, which is what teaches sub-voxel accuracy."""
    moved = warped(pair[:, 1:], doubled(flow, tuple(pair.shape[2:])))
    inner = slice(_BORDER, -_BORDER)
    both = torch.cat([pair[:, :1], moved], 1)[..., inner, inner, inner]
    mismatch = (_mismatch(both) + _mismatch(halved(both))) / 2
    return (mismatch + smoothness * diffusion(flow) + 1e-3).sqrt().mean()
