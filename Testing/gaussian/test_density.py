import numpy as np
import pytest
from support import oblique_grid
from synthetic import QUICK

import gaussiandir
from gaussiandir.gaussian.backends.interface import AdamState
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.optimiser import cloned_and_pruned, rate_factors
from gaussiandir.gaussian.plan import resolved


def after_one_round(**settings):
    """Gaussian 3 has a large gradient and 5 has none; 39 has none either, but is not being fitted."""
    rows = Gaussians.of(np.arange(120.0).reshape(40, 3), 2.0, np.arange(40.0)[:, None]).rows
    rates, squares = np.ones_like(rows), np.ones_like(rows)
    squares[3], squares[[5, 39]], rates[39] = 100, 0, 0
    state = AdamState(rows, rates, rows - 1, rows + 1, rows * 0, rows * 0, squares)
    free = np.array([False, True, True])
    plan = resolved(gaussiandir.Settings(**settings), oblique_grid())
    return Gaussians(cloned_and_pruned(state, plan, free, np.random.default_rng(0)).rows)


def test_large_gradients_clone_and_small_ones_prune():
    gaussians = after_one_round()
    assert gaussians.translations[:, 0].tolist() == [*range(5), *range(6, 40), 3]
    assert gaussians.widths[-1] == 2
    assert (gaussians.centres[-1] != gaussians.centres[3]).tolist() == [False, True, True]


def test_cloning_stops_at_the_cap():
    assert after_one_round(max_gaussians=39).translations[:, 0].tolist() == [*range(5), *range(6, 40)]


def test_the_thresholds_change_the_count_in_a_real_fit(pair):
    def count(**settings):
        return len(
            gaussiandir.register(pair.fixed, pair.moving, **QUICK | {"density_interval": 30} | settings).gaussians
        )

    assert (
        count(clone_threshold=1e6, prune_threshold=0.5)
        < count(density_interval=0)
        < count(clone_threshold=1.5, prune_threshold=0)
    )


def test_rates_warm_up_then_decay_as_a_cosine():
    factors = rate_factors(20_000, 0.1)
    assert factors[[999, 9999, 19_999]] == pytest.approx([0.5, 0.5, 0], abs=0.005)
    assert np.argmax(factors) == 1999
