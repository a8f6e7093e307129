import numpy as np
import pytest

from gaussiandir import InputError
from gaussiandir.dense.gaussian_refiner import GaussianRefiner
from gaussiandir.dense.plan import TileNeeds, planned
from gaussiandir.dense.settings import DenseSettings

GIB = 2**30
NETWORK = TileNeeds(36, 700 << 20, 120)
QUARTER, FULL = (169, 540, 640), (676, 2160, 2560)


def plan(shape, memory=4 * GIB, cores=2, needs=NETWORK, **settings):
    return planned(shape, needs, DenseSettings(**settings), memory, cores, remote=False)


def test_only_large_jobs_get_a_cluster_and_only_huge_results_are_ome_zarr():
    plans = [plan(shape) for shape in ((114, 80, 132), QUARTER, FULL)]
    assert [(each.workers, each.is_large) for each in plans] == [(0, False), (2, False), (2, True)]
    assert np.all(np.array(plans[0].tile) >= (114, 80, 132))


def test_memory_limits_the_workers_and_the_tiles():
    assert [plan(FULL, memory * GIB, cores=16).workers for memory in (2, 4, 64)] == [0, 2, 16]
    assert np.prod(plan(FULL, 4 * GIB).tile) < np.prod(plan(FULL, 8 * GIB).tile)


def test_a_wide_halo_shrinks_only_where_it_would_be_most_of_the_work_or_not_fit():
    wide = TileNeeds(76, 700 << 20, 115, least_halo=36)
    plans = plan((114, 80, 132), needs=wide, tile=48), plan(FULL, needs=wide), plan(FULL, needs=wide, tile=128)
    assert [each.halo for each in plans] == [76, 36, 36]
    assert min(plans[1].tile) >= 96


def test_the_gaussian_engine_gets_the_same_tiles_on_any_computer_and_more_workers():
    plans = [plan(FULL, memory * GIB, cores=16, needs=GaussianRefiner.needs) for memory in (2, 4, 64)]
    assert len({each.tile for each in plans}) == 1
    assert [each.workers for each in plans] == [1, 3, 16]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": GIB // 2}, "too little"),
        ({"workers": 8}, "fewer workers"),
        ({"tile": 512}, "smaller tile"),
        ({"storage": "files"}, "store it as ome-zarr"),
    ],
)
def test_what_cannot_fit_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan(FULL, **options)
