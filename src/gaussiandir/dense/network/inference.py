"""A network's flow for one tile."""

import itertools

import numpy as np
import torch

from gaussiandir.dense.fields import nodes_of
from gaussiandir.dense.network import cues
from gaussiandir.dense.network.architectures import Network
from gaussiandir.geometry.blocks import Box, box_between, ends, grown, whole, within
from gaussiandir.torch_device import half_precision_on


def halo(network: Network) -> int:
    """How many voxels around a tile its flow depends on."""
    return cues.REACH + network.reach


@torch.inference_mode()
def seamless_flow(network: Network, pair: np.ndarray, core: Box) -> np.ndarray:
    """`pair` holds `core` and its halo, or ends where the volume does. The flow is then the whole volume's."""
    device, needed = next(network.parameters()).device, grown(core, network.reach, pair.shape[1:])
    seen = network.inputs(torch.from_numpy(pair)[None].to(device)).within(needed)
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
