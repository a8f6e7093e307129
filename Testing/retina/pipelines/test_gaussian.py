"""The default pipeline, and the check that every pipeline's result has to pass."""

import cv2
import numpy as np
import pytest
from retina_spoiling import SPOILERS
from support import real_data

from gaussiandir import NoReliableMatch, register_retina
from gaussiandir.phantoms.fundus import phantom, phantom_pair
from gaussiandir.photograph import Matches, Photograph
from gaussiandir.progress import Progress
from gaussiandir.retina.pipelines import gaussian
from gaussiandir.retina.pipelines.alignment import Alignment
from gaussiandir.retina.pipelines.gaussian import global_alignment
from gaussiandir.retina.pipelines.registration import registered

SIZE = 512


@pytest.fixture(scope="module")
def eye():
    return phantom_pair(2, SIZE, shift=0.3, turn=8)


def error(carry, points, targets):
    return np.linalg.norm(carry(points) - targets, axis=1).mean()


def test_photographs_of_unlike_size_colour_and_depth(eye):
    moving = cv2.resize(eye.moving[..., 1], None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC).astype(np.uint16) * 7
    result = register_retina(np.pad(eye.fixed, [(10, 0), (70, 30), (0, 0)]), moving)
    assert result.status == "ok"
    assert error(result.fixed_to_moving, np.add(eye.fixed_points, [70, 10]), 1.5 * eye.moving_points + 0.25) < 0.4
    assert result.report["jacobian"]["min"] > 0


def test_the_gaussians_follow_a_bulge_that_the_global_model_cannot(eye):
    def bulge(points):
        return points + 4 * np.exp(-np.square(points - eye.fixed_points[1]).sum(axis=-1, keepdims=True) / 3200)

    places = bulge(np.dstack(np.mgrid[:SIZE, :SIZE][::-1])).astype(np.float32)
    fixed, near = cv2.remap(eye.fixed, places, None, cv2.INTER_CUBIC), eye.fixed_points[1:2]
    smooth = global_alignment(Photograph(fixed), Photograph(eye.fixed), Progress()).fixed_to_moving
    assert error(smooth, near, bulge(near)) > 2
    assert error(register_retina(fixed, eye.fixed).fixed_to_moving, near, bulge(near)) < 1


@pytest.mark.parametrize("spoiler", ["darkened", "hazy", "turned", "with_lesions"])
def test_a_spoilt_photograph(eye, spoiler):
    moving, targets = SPOILERS[spoiler](eye.moving / np.float32(255), eye.moving_points, np.random.default_rng(0))
    found = global_alignment(Photograph(eye.fixed), Photograph(moving.clip(0, 1).astype(np.float32)), Progress())
    assert error(found.fixed_to_moving, eye.fixed_points, targets) < 0.0043 * SIZE  # FIRE's 12.5 px of 2912


def test_the_search_finds_any_turn_without_keypoints(eye, monkeypatch):
    def nothing(*_):
        raise NoReliableMatch("no keypoints")

    monkeypatch.setattr(gaussian, "_by_keypoints", nothing)
    found = global_alignment(Photograph(eye.fixed), Photograph(eye.moving[::-1, ::-1].copy()), Progress())
    assert found.details["start"] == "search"
    assert error(found.fixed_to_moving, eye.fixed_points, SIZE - 1 - eye.moving_points) < 0.6


def half(pixels, left):
    return pixels * ((np.arange(SIZE) < 0.45 * SIZE) if left else (np.arange(SIZE) > 0.55 * SIZE))[:, None]


@pytest.mark.parametrize(
    ("photographs", "reason"),
    [
        (lambda eye: (eye.fixed, phantom(5, SIZE).pixels), "different eyes"),
        (lambda eye: (eye.fixed, eye.moving[:, ::-1]), "different eyes"),
        (lambda eye: (half(eye.fixed, True), half(eye.fixed, False)), "overlap|different parts"),
        (lambda eye: (eye.fixed * 0, eye.moving), "fixed photograph is blank"),
        (lambda eye: (eye.fixed, np.random.default_rng(0).integers(0, 255, (SIZE, SIZE), np.uint8)), "no vessels"),
    ],
    ids=["another eye", "mirrored", "no overlap", "blank", "noise"],
)
def test_unrelated_photographs_are_refused(eye, photographs, reason):
    with pytest.raises(NoReliableMatch, match=reason):
        register_retina(*photographs(eye))


def judged(eye, fixed_to_moving):
    alignment = Alignment(fixed_to_moving, Matches(eye.fixed_points, eye.moving_points))
    return registered(lambda *_: alignment, Photograph(eye.fixed), Photograph(eye.moving), Progress())


def test_the_check_passes_the_truth_doubts_a_near_miss_and_refuses_a_wrong_map(eye):
    assert not judged(eye, eye.fixed_to_moving).cautions
    assert "px apart" in judged(eye, lambda points: eye.fixed_to_moving(points) + 2).cautions[0]
    with pytest.raises(NoReliableMatch, match="agree in only"):
        judged(eye, lambda points: eye.fixed_to_moving(points) + 25)
    with pytest.raises(NoReliableMatch, match="mirrors"):
        judged(eye, lambda points: points * [-1, 1] + [SIZE, 0])


def test_the_check_doubts_a_map_that_is_wrong_in_one_part(eye):
    def torn(points):
        return eye.fixed_to_moving(points) + 20 * np.clip((points[..., 1:] - 0.65 * SIZE) / 40, 0, 1)

    assert judged(eye, torn).cautions


@pytest.mark.parametrize("name", ["A01", "P01"])
def test_real_photographs(name):
    folder = real_data("fundus")
    row = next(line.split(",") for line in (folder / "pairs.csv").read_text().splitlines() if line.startswith(name))
    result = register_retina(folder / row[1], folder / row[2])
    assert result.status == "ok"
    assert error(result.fixed_to_moving, *(np.loadtxt(folder / f, delimiter=",", skiprows=1) for f in row[3:5])) < 3.3
