import json

import cv2
import numpy as np
import pytest
import torch
import vessel_training
from support import real_data
from vessel_training import augmented

from gaussiandir.errors import Cancelled, InputError, NoReliableMatch
from gaussiandir.phantoms.fundus import phantom, phantom_pair
from gaussiandir.photograph import Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
from gaussiandir.retina.pipelines.eyeliner.segmentation import SHIPPED, VesselNet, encoded_network, read_network
from gaussiandir.retina.settings import RetinaSettings


def load(model=None):
    return load_pipeline(Choice(RetinaSettings(method="eyeliner", device="cpu"), model))


@pytest.fixture(scope="module")
def pair():
    return phantom_pair(0, 512, 0.2, 25)


@pytest.fixture(scope="module")
def eye():
    return phantom(0, 512)


@pytest.fixture(scope="module")
def alignment(pair):
    """The moving photograph is grey, dark, of 16 bits, and off the middle of a larger frame."""
    moving = np.pad(pair.moving[..., 1].astype(np.uint16) * 9, [(10, 0), (70, 30)], mode="edge")
    return load()(Photograph(pair.fixed), Photograph(moving), Progress())


def test_a_known_map_is_recovered(pair, alignment):
    errors = alignment.fixed_to_moving(pair.fixed_points) - [70, 10] - pair.moving_points
    assert np.linalg.norm(errors, axis=1).mean() < 0.7
    details = json.loads(json.dumps(alignment.details))
    assert details["matches"] >= details["fitted"] == len(alignment.matches) > 50


def test_matches_are_true_and_lie_on_vessels_outside_the_disc(pair, eye, alignment):
    assert np.median(alignment.matches.misses(lambda points: pair.fixed_to_moving(points) + np.array([70, 10]))) < 0.7
    columns, rows = np.rint(alignment.matches.fixed).astype(int).T
    assert cv2.dilate(eye.vessels.astype(np.uint8), np.ones((9, 9)))[rows, columns].mean() > 0.9
    assert not cv2.erode(eye.disc.astype(np.uint8), np.ones((15, 15)))[rows, columns].any()


def test_a_users_network_is_the_one_that_runs(pair, tmp_path):
    blind = VesselNet((2, 2))
    torch.nn.init.constant_(blind.head.bias, -100)
    (path := tmp_path / "blind.safetensors").write_bytes(encoded_network(blind, {}))
    with pytest.raises(NoReliableMatch):
        load(path)(Photograph(pair.fixed), Photograph(pair.moving), Progress())


def test_a_pickle_is_refused(tmp_path):
    torch.save(VesselNet((2, 2)).state_dict(), tmp_path / "unet.pt")
    with pytest.raises(InputError, match=r"not a safetensors file.*train_vessels"):
        load(tmp_path / "unet.pt")


def test_cancel_stops_the_work(pair):
    with pytest.raises(Cancelled):
        load()(Photograph(pair.fixed), Photograph(pair.moving), Progress(cancel=lambda: True))


def test_the_shipped_network_segments_a_photograph_that_it_was_not_trained_on():
    masks = [cv2.imread(str(real_data(f"vessels/30_{kind}.png")), 0) for kind in ("vessels", "disc")]
    example = vessel_training.labelled(cv2.imread(str(real_data("vessels/30.jpg")))[..., ::-1].copy(), *masks)
    dice = vessel_training.dice_scores(read_network(SHIPPED), example)
    assert dice["vessels"] > 0.72
    assert dice["disc"] > 0.8
    assert SHIPPED.stat().st_size < 2.5e6


def test_labels_follow_the_photograph_through_augmentation():
    stripe = np.zeros((300, 300), bool)
    stripe[60:160, 90:110] = True
    example = vessel_training.labelled(np.where(stripe, 10, 200).astype(np.uint8), stripe, ~stripe)
    changed = augmented(example, np.random.default_rng(0))
    vessel = changed.labels[..., 0] > 0.5
    beside = cv2.dilate(vessel.astype(np.uint8), np.ones((11, 11))).astype(bool) & ~vessel
    assert changed.view.green[vessel].mean() < 0.6 * changed.view.green[beside].mean()


@pytest.mark.slow
def test_training_learns_vessels_and_repeats_with_its_seed(eye):
    example = vessel_training.labelled(eye.pixels, eye.vessels, eye.disc)
    assert vessel_training.dice_scores(vessel_training.train([example], 60, 0), example)["vessels"] > 0.5
    assert len({encoded_network(vessel_training.train([example], 3, 1), {}) for _ in range(2)}) == 1
