"""Our Dense Deformation Network, the published one, and the VoxelMorph U-Net that the paper compares it with."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.dense.fields import LONGEST_FLOW
from gaussiandir.dense.network import cues
from gaussiandir.dense.network.layers import SLOPE, DenseBlock, FlowHead, PooledFlow, at_zero, convolved, packed
from gaussiandir.dense.network.tensors import doubled, in_slabs, smoothed


class Network(nn.Module):
    """Takes cues to a flow in voxels, on nodes at every second voxel."""

    architecture: ClassVar[str]
    reach: ClassVar[int]  # no node depends on cues that are further away, in voxels
    learning_rate: ClassVar[float]
    least_halo: ClassVar[int | None] = None  # if what lies further from a tile hardly counts
    layout: ClassVar[int] = 1  # among the networks of one name
    learns_known_warps: ClassVar[bool] = True
    # Measured on Linux: the peak of a long job, for each voxel of a tile with its halo.
    bytes_per_voxel: ClassVar[int] = 160

    def inputs(self, pair: Tensor) -> cues.Cues:
        return cues.cues_of(pair)

    def forward(self, seen: cues.Cues) -> Tensor:
        return smoothed(self._flow(seen).float().contiguous(), 1).clamp(-LONGEST_FLOW, LONGEST_FLOW)

    def for_inference(self) -> "Network":
        """Faster, with the same flow, but no longer fit to train or to store."""
        for block in self.eval().children():
            if isinstance(block, DenseBlock):
                block.fold_normalisation()
        return self

    def _flow(self, seen: cues.Cues) -> Tensor:
        raise NotImplementedError


class DenseDeformation(Network):
    """A dense block weighs the evidence for a global flow. After one down-sampling, another adds the local flow."""

    architecture, layout, reach = "dense", 2, 56
    least_halo = 36
    learning_rate, bytes_per_voxel = 0.003, 115

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv3d(cues.VOXEL_CHANNELS, 8, 3, stride=2, padding=1)
        self.mix = nn.Conv3d(8 + cues.NODE_CHANNELS + cues.ESTIMATES, 16, 1)
        self.first = DenseBlock(16, 16, (1,))
        self.pooled = PooledFlow(self.first.channels)
        self.transition = nn.Conv3d(self.first.channels, 16, 3, stride=2, padding=1)
        self.second = DenseBlock(16 + 3 * PooledFlow.flows + 4, 16, (1, 2, 1))
        self.fusion = at_zero(nn.Conv3d(self.second.channels, 3 + PooledFlow.flows, 1))

    def _flow(self, seen: cues.Cues) -> Tensor:
        given = [self.stem(packed(seen.voxels)), packed(torch.cat([seen.nodes, seen.mismatches.log()], 1))]
        features = self.first(functional.leaky_relu(convolved(self.mix, given), SLOPE))
        flows, textures = self.pooled(features, seen.equations)
        # Relative to the motion's size, what is learnt of large flows holds for small ones too.
        size = (flows[0].square().sum(1, keepdim=True) + 0.01).sqrt()
        evidence = [
            convolved(self.transition, features),
            *(flow / (size + 0.3) for flow in flows),
            textures,
            size.log(),
        ]
        local, gain, *shares = (
            convolved(self.fusion, self.second(torch.cat(evidence, 1))).float().contiguous().split([3, 1, 1, 1, 1], 1)
        )
        flow = 0.3 * (size + 0.3) * local + (1 + gain) * flows[0]
        # The smaller a window, the less its correction is trusted at first.
        for share, correction, doubt in zip(shares, flows[1:], (0, 1, 3), strict=True):
            flow = flow + 2 * (share - doubt).sigmoid() * correction
        return doubled(flow, tuple(seen.nodes.shape[2:]))


class FirstDenseDeformation(Network):
    """The layout of `dense` models in version 1 of the file format, whose first block works on the voxels."""

    architecture, reach = "dense", 16
    learning_rate = 0.004

    def __init__(self) -> None:
        super().__init__()
        self.first = DenseBlock(cues.VOXEL_CHANNELS, 7, (1, 1))
        # One convolution both down-samples the features and makes the global flow, in its first three channels.
        self.transition = nn.Conv3d(self.first.channels, 12, 3, stride=2, padding=1)
        self.second = DenseBlock(12 + cues.NODE_CHANNELS, 16, (1, 2, 1))
        self.local = FlowHead(self.second.channels)
        self.fusion = nn.Conv3d(6, 3, 3, padding=1, bias=False)
        nn.init.zeros_(self.fusion.weight)

    def _flow(self, seen: cues.Cues) -> Tensor:
        def down(voxels: Tensor) -> Tensor:
            return convolved(self.transition, self.first(voxels))

        # Slabs are cut across the columns: with few slices or rows, conv3d takes a slow path.
        features = (
            down(seen.voxels) if torch.is_grad_enabled() else in_slabs(down, seen.voxels, axis=4, reach=4, step=2)
        )
        local_flow = self.local(self.second(torch.cat([features, seen.nodes], 1)), seen.estimates)
        return local_flow + 0.1 * self.fusion(packed(torch.cat([features[:, :3], local_flow], 1)))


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
        self.head = FlowHead(16)

    def _flow(self, seen: cues.Cues) -> Tensor:
        features, skips = packed(seen.voxels), list[Tensor]()
        for layer in self.encoder:
            features = functional.leaky_relu(layer(features), SLOPE)
            features = features if skips else packed(torch.cat([features, seen.nodes], 1))
            skips.append(features)
        for layer, skip in zip(self.decoder, skips[-2::-1], strict=True):
            wider = functional.interpolate(functional.leaky_relu(layer(features), SLOPE), scale_factor=2)
            features = torch.cat([wider[:, :, : skip.shape[2], : skip.shape[3], : skip.shape[4]], skip], 1)
        return self.head([functional.leaky_relu(self.last(features), SLOPE)], seen.estimates)


class PaperNetwork(Network):
    """The Dense Deformation Network as published: on the two images alone, with its flows fused at every voxel.

    The paper gives no sizes. These are about the largest that a CPU can train.
    """

    architecture, reach = "paper", 20
    learning_rate, learns_known_warps, bytes_per_voxel = 0.002, False, 260

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.ModuleList(_paper_unit(2 + 8 * number, 8) for number in range(2))
        self.global_flow, self.transition = nn.Conv3d(18, 3, 1), _paper_unit(18, 16, stride=2)
        self.second = nn.ModuleList(_paper_unit(16 + 16 * number, 16) for number in range(4))
        self.local_flow, self.fusion = nn.Conv3d(80, 3, 3, padding=1), nn.Conv3d(6, 3, 3, padding=1)

    def inputs(self, pair: Tensor) -> cues.Cues:
        nothing = pair[:, :0, ::2, ::2, ::2]
        return cues.Cues(pair, nothing, nothing[:, None])

    def _flow(self, seen: cues.Cues) -> Tensor:
        def densely(units: nn.ModuleList, features: Tensor) -> Tensor:
            for unit in units:
                features = torch.cat([features, unit(features)], 1)
            return features

        features = densely(self.first, packed(seen.voxels))
        local = self.local_flow(densely(self.second, self.transition(features)))
        flows = [convolved(self.global_flow, [features]), doubled(local, tuple(features.shape[2:]))]
        return self.fusion(packed(torch.cat(flows, 1)))[..., ::2, ::2, ::2]


def _paper_unit(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm3d(before), nn.LeakyReLU(SLOPE), nn.Conv3d(before, after, 3, stride, 1))


ARCHITECTURES: dict[str, type[Network]] = {
    kind.architecture: kind for kind in (DenseDeformation, VoxelMorph, PaperNetwork)
}
