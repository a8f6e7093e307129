import cv2
import numpy as np
import pytest
import torch
import transformers

from gaussiandir.errors import InputError
from gaussiandir.photograph import Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
from gaussiandir.retina.pipelines.eyeliner import lightglue, pipeline
from gaussiandir.retina.pipelines.eyeliner.segmentation import Segmentation
from gaussiandir.retina.settings import RetinaSettings

# A whole number of SuperPoint's cells, so that even random weights find the same points again.
SHIFT = np.array([40, -20])


def load(matcher):
    return load_pipeline(Choice(RetinaSettings(method="eyeliner", device="cpu"), matcher=matcher))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.manual_seed(0)
    detector = transformers.SuperPointConfig(
        encoder_hidden_sizes=[8] * 4, decoder_hidden_size=32, descriptor_decoder_dim=32, initializer_range=0.2
    )
    config = transformers.LightGlueConfig(
        keypoint_detector_config=detector, descriptor_dim=32, num_hidden_layers=2, num_attention_heads=1
    )
    network = transformers.LightGlueForKeypointMatching(config)
    # Untrained, it is sure of nothing. This makes it pair the descriptors that are most alike.
    network.match_assignment_layers[-1].final_projection.weight.data = 100 * torch.eye(32)
    network.match_assignment_layers[-1].matchability.bias.data[:] = 10
    for layer in network.transformer_layers:
        for mlp in (layer.self_mlp, layer.cross_mlp):
            mlp.fc2.weight.data[:] = 0
    network.save_pretrained(path := tmp_path_factory.mktemp("lightglue"))
    return path


def test_a_shift_is_recovered_from_keypoints_on_vessels_outside_the_disc(folder, monkeypatch):
    vessels = (cv2.GaussianBlur(np.random.default_rng(0).random((640, 640)), (0, 0), 5) > 0.51).astype(np.float32)
    disc = np.zeros((640, 640), bool)
    disc[200:400, 100:300] = True
    maps = iter([(vessels, disc), (np.roll(vessels, SHIFT, (1, 0)), disc & False)])
    monkeypatch.setattr(pipeline, "segment", lambda _, view: Segmentation(view, *next(maps)))
    monkeypatch.setattr(lightglue, "MOST_KEYPOINTS", 400)
    photograph = Photograph(np.ones((641, 641), np.uint8))
    alignment = load(folder)(photograph, photograph, Progress())
    points = np.array([[200.0, 450], [450, 200]])
    np.testing.assert_allclose(alignment.fixed_to_moving(points), points + SHIFT, atol=0.5)
    columns, rows = np.rint(alignment.matches.fixed).astype(int).T
    assert not disc[rows, columns].any()
    assert alignment.details["matcher"] == str(folder)
    assert 400 >= alignment.details["matches"] > alignment.details["on_vessels_outside_disc"] > 50


@pytest.mark.parametrize("blank", [(0, 0), (0, 1), (1, 0)])
def test_maps_without_keypoints_give_no_matches(folder, blank):
    matcher, view = load(folder).matcher, Photograph(np.ones((64, 64), np.uint8)).view(64)
    # Where nothing shows, every one of a cell's 65 scores is alike.
    matcher.network.keypoint_detector.keypoint_decoder.keypoint_threshold = 0.02
    spot = np.pad(np.ones((8, 8), np.float32), 28)
    matches, counts = matcher(*(Segmentation(view, spot * shown, spot < 0) for shown in blank))
    assert tuple(count > 0 for count in counts.values()) == blank
    assert len(matches) == 0


def test_superpoint_alone_is_refused(tmp_path):
    transformers.SuperPointConfig().save_pretrained(tmp_path)
    with pytest.raises(
        InputError, match=r"not LightGlue with SuperPoint.*ETH-CVG/lightglue_superpoint.*as the matcher"
    ):
        load(tmp_path)
