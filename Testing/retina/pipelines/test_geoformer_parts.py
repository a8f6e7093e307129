import numpy as np
import pytest
import torch
from geoformer_pairs import warped_pair, widened
from geoformer_training import training_steps
from scipy.ndimage import gaussian_filter, map_coordinates

from gaussiandir.phantoms.fundus import phantom
from gaussiandir.photograph import Photograph, flattened
from gaussiandir.retina.pipelines.geoformer.network import (
    SHIPPED,
    Attention,
    Features,
    GeoFormer,
    mutual_best,
    read_network,
)


@pytest.fixture(scope="module")
def photograph():
    return Photograph(phantom(2, 300).pixels)


@pytest.fixture(scope="module")
def retina(photograph):
    return widened(photograph)


def test_untrained_attention_changes_nothing():
    tokens = torch.randn(5, 32)
    assert torch.equal(Attention(32)(tokens, torch.randn(7, 32)), tokens)


def test_only_confident_cells_that_choose_each_other_match():
    confidence = torch.tensor([[0.1, 0.6, 0.0], [0.2, 0.5, 0.0], [0.0, 0.0, 0.05], [0.3, 0.0, 0.0]])
    assert mutual_best(confidence.log(), 0.1).tolist() == [[0, 1], [3, 0]]


def test_a_guided_cell_sees_just_five_by_five_cells_around_where_it_is_expected():
    random = torch.Generator().manual_seed(0)
    places = 8.0 * np.argwhere(np.ones((12, 12)))
    fixed, moving = (Features(torch.randn(144, 64, generator=random), places, None) for _ in range(2))
    moving.tokens.requires_grad_()
    guided, _ = read_network(SHIPPED).guided(fixed, moving, np.zeros((0, 2), int), np.add(places, [41, 23]))
    assert guided.tokens.isfinite().all()
    guided.tokens[0].sum().backward()
    seen = places[moving.tokens.grad.abs().sum(1).numpy() > 0]
    assert len(seen) == 25
    assert seen.mean(axis=0).tolist() == [40, 24]


@pytest.mark.parametrize("seed", range(3))
def test_a_training_pair_lines_up_under_its_map_and_its_rim_stays_still(retina, seed):
    pair = warped_pair(retina, np.random.default_rng(seed))
    np.testing.assert_array_equal(pair.fixed.mask, pair.moving.mask)
    fixed, moving = (gaussian_filter(flattened(view), 1) for view in (pair.fixed, pair.moving))
    points = np.argwhere(pair.fixed.mask)[::7, ::-1]
    points = points[np.linalg.norm(pair.fixed_to_moving(points) - 288, axis=1) < 270]
    mapped = pair.fixed_to_moving(points)
    exact, *others = (
        np.corrcoef(fixed[points[:, 1], points[:, 0]], map_coordinates(moving, (mapped + offset).T[::-1], order=1))[
            0, 1
        ]
        for offset in ([0, 0], [1, 0], [-1, 0], [0, 1], [0, -1])
    )
    assert exact > max(0.5, *others)


@pytest.mark.slow
def test_training_lowers_every_loss(photograph):
    torch.manual_seed(0)
    losses = np.array(list(training_steps(GeoFormer(), [photograph], 24, seed=0)))
    assert (losses[-8:].mean(axis=0) < 0.9 * losses[:2].mean(axis=0)).all()
