import numpy as np
import pytest
import torch
from dense_support import mottled, random_network

from gaussiandir.dense.network import architectures, cues, tensors
from gaussiandir.dense.network.inference import halo, overlapping_flow, seamless_flow
from gaussiandir.dense.network.model_file import read_model
from gaussiandir.geometry.blocks import whole


def shifted_pair(shape, shift):
    """Fixed voxel x shows what moving voxel x + shift does."""
    tissue = mottled(np.array(shape) + 4)
    return np.stack(
        [tissue[tuple(slice(2 + s, 2 + s + n) for s, n in zip(by, shape, strict=True))] for by in (shift, (0, 0, 0))]
    )


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("architecture", architectures.ARCHITECTURES)
def test_nothing_beyond_the_halo_touches_a_tile(architecture, axis):
    net = random_network(architecture, strength=0.02)
    shape, start = [16, 17, 18], 16 * -(-halo(net) // 16) + 16
    shape[axis] = 2 * start + 17
    pair = shifted_pair(shape, (1, 0, -1))
    expected = seamless_flow(net, pair, whole(shape)).take(range(start // 2, start // 2 + 8), axis)

    def flow(margin):
        core = list(whole(shape))
        core[axis] = slice(margin, margin + 16)
        return seamless_flow(net, pair.take(range(start - margin, start + 16 + margin), axis + 1), tuple(core))

    np.testing.assert_allclose(flow(halo(net)), expected, atol=5e-6)
    assert np.abs(flow(0) - expected).max() > 0.01


@pytest.mark.parametrize("axis", range(3))
def test_the_stated_reaches_are_enough_by_autograd(axis):
    shape = [16, 16, 16]
    shape[axis] = 192
    middle = [4, 4, 4]

    def furthest(gradient, step):
        touched = np.flatnonzero(gradient.abs().movedim(axis - 3, 0).flatten(1).sum(1))
        return np.abs(touched * step - 2 * middle[axis]).max()

    for architecture in architectures.ARCHITECTURES:
        net = random_network(architecture, strength=0.02)
        seen = net.inputs(torch.from_numpy(shifted_pair(shape, (1, 0, 0)))[None])
        for middle[axis] in (48, 55):  # the first and the last node of a tile
            inputs = [part.clone().requires_grad_() for part in (seen.voxels, seen.nodes, seen.equations)]
            net(cues.Cues(*inputs))[(0, 0, *middle)].backward()
            reached = max(
                furthest(p.grad, step) for p, step in zip(inputs, (1, 2, 2), strict=True) if p.grad is not None
            )
            assert net.reach / 3 < reached <= net.reach


def test_the_least_halo_leaves_the_shipped_network_next_to_no_seam():
    net, pair = read_model("dense")[0], shifted_pair((32, 32, 100), (1, 0, -1))
    core = (slice(0, 32), slice(0, 32), slice(0, 16))
    cut = seamless_flow(net, np.ascontiguousarray(pair[..., : 16 + net.least_halo]), core)
    assert 2 * np.abs(cut - seamless_flow(net, pair, core)).max() < 0.01


def test_slabs_and_folded_normalisation_change_nothing(monkeypatch):
    net, pair = random_network(), shifted_pair((41, 18, 71), (1, 1, 0))
    expected = seamless_flow(net, pair, whole(pair.shape[1:]))
    monkeypatch.setattr(tensors, "_SLAB_VOXELS", 1)
    net = net.for_inference()
    np.testing.assert_allclose(seamless_flow(net, pair, whole(pair.shape[1:])), expected, atol=1e-5)


@pytest.mark.parametrize("model", ["dense", "voxelmorph"])
def test_the_shipped_networks_find_a_shift_whatever_the_contrast(model):
    pair, net = shifted_pair((40, 41, 42), (1, -2, 0)), read_model(model)[0]
    pair[1] = 0.1 + 0.4 * pair[1]
    everything, inner = whole(pair.shape[1:]), np.s_[5:-5, 5:-5, 5:-5]
    for flow in (seamless_flow(net, pair, everything), overlapping_flow(net, pair, everything, 32)):
        assert np.linalg.norm(2 * flow[inner] - (1, -2, 0), axis=-1).mean() < 0.3 * np.sqrt(5)
