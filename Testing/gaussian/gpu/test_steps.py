from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton")
from gaussiandir.gaussian.backends import self_check  # noqa: E402
from gaussiandir.gaussian.backends.gpu import backend as triton_backend  # noqa: E402
from gaussiandir.gaussian.backends.gpu.backend import TritonBackend  # noqa: E402
from gaussiandir.gaussian.backends.gpu.device import Device  # noqa: E402
from gaussiandir.gaussian.backends.interface import AdamState, Steps  # noqa: E402
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend  # noqa: E402
from gaussiandir.gaussian.backends.torch_backend import TorchBackend  # noqa: E402
from gaussiandir.settings import Settings  # noqa: E402

VOLUME, SLICE = (12, 17, 19), (1, 30, 34)


def error(ours, expected):
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected)


def gradient_error(backend, problem, batch):
    arguments = problem.objective, problem.gaussians, problem.steps.neighbours, batch
    ours, expected = backend.gradient(*arguments), TorchBackend("cpu").gradient(*arguments)
    assert not ours[:, 7].any()
    return max(error(ours[:, columns], expected[:, columns]) for columns in (slice(3), 3, slice(4, 7)))


@pytest.mark.parametrize(("shape", "masked"), [(VOLUME, True), (VOLUME, False), (SLICE, True)])
@pytest.mark.parametrize("similarity", ["local-ncc", "ncc", "ssd"])
def test_the_gradient_is_autograd_s(backend, similarity, shape, masked):
    problem = self_check.trial(Settings(similarity=similarity), shape)
    if not masked:
        plain = problem.objective._replace(moving=problem.objective.moving[:1], moving_mask=np.empty((0, 0, 0), "f4"))
        problem = replace(problem, objective=plain)
    assert gradient_error(backend, problem, problem.steps.batches[0]) < 1e-4


@pytest.mark.parametrize(("volume", "has_bone"), [(0, False), (5, False), (0, True)])
def test_the_gradient_of_each_strain_penalty_is_autograd_s(backend, volume, has_bone):
    problem = self_check.trial(Settings())
    bone = 50 * problem.objective.bone_stiffness if has_bone else np.empty(0, np.float32)
    objective = problem.objective._replace(volume_stiffness=volume, bone_stiffness=bone)
    assert gradient_error(backend, replace(problem, objective=objective), problem.steps.batches[0]) < 1e-4


def test_mutual_information_is_refused_and_not_taken_for_another_loss(backend):
    problem = self_check.trial(Settings(similarity="mi"))
    with pytest.raises(NotImplementedError, match="no kernel"):
        backend.descend(problem.objective, problem.state, problem.steps)


@pytest.mark.parametrize("neighbours", [4, 64])
def test_the_gradient_with_the_fewest_and_most_neighbours(backend, neighbours):
    problem = self_check.trial(Settings(neighbours=neighbours))
    assert gradient_error(backend, problem, problem.steps.batches[0]) < 1e-4


def test_global_correlation_over_more_bundles_than_one_tile_holds(backend):
    problem = self_check.trial(Settings(similarity="ncc"))
    assert gradient_error(backend, problem, np.arange(150, dtype=np.int32)) < 1e-4


def test_with_a_gpu_s_tiles_the_order_of_the_bundles_changes_no_bit(device):
    backend, problem = TritonBackend(Device(device.name)), self_check.trial(Settings())
    batch = np.array([70, 71, 72, 73, 75], np.int32)
    assert gradient_error(backend, problem, batch) < 1e-4
    arguments = problem.objective, problem.gaussians, problem.steps.neighbours
    np.testing.assert_array_equal(backend.gradient(*arguments, batch), backend.gradient(*arguments, batch[::-1]))


def test_buffers_and_graphs_follow_the_gaussians_as_they_are_pruned_and_cloned(device, monkeypatch):
    monkeypatch.setattr(triton_backend, "STEPS_IN_A_GRAPH", 2)
    backend, problem = TritonBackend(replace(device, elements=512)), self_check.trial(Settings())
    state, random = problem.state, np.random.default_rng(3)
    # Fewer Gaussians, more in the same buffers, then more than the buffers hold.
    for count, length in ((75, 4), (40, 1), (90, 3), (400, 3)):
        state = AdamState(*(np.resize(array, (count, 8)) for array in state))
        neighbours = NumbaBackend().nearest(state.rows[:, :3], problem.samples.cell_centres, 24)
        batches, factors = problem.samples.batches(length, 37 * 16, random), random.random(length, np.float32)
        arguments = problem.objective, state, Steps(neighbours, batches, factors, 0.01)
        given, ours, expected = np.array(state), backend.descend(*arguments), TorchBackend("cpu").descend(*arguments)
        np.testing.assert_array_equal(state, given)  # a fallback repeats the call with them
        assert error(ours.rows - state.rows, expected.rows - state.rows) < 1e-3
        assert max(error(a, b) for a, b in zip(ours, expected, strict=True)) < 1e-3
        state = ours


def test_the_self_check_passes_triton_and_notices_a_graph_that_does_nothing(device, monkeypatch):
    self_check.self_check(TritonBackend(device), Settings())
    monkeypatch.setattr(Device, "recorded", lambda *_: lambda: None)
    with pytest.raises(self_check.SelfCheckFailed, match="steps"):
        self_check.self_check(TritonBackend(device), Settings())
