import itertools

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal
from support import oblique_grid
from synthetic import KnownPair

import gaussiandir
from gaussiandir.gaussian.backends.interface import SQUARED_DIFFERENCES, Objective
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.model import CENTRE, ORIENTATION, ROTATION, STRETCH, TRANSLATION, WIDTH, Gaussians

pytest.importorskip("torch")
from gaussiandir.gaussian.backends.torch_backend import TorchBackend


def rich_rows():
    random = np.random.default_rng(0)
    rows = (
        Gaussians.of(random.uniform(8, 22, (6, 3)), random.uniform(4, 6, 6), random.normal(size=(6, 3))).enriched().rows
    )
    rows[:, STRETCH.start :] = random.normal(0, 0.15, (6, 9))
    return rows


def paper_field(rows, points):
    """Equations 2 to 4 of the paper, in double precision and through SciPy."""
    weights, motions = [], []
    for row in rows.astype(float):
        orientation, rotation = (Rotation.from_quat([*row[turn], 1]).as_matrix() for turn in (ORIENTATION, ROTATION))
        covariance = orientation @ np.diag(np.square(row[WIDTH] * np.exp(row[STRETCH]))) @ orientation.T
        weights.append(multivariate_normal(row[CENTRE], covariance).pdf(points))
        motions.append((points - row[CENTRE]) @ rotation.T + row[CENTRE] + row[TRANSLATION] - points)
    return np.einsum("kn,knx->nx", weights / np.sum(weights, axis=0), motions)


def test_the_richest_field_is_the_paper_s_formula():
    points = np.random.default_rng(1).uniform(8, 22, (40, 3))
    found = GaussianField(Gaussians(rich_rows()), 6, TorchBackend("cpu")).at(points)
    np.testing.assert_allclose(found, paper_field(rich_rows(), points), atol=1e-4)


def test_every_parameter_s_gradient_matches_finite_differences():
    random, rows = np.random.default_rng(2), rich_rows()
    moving = ndimage.gaussian_filter(random.normal(size=(31, 31, 31)), 3).astype(np.float32) * 30
    bundles = np.concatenate([random.uniform(9, 21, (8, 3, 16)), random.normal(size=(8, 1, 16))], 1).astype(np.float32)
    points, fixed = bundles[:, :3].transpose(0, 2, 1).reshape(-1, 3).astype(float), bundles[:, 3].ravel()

    def loss(rows):
        values = ndimage.map_coordinates(moving.astype(float), (points + paper_field(rows, points)).T, order=1)
        return np.square(values - fixed).sum() / 16

    expected = np.zeros(rows.shape)
    for place in np.ndindex(rows.shape):
        step = np.zeros(rows.shape)
        step[place] = 1e-6
        expected[place] = (loss(rows + step) - loss(rows - step)) / 2e-6
    cells, no_mask, same = np.zeros(8, np.int32), np.empty((0, 0, 0), np.float32), np.eye(4, dtype=np.float32)
    objective = Objective(bundles, cells, moving[None], no_mask, same, SQUARED_DIFFERENCES, 1.0, 0.0, 0.0, 1.0)
    found = TorchBackend("cpu").gradient(objective, Gaussians(rows), np.arange(6)[None], np.arange(8))
    for columns in (CENTRE, WIDTH, TRANSLATION, STRETCH, ORIENTATION, ROTATION):
        assert np.linalg.norm(found[:, columns] - expected[:, columns]) < 2e-3 * np.linalg.norm(expected[:, columns])


@pytest.mark.parametrize(
    ("shape", "motion"), list(itertools.product(["isotropic", "axis-aligned", "rotated"], ["translation", "rigid"]))
)
def test_each_variant_registers_and_learns_only_its_own_freedoms(shape, motion):
    pair = KnownPair(oblique_grid((24, 30, 32), (3.2, 2.6, 2.5)))
    options = {"steps": 50, "coarse_steps": 30, "levels": 2, "batch_size": 1024, "neighbours": 12}
    options |= {"width_rate": 0.02, "rotation_rate": 0.02}
    result = gaussiandir.register(pair.fixed, pair.moving, shape=shape, motion=motion, **options)
    assert pair.error(result) < 1
    gaussians, grid = result.gaussians, pair.fixed_grid
    along_image = np.linalg.inv(grid.axes / grid.spacing) @ gaussians.axes / gaussians.widths[:, None, None]
    assert (np.abs(np.linalg.norm(along_image, axis=1) - 1).max() > 1e-3) == (shape != "isotropic")
    assert (np.abs(along_image * (1 - np.eye(3))).max() > 1e-3) == (shape == "rotated")
    assert (np.abs(gaussians.rotations - np.eye(3)).max() > 1e-3) == (motion == "rigid")


def test_the_paper_s_start_is_a_lattice_over_the_region(pair):
    result = gaussiandir.register(
        pair.fixed,
        pair.moving,
        preset="paper-cardiac",
        steps=300,
        centre_rate=0,
        density_interval=0,
        translation_rate=0.02,
    )
    gaussians = result.gaussians
    indices = pair.fixed_grid.world_to_index(gaussians.centres)
    assert len(gaussians) == 1000
    assert [len(np.unique(along.round(1))) for along in indices.T] == [10, 10, 10]
    assert pair.fixed_grid.contains(gaussians.centres).all()
    assert pair.error(result) < 0.5
    inner = np.linalg.norm(gaussians.centres - pair.fixed_grid.centre, axis=1) < 20
    true = pair.fixed_to_moving(gaussians.centres[inner]) - gaussians.centres[inner]
    assert (gaussians.translations[inner] * true).sum() / np.square(true).sum() == pytest.approx(1.2, abs=0.3)
