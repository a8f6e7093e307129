"""Angiograms against photographs, and small pictures."""

import numpy as np
import pytest
from PIL import Image
from support import real_data

from gaussiandir import NoReliableMatch, RegistrationWarning, register, register_retina
from gaussiandir.phantoms.fundus import phantom, phantom_pair
from gaussiandir.photograph import Matches, Photograph, resized
from gaussiandir.progress import Progress
from gaussiandir.results.photographs import Photographs
from gaussiandir.results.pixels import as_volume
from gaussiandir.retina.pipelines import gaussian
from gaussiandir.retina.pipelines.alignment import Alignment
from gaussiandir.retina.pipelines.registration import registered

SIZE = 256


@pytest.fixture(scope="module")
def eye():
    return phantom_pair(3, SIZE, shift=0.25, turn=8, modality="angiogram")


def error(carry, points, targets):
    return np.linalg.norm(carry(points) - targets, axis=1).mean()


def test_a_small_angiogram_is_registered_and_keeps_its_vessels_in_the_mosaic(eye, tmp_path):
    result = register_retina(eye.fixed, eye.moving[..., 0])
    assert result.status == "ok"
    assert result.report["vessel_check"]["polarity"] == {"fixed": "dark", "moving": "bright"}
    assert error(result.fixed_to_moving, eye.fixed_points, eye.moving_points) < 0.4
    result.save(tmp_path / "eye")
    left, top = result.report["mosaic"]["offset"]
    mosaic = np.asarray(Image.open(tmp_path / "eye/mosaic.png"))[top : top + SIZE, left : left + SIZE]
    is_photograph, is_angiogram = (mosaic == eye.fixed).all(axis=2), np.ptp(mosaic, axis=2) == 0
    assert (is_photograph | is_angiogram).all() and not is_photograph.all() and not is_angiogram.all()


def test_overlays_show_an_angiogram_by_its_vessels(eye):
    for pixels, on_vessels in ((eye.fixed, eye.fixed_points), (eye.moving, eye.moving_points)):
        drawn = Photographs(None).to_draw(as_volume(pixels))
        indices = np.rint(drawn.grid.world_to_index(np.pad(on_vessels, [(0, 0), (0, 1)]))).astype(int)
        assert drawn.array[tuple(indices.T)].mean() > 1


def test_the_general_method_points_to_the_retinal_one_where_it_is_in_doubt(eye, tmp_path):
    for name, pixels in {"a.png": eye.fixed, "b.png": eye.moving}.items():
        Image.fromarray(pixels).save(tmp_path / name)
    with pytest.warns(RegistrationWarning):
        result = register(tmp_path / "a.png", tmp_path / "b.png", transform="rigid")
    assert result.status != "ok" and "retina register" in result.warnings[0]


def test_an_early_frame_with_bright_arteries_and_dark_veins():
    early = phantom_pair(3, 384, shift=0.3, turn=8, modality="early angiogram")
    found = registered(gaussian.global_alignment, Photograph(early.fixed), Photograph(early.moving), Progress())
    assert found.moving.polarity == "mixed" and not found.cautions
    assert found.matches.misses(early.fixed_to_moving).mean() < 0.4


def test_every_pipeline_is_shown_dark_vessels_and_a_torn_map_is_still_doubted(eye):
    def torn(points):
        return eye.fixed_to_moving(points) + 10 * np.clip((points[..., 1:] - 0.65 * SIZE) / 20, 0, 1)

    def pipeline(_, moving, __):
        view = moving.view(SIZE)
        on_vessels = view.green[tuple(np.rint(view.from_photograph(eye.moving_points)).astype(int).T[::-1])]
        assert on_vessels.mean() < view.green[view.mask].mean() - 0.05
        return Alignment(torn, Matches(eye.fixed_points, eye.moving_points))

    assert registered(pipeline, Photograph(eye.fixed), Photograph(eye.moving), Progress()).cautions


@pytest.mark.parametrize("order", [1, -1])
def test_the_search_finds_a_narrower_angle_of_view(eye, order, monkeypatch):
    def nothing(*_):
        raise NoReliableMatch("no keypoints")

    monkeypatch.setattr(gaussian, "_by_keypoints", nothing)
    disc = np.hypot(*np.mgrid[-78:78, -78:78])[..., None] < 76
    wide, narrow = Photograph(eye.moving, "bright"), Photograph(eye.fixed[50:206, 50:206] * disc)
    points = np.array([[60.0, 70], [100, 60], [90, 100]])
    found = gaussian.global_alignment(*(narrow, wide)[::order], Progress())
    assert error(found.fixed_to_moving, *(points, eye.fixed_to_moving(points + 50))[::order]) < 1


def test_a_refusal_blames_another_eye_only_if_both_pictures_are_clear(eye):
    other = phantom(5, SIZE).pixels
    grain = np.random.default_rng(0).normal(0, 7, (SIZE, SIZE, 1)) * other.any(axis=2, keepdims=True)
    for fixed, reason in [
        (other, "different eyes"),
        (resized(other, (100, 100)), "px across in the fixed photograph"),
        (np.clip(other + grain, 0, 255).astype(np.uint8), "fixed photograph are too faint"),
    ]:
        with pytest.raises(NoReliableMatch, match=reason):
            register_retina(fixed, eye.moving)


def test_a_real_angiogram():
    fixed, moving = (real_data("fundus-multimodal") / f"eye043_{role}.jpg" for role in ("fixed", "moving"))
    result = register_retina(fixed, moving)
    landmarks = (np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1) for path in (fixed, moving))
    assert result.status == "ok" and error(result.fixed_to_moving, *landmarks) < 3
