import json

import cv2
import numpy as np
import pytest
import torch

from gaussiandir.errors import Cancelled, InputError, NoReliableMatch
from gaussiandir.phantoms.fundus import phantom_pair
from gaussiandir.photograph import Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
from gaussiandir.retina.pipelines.geoformer.network import SHIPPED, GeoFormer, encoded
from gaussiandir.retina.settings import RetinaSettings


def geoformer(model=None, **settings):
    return load_pipeline(Choice(RetinaSettings(method="geoformer", device="cpu", **settings), model))


@pytest.fixture(scope="module")
def views():
    return phantom_pair(1, 400, shift=0.2, turn=10)


def test_photographs_of_unlike_size_and_depth_align_nearly_as_well_as_a_homography_can(views):
    fixed = Photograph(np.pad(views.fixed, [(10, 0), (70, 30), (0, 0)]))
    moving = Photograph(cv2.resize(views.moving[..., 1], None, fx=2, fy=2).astype(np.uint16) * 100)
    points, wanted = np.add(views.fixed_points, [70, 10]), 2 * views.moving_points + 0.5
    alignment = geoformer()(fixed, moving, Progress())

    best = cv2.perspectiveTransform(points[None], cv2.findHomography(points, wanted)[0])[0]
    error, least = (np.linalg.norm(p - wanted, axis=1).mean() for p in (alignment.fixed_to_moving(points), best))
    assert error < least + 0.7
    # Coarse cells alone would miss by about 4 of these pixels.
    assert np.median(alignment.matches.misses(lambda p: 2 * views.fixed_to_moving(p - [70, 10]) + 0.5)) < 1.2
    details = json.loads(json.dumps(alignment.details))
    assert details["model"] == "geoformer.safetensors"
    assert details["guided_matches"] >= details["fine_matches"] >= details["kept_matches"] == len(alignment.matches)
    assert details["coarse_matches"] >= details["anchor_matches"] > 1000


def test_a_far_turned_gaze_is_matched_out_to_where_no_homography_follows_the_retina():
    views = phantom_pair(3, 400, shift=0.45, turn=40)
    alignment, published = (
        geoformer(**settings)(Photograph(views.fixed), Photograph(views.moving), Progress())
        for settings in ({}, {"last_fit": "homography"})
    )
    assert alignment.details["anchor_matches"] > 100
    assert np.percentile(alignment.matches.misses(views.fixed_to_moving), 95) < 1.5
    assert published.matches.misses(published.fixed_to_moving).max() > 3.5
    points = alignment.matches.fixed
    assert np.linalg.norm(alignment.fixed_to_moving(points) - views.fixed_to_moving(points), axis=1).max() < 1.5


@pytest.mark.slow
def test_a_blank_photograph_gives_too_little_to_fit(views):
    with pytest.raises(NoReliableMatch):
        geoformer()(Photograph(views.fixed), Photograph(np.zeros((300, 300), np.uint8)), Progress())


def test_it_can_be_cancelled(views):
    with pytest.raises(Cancelled):
        geoformer()(Photograph(views.fixed), Photograph(views.moving), Progress(cancel=lambda: True))


def test_the_users_model_replaces_the_shipped_one(views, tmp_path):
    blind = GeoFormer()
    torch.nn.init.zeros_(blind.backbone.coarse.weight)
    (tmp_path / "blind.safetensors").write_bytes(encoded(blind, {}))
    strip = Photograph(views.fixed[150:250, 50:350])
    with pytest.raises(NoReliableMatch, match="only 0 points"):
        geoformer(tmp_path / "blind.safetensors")(strip, strip, Progress())


def test_a_model_that_cannot_be_used_is_refused_with_a_remedy(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:-100])
    (tmp_path / "misshapen").write_bytes(encoded(torch.nn.Linear(2, 2), {}))
    for name, cause in (("absent", "not a file"), ("cut", "damaged"), ("misshapen", "damaged")):
        with pytest.raises(InputError, match=f"{cause}.*train_geoformer"):
            geoformer(tmp_path / name)
