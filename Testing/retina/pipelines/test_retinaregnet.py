import json

import numpy as np
import pytest
import torch
import transformers
from scipy import ndimage
from scipy.spatial.distance import pdist

from gaussiandir.errors import Cancelled, InputError, NoReliableMatch
from gaussiandir.phantoms.fundus import phantom_pair
from gaussiandir.photograph import Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
from gaussiandir.retina.pipelines.retinaregnet import matching
from gaussiandir.retina.pipelines.retinaregnet import pipeline as retinaregnet
from gaussiandir.retina.pipelines.retinaregnet.matching import FeatureMap
from gaussiandir.retina.settings import RetinaSettings

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32, "patch_size": 8}


@pytest.fixture(autouse=True)
def small_views(monkeypatch):
    monkeypatch.setattr(retinaregnet, "_PATCHES_ACROSS", 24)


def load(model=None):
    return load_pipeline(Choice(RetinaSettings(method="retinaregnet", device="cpu"), model))


@pytest.mark.slow
def test_dinov2_recovers_a_known_map_between_photographs_of_different_sizes():
    try:
        pipeline = load()
    except InputError as error:
        if "hub cannot be reached" not in str(error):
            raise
        pytest.skip("needs facebook/dinov2-small from the Hugging Face hub")
    pair = phantom_pair(0, 512, 0.15, 5)
    moving = np.pad(pair.moving, [(10, 0), (70, 30), (0, 0)], mode="edge")
    alignment = pipeline(Photograph(pair.fixed), Photograph(moving), Progress())
    errors = alignment.fixed_to_moving(pair.fixed_points) - [70, 10] - pair.moving_points
    assert np.linalg.norm(errors, axis=1).mean() < 1.5
    assert np.median(alignment.matches.misses(lambda points: pair.fixed_to_moving(points) + np.array([70, 10]))) < 2
    details = json.loads(json.dumps(alignment.details))
    assert details["model"] == "facebook/dinov2-small"
    assert details["cubic"]["points"] > details["cubic"]["after_round_trip"] >= len(alignment.matches) > 100


@pytest.mark.parametrize("name", ["Dinov2Model", "Dinov2WithRegistersModel", "ViTForImageClassification"])
def test_a_spot_shows_in_the_cells_that_lie_on_it(name, tmp_path):
    torch.manual_seed(0)
    architecture = getattr(transformers, name)
    architecture(architecture.config_class(**TINY)).save_pretrained(tmp_path)
    extractor = load(tmp_path).extractor
    picture = np.zeros((extractor.size, extractor.size, 3), np.float32)
    plain = extractor.features(picture, Progress())
    picture[41, 102] = 100
    change = np.linalg.norm(extractor.features(picture, Progress()).values - plain.values, axis=2)
    cells = np.column_stack(np.unravel_index(np.argsort(change, axis=None)[-4:], change.shape))[:, ::-1]
    # The four 8 px patches that hold the spot start at x = 96 or 100, and y = 36 or 40.
    assert sorted(plain.pixels(cells).tolist()) == [[99.5, 39.5], [99.5, 43.5], [103.5, 39.5], [103.5, 43.5]]


def test_a_blank_photograph_has_no_match_and_cancel_stops_the_work(tmp_path):
    transformers.Dinov2Model(transformers.Dinov2Config(**TINY)).save_pretrained(tmp_path)
    pipeline, blank, asked = load(tmp_path), Photograph(np.zeros((200, 200), np.uint8)), []
    with pytest.raises(NoReliableMatch):
        pipeline(blank, blank, Progress())
    with pytest.raises(Cancelled):
        pipeline(blank, blank, Progress(lambda fraction, _: asked.append(fraction), lambda: len(asked) > 2))
    assert max(asked) < 0.3


def test_another_architecture_is_refused_by_name(tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"architecture is resnet.*facebook/dinov2-small"):
        load(tmp_path)


def test_matches_fall_between_cells_and_those_with_no_partner_do_not_return():
    random = np.random.default_rng(0)
    values = ndimage.gaussian_filter(random.standard_normal((50, 50, 48), np.float32), (1, 1, 0), mode="wrap")
    moved = ndimage.shift(values, (-2.3, 10.4, 0), mode="grid-wrap")
    everywhere, left = np.ones((200, 200), bool), np.tile(np.arange(200) < 120, (200, 1))
    points = random.uniform(20, 150, (300, 2))
    maps = FeatureMap(values, 4, 1.5), FeatureMap(moved, 4, 1.5)
    matches = matching.round_trip_matches(points, *maps, everywhere, left)
    misses = matches.misses(lambda fixed: fixed + 4 * np.array([10.4, -2.3]))
    assert len(matches) > 80
    assert np.median(misses) < 0.4
    assert np.mean(matches.fixed[:, 0] > 90) < 0.02


def test_sift_points_keep_their_distance_and_the_seed_decides_the_rest():
    flat = 4 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((184, 184)), 2)
    mask = np.tile(np.arange(184) < 100, (184, 1))
    first, again, other = (matching.control_points(flat, mask, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert pdist(first[:-1000]).min() > 2
    assert first[:, 0].max() < 100
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
