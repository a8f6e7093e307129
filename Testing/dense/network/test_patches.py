import numpy as np
import torch
from dense_support import mottled

from gaussiandir.dense.inputs import intensity_range, scaled
from gaussiandir.dense.network.patches import PatchSource, draw_pair
from gaussiandir.dense.network.training import diffusion, known_warp_loss, unsupervised_loss
from gaussiandir.dense.settings import TrainingSettings


def test_patches_come_from_where_the_edges_are():
    volume = np.zeros((40, 48, 160), np.float32)
    volume[..., 90:] = mottled((40, 48, 70))
    source = PatchSource([volume], TrainingSettings(patch=24, batch_size=12))
    assert (source.batch(0).clean.flatten(1) > 0).float().mean(1).min() > 0.4


def test_a_step_s_batch_follows_from_the_seed_alone():
    def source(seed):
        return PatchSource([mottled((32, 32, 32))], TrainingSettings(patch=24, generated=0.5, seed=seed))

    used = source(0)
    assert not torch.equal(used.batch(0).seen, used.batch(1).seen)
    assert torch.equal(used.batch(1).seen, source(0).batch(1).seen)
    assert not torch.equal(used.batch(1).seen, source(1).batch(1).seen)


def test_the_loss_is_lowest_at_the_true_flow():
    volume = mottled((64, 64, 64))
    pair = draw_pair(np.random.default_rng(3), volume, volume, np.full(3, 32.0), 32)
    (truth,) = pair.flows
    flows = [share * truth for share in (-1, 0, 0.5, 1, 1.5)]
    for losses in (
        [unsupervised_loss(flow, pair.clean, 0.2) for flow in flows],
        [known_warp_loss(flow, truth, pair.clean) for flow in flows],
    ):
        assert losses[0] > losses[1] > losses[2] > losses[3] < losses[4]


def test_diffusion_is_the_mean_squared_slope():
    flow = torch.zeros(1, 3, 5, 6, 7)
    flow[:, 1] = 0.3 * 2 * torch.arange(7)
    assert torch.allclose(diffusion(flow), torch.tensor(0.3**2 / 3))


def test_a_few_very_bright_or_missing_voxels_leave_the_contrast_alone():
    tissue = 100 + 200 * mottled((30, 30, 30))
    spoilt = tissue.copy()
    spoilt[0, :4], spoilt[1, 0] = 65535, np.nan
    values = scaled(spoilt, intensity_range(spoilt))
    assert (values.min(), values.max()) == (0, 1)
    assert values[2:].std() > scaled(tissue, intensity_range(tissue))[2:].std() / 5
