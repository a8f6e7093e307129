"""The Dense Deformation Network, the VoxelMorph U-Net that the paper compares it with, and their flow for a tile."""

import itertools
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.dense.network import cues
from gaussiandir.dense.network.fields import nodes_of
from gaussiandir.dense.network.tensors import in_slabs, smoothed
from gaussiandir.geometry.blocks import Box, box_between, ends, grown, whole, within
from gaussiandir.torch_device import half_precision_on

LONGEST_FLOW = 8.0
_SLOPE = 0.2


class Network(nn.Module):
    """Takes cues to a flow in voxels, on nodes at every second voxel."""

    architecture: ClassVar[str]
    reach: ClassVar[int]  # no node depends on cues that are further away, in voxels
    learning_rate: ClassVar[float]

    def forward(self, seen: cues.Cues) -> Tensor:
        return smoothed(self._flow(seen).float().contiguous(), 1).clamp(-LONGEST_FLOW, LONGEST_FLOW)

    def for_inference(self) -> "Network":
        """Faster, with the same flow, but no longer fit to train or to store."""
        for block in self.eval().children():
            if isinstance(block, _DenseBlock):
                block.fold_normalisation()
        return self

    def _flow(self, seen: cues.Cues) -> Tensor:
        raise NotImplementedError


def _packed(values: Tensor) -> Tensor:
    return values.contiguous(memory_format=torch.channels_last_3d)


def _convolved(layer: nn.Conv3d, pieces: list[Tensor]) -> Tensor:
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


class _DenseBlock(nn.Module):
    """Each unit sees the input and what every earlier unit made."""

    def __init__(self, channels: int, growth: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.units = nn.ModuleList(
            nn.Sequential(
                nn.Conv3d(channels + number * growth, growth, 3, padding=dilation, dilation=dilation, bias=False),
                nn.BatchNorm3d(growth),
                nn.LeakyReLU(_SLOPE, inplace=True),
            )
            for number, dilation in enumerate(dilations)
        )
        self.channels = channels + growth * len(dilations)

    def fold_normalisation(self) -> None:
        for unit in self.units:
            assert isinstance(unit, nn.Sequential)
            unit[0], unit[1] = nn.utils.fuse_conv_bn_eval(unit[0], unit[1]), nn.Identity()  # type: ignore[type-var,arg-type]

    def forward(self, features: Tensor) -> list[Tensor]:
        pieces = [_packed(features)]
        for unit in self.units:
            convolution, normalisation, activation = unit.children()
            assert isinstance(convolution, nn.Conv3d)
            pieces.append(activation(normalisation(_convolved(convolution, pieces))))
        return pieces


class _FlowHead(nn.Module):
    """A flow of its own, plus the cues' estimates under weights that it chooses node by node."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = nn.Conv3d(channels, 4 + cues.ESTIMATES, 1)
        for parameter in self.layer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: list[Tensor], estimates: Tensor) -> Tensor:
        own, gain, trust = _convolved(self.layer, features).float().contiguous().split([3, 1, cues.ESTIMATES], 1)
        flow, weights = 0.1 * own, 2 * gain.sigmoid() * trust.softmax(1)
        for weight, estimate in zip(weights.split(1, 1), estimates.split(3, 1), strict=True):
            flow.addcmul_(weight, estimate)
        return flow


class DenseDeformation(Network):
    """A dense block gives the global flow; after one down-sampling another gives the local flow; both are fused."""

    architecture, reach = "dense", 16
    learning_rate = 0.004

    def __init__(self) -> None:
        super().__init__()
        self.first = _DenseBlock(cues.VOXEL_CHANNELS, 7, (1, 1))
        # One convolution both down-samples the features and makes the global flow, in its first three channels.
        self.transition = nn.Conv3d(self.first.channels, 12, 3, stride=2, padding=1)
        self.second = _DenseBlock(12 + cues.NODE_CHANNELS, 16, (1, 2, 1))
        self.local = _FlowHead(self.second.channels)
        self.fusion = nn.Conv3d(6, 3, 3, padding=1, bias=False)
        nn.init.zeros_(self.fusion.weight)

    def _flow(self, seen: cues.Cues) -> Tensor:
        def down(voxels: Tensor) -> Tensor:
            return _convolved(self.transition, self.first(voxels))

        # Slabs are cut across the columns: with few slices or rows, conv3d takes a slow path.
        features = (
            down(seen.voxels) if torch.is_grad_enabled() else in_slabs(down, seen.voxels, axis=4, reach=4, step=2)
        )
        local_flow = self.local(self.second(torch.cat([features, seen.nodes], 1)), seen.estimates)
        return local_flow + 0.1 * self.fusion(_packed(torch.cat([features[:, :3], local_flow], 1)))


class VoxelMorph(Network):
    """Balakrishnan and others' smaller U-Net, which ends at half resolution here. It is given the same cues."""

    architecture, reach = "voxelmorph", 64
    learning_rate = 0.001  # Without batch normalisation, the dense network's rate makes it collapse.

    def __init__(self) -> None:
        super().__init__()
        downs = (cues.VOXEL_CHANNELS, 16), (16 + cues.NODE_CHANNELS, 32), (32, 32), (32, 32)
        self.encoder = nn.ModuleList(nn.Conv3d(before, after, 3, stride=2, padding=1) for before, after in downs)
        self.decoder = nn.ModuleList(nn.Conv3d(before, 32, 3, padding=1) for before in (32, 64, 64))
        self.last = nn.Conv3d(32 + 16 + cues.NODE_CHANNELS, 16, 3, padding=1)
        self.head = _FlowHead(16)

    def _flow(self, seen: cues.Cues) -> Tensor:
        features, skips = _packed(seen.voxels), list[Tensor]()
        for layer in self.encoder:
            features = functional.leaky_relu(layer(features), _SLOPE)
            features = features if skips else _packed(torch.cat([features, seen.nodes], 1))
            skips.append(features)
        for layer, skip in zip(self.decoder, skips[-2::-1], strict=True):
            wider = functional.interpolate(functional.leaky_relu(layer(features), _SLOPE), scale_factor=2)
            features = torch.cat([wider[:, :, : skip.shape[2], : skip.shape[3], : skip.shape[4]], skip], 1)
        return self.head([functional.leaky_relu(self.last(features), _SLOPE)], seen.estimates)


ARCHITECTURES: dict[str, type[Network]] = {kind.architecture: kind for kind in (DenseDeformation, VoxelMorph)}


def halo(network: Network) -> int:
    """How many voxels around a tile its flow depends on."""
    return cues.REACH + network.reach


@torch.inference_mode()
def seamless_flow(network: Network, pair: np.ndarray, core: Box) -> np.ndarray:
    """`pair` holds `core` and its halo, or ends where the volume does. The flow is then the whole volume's."""
    device, needed = next(network.parameters()).device, grown(core, network.reach, pair.shape[1:])
    seen = cues.cues_of(torch.from_numpy(pair)[None].to(device)).within(needed)
    with half_precision_on(device):
        flow = network(seen)[0]
    return (flow[:, *nodes_of(within(core, needed))].movedim(0, -1) / 2).contiguous().cpu().numpy()


def overlapping_flow(network: Network, pair: np.ndarray, core: Box, patch: int) -> np.ndarray:
    """The paper's way: patches that overlap by half, each seen alone, blended by their distance from the node.

    `pair` and `core` start where patches do.
    """
    shape, half = pair.shape[1:], patch // 2
    total = np.zeros((*ends(nodes_of(whole(shape)))[1], 4), np.float32)
    tent = np.minimum(np.arange(half) + 1, half - np.arange(half)).astype(np.float32)
    for start in itertools.product(*(range(0, max(size - half, 1), half) for size in shape)):
        box = box_between(start, np.minimum(np.array(start) + patch, shape))
        piece = np.ascontiguousarray(pair[:, *box])
        flow = seamless_flow(network, piece, whole(piece.shape[1:]))
        weights = np.einsum("k,j,i->kji", *(tent[:size] for size in flow.shape[:3]))[..., None]
        total[nodes_of(box)] += np.concatenate([weights * flow, weights], -1)
    total = total[nodes_of(core)]
    return total[..., :3] / total[..., 3:]
