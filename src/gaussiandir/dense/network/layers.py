"""What the architectures are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.dense.fields import LONGEST_FLOW
from gaussiandir.dense.network import cues
from gaussiandir.dense.network.tensors import smoothed, symmetric_product, symmetric_solve

SLOPE = 0.2
_DAMPINGS = 0.01, 0.05, 0.05, 0.1
_FLAT = 1e-4


def packed(values: Tensor) -> Tensor:
    return values.contiguous(memory_format=torch.channels_last_3d)


def at_zero(layer: nn.Conv3d) -> nn.Conv3d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def convolved(layer: nn.Conv3d, pieces: list[Tensor]) -> Tensor:
    """The layer's output for the pieces' channels side by side. Joining them would take as long as convolving."""
    total = None
    for piece, weight in zip(pieces, layer.weight.split([piece.shape[1] for piece in pieces], 1), strict=True):
        bias = layer.bias if total is None else None
        if layer.kernel_size == (1, 1, 1):  # On one thread, conv3d takes a slow path for these.
            part = functional.linear(piece.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)
        else:
            part = functional.conv3d(piece, weight, bias, layer.stride, layer.padding, layer.dilation)
        total = part if total is None else total.add_(part)
    assert total is not None
    return total


class DenseBlock(nn.Module):
    """Each unit sees the input and what every earlier unit made."""

    def __init__(self, channels: int, growth: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.units = nn.ModuleList(
            nn.Sequential(
                nn.Conv3d(channels + number * growth, growth, 3, padding=dilation, dilation=dilation, bias=False),
                nn.BatchNorm3d(growth),
                nn.LeakyReLU(SLOPE, inplace=True),
            )
            for number, dilation in enumerate(dilations)
        )
        self.channels = channels + growth * len(dilations)

    def fold_normalisation(self) -> None:
        for unit in self.units:
            assert isinstance(unit, nn.Sequential)
            unit[0], unit[1] = nn.utils.fuse_conv_bn_eval(unit[0], unit[1]), nn.Identity()  # type: ignore[type-var,arg-type]

    def forward(self, features: Tensor) -> list[Tensor]:
        pieces = [packed(features)]
        for unit in self.units:
            convolution, normalisation, activation = unit.children()
            assert isinstance(convolution, nn.Conv3d)
            pieces.append(activation(normalisation(convolved(convolution, pieces))))
        return pieces


class FlowHead(nn.Module):
    """A flow of its own, plus the cues' estimates under weights that it chooses node by node."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = at_zero(nn.Conv3d(channels, 4 + cues.ESTIMATES, 1))

    def forward(self, features: list[Tensor], estimates: Tensor) -> Tensor:
        own, gain, trust = convolved(self.layer, features).float().contiguous().split([3, 1, cues.ESTIMATES], 1)
        flow, weights = 0.1 * own, 2 * gain.sigmoid() * trust.softmax(1)
        for weight, estimate in zip(weights.split(1, 1), estimates.split(3, 1), strict=True):
            flow.addcmul_(weight, estimate)
        return flow


class PooledFlow(nn.Module):
    """Least squares on the cues' equations, each under a weight that the network chooses, over ever smaller windows.

    The first flow is the widest window's, and each further one corrects those before it. All are on every second node.
    """

    flows = len(_DAMPINGS)

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.trust = at_zero(nn.Conv3d(channels, 2, 1))
        self.damping = nn.Parameter(torch.zeros(self.flows))

    def forward(self, features: list[Tensor], equations: Tensor) -> tuple[list[Tensor], Tensor]:
        """The flows, and the logarithm of how much texture three of the windows hold."""
        weights = (3 * convolved(self.trust, features).float().contiguous().tanh()).exp()
        weighted = equations[:, 0] * weights[:, :1] + equations[:, 1] * weights[:, 1:]
        matrix, left = functional.avg_pool3d(weighted, 3, 2, 1).split([6, 3], 1)
        flows, textures = [], []
        for window, damping, change in zip(((1, 1, 2), (1, 1), (1,), ()), _DAMPINGS, self.damping, strict=True):
            both = torch.cat([matrix, left], 1)
            diagonal, rest, right = (smoothed(both, *window) if window else both).split(3, 1)
            texture = diagonal.sum(1, keepdim=True)
            damped = diagonal + (damping * (3 * change).exp() * texture + _FLAT)
            flows.append(symmetric_solve(torch.cat([damped, rest], 1), right).clamp(-LONGEST_FLOW, LONGEST_FLOW))
            textures.append((texture + 10 * _FLAT).log() / 2)
            left = left - symmetric_product(matrix, flows[-1])
        return flows, torch.cat([textures[0], *textures[2:]], 1)
