import numpy as np
import pytest

from gaussiandir.gaussian import engine
from gaussiandir.gaussian.backends.choice import choose_backend
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.preparation import Input, prepare
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.phantoms.chest import breathing_phantom
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings


def fitted(fixed, moving, settings, backend):
    prepared = prepare(Input(fixed), Input(moving), settings, Progress())
    return engine.fit(prepared, engine.Context(backend)).fixed_to_moving


@pytest.mark.parametrize("similarity", ["local-ncc", "mind"])
def test_the_engine_finds_a_shift_with_the_triton_backend(backend, similarity):
    grid, shift = Grid((1, 40, 44), np.eye(3)[::-1], np.zeros(3), 2), np.array([1.2, -0.9, 0])
    fixed, moving = (
        Volume((2 + np.sin(x / 2.1 + y / 5) * np.cos(y / 2.6)).astype(np.float32), grid)
        for x, y, _ in np.moveaxis([grid.points(), grid.points() - shift], -1, 1)
    )
    short = {"steps": 9, "coarse_steps": 7, "batch_size": 1024, "density_interval": 4, "translation_rate": 0.03}
    settings = Settings(prealign="none", similarity=similarity, spacing=9, levels=2, **short)
    points = grid.points()[0, 8:-8, 8:-8].reshape(-1, 3)
    errors = np.linalg.norm(fitted(fixed, moving, settings, backend).map_points(points) - points - shift, axis=1)
    assert errors.mean() < 0.3


@pytest.fixture(scope="module")
def phantom():
    return breathing_phantom()


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("triton", {}),
        ("triton", {"similarity": "ncc"}),
        ("triton", {"similarity": "ssd"}),
        ("triton", {"volume_stiffness": 0.1, "bone_stiffness": 1}),
        ("torch", {}),
        ("torch", {"similarity": "mi"}),
    ],
)
@pytest.mark.usefixtures("gpu")
def test_a_gpu_registers_as_the_cpu_does_and_repeats_itself(request, name, changes):
    pytest.importorskip(name)
    phantom, warnings = request.getfixturevalue("phantom"), []
    settings = Settings.from_preset("lung-ct").updated({"steps": 300, "device": "cuda", "backend": name, **changes})
    backends = [choose_backend(settings, warnings.append), choose_backend(settings, warnings.append), NumbaBackend()]
    first, second, on_cpu = (
        fitted(phantom.fixed, phantom.moving, settings, each).map_points(phantom.fixed_points) for each in backends
    )
    assert (backends[0].name, backends[0].device, warnings) == (name, "cuda", [])
    np.testing.assert_array_equal(first, second)
    ours, expected = (np.linalg.norm(each - phantom.moving_points, axis=1).mean() for each in (first, on_cpu))
    assert ours < 1.2 * expected + 0.05


@pytest.mark.parametrize("changes", [{"shape": "rotated"}, {"motion": "rigid"}])
@pytest.mark.usefixtures("gpu")
def test_the_other_variants_pass_the_self_check_in_plain_torch(changes):
    warnings = []
    backend = choose_backend(Settings(device="cuda", **changes), warnings.append)
    assert (backend.name, backend.device, warnings) == ("torch", "cuda", [])


@pytest.mark.usefixtures("gpu")
def test_a_graph_does_its_work_when_replayed_and_not_when_recorded(device):
    counter = device.zeros(1)
    counter.add_(1)
    replay = device.recorded(lambda: counter.add_(1))
    assert counter.item() == 1
    replay()
    replay()
    assert counter.item() == 3
