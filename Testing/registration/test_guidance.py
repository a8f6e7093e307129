import json

import numpy as np
import pytest
import SimpleITK as sitk
from support import oblique_grid
from synthetic import QUICK, KnownPair, rigid, texture

import gaussiandir
from gaussiandir.commands.shell import main
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import apply
from gaussiandir.io.images.itk import image_of

pytestmark = pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")


def distances(result, fixed, moving):
    transform = result.transform
    return np.linalg.norm([transform.TransformPoint(point.tolist()) for point in fixed] - moving, axis=1)


@pytest.fixture(scope="module")
def first(pair):
    return gaussiandir.register(pair.fixed, pair.moving, **QUICK)


@pytest.fixture(scope="module")
def guided(pair, first):
    """One pair that asks for 3 mm more than the images show."""
    fixed = pair.fixed_grid.centre[None] + [12.0, 0, 0]
    moving = pair.fixed_to_moving(fixed) + np.array([0, 3.0, 0])
    result = gaussiandir.register(pair.fixed, pair.moving, refine=first, fixed_guidance=fixed, moving_guidance=moving)
    return result, fixed, moving


def test_a_refinement_obeys_its_points_and_leaves_distant_tissue_alone(pair, first, guided):
    result, fixed, moving = guided
    assert distances(result, fixed, moving).max() < 0.2
    assert result.report["jacobian"]["min"] > 0
    assert result.report["settings"] == first.report["settings"]
    points = pair.fixed_grid.points()[4:-4:2, 4:-4:3, 4:-4:3].reshape(-1, 3)
    far = points[np.linalg.norm(points - fixed, axis=1) > 42]
    assert len(far) > 100
    assert distances(result, far, first.fixed_to_moving(far)).max() < 0.05


def test_a_few_pairs_mend_a_spot_that_went_wrong(pair, first):
    spot, grid = pair.fixed_grid.centre, pair.fixed_grid
    bump = np.exp(-np.square(grid.points() - spot).sum(axis=-1, keepdims=True) / 300) * [9.0, 0, 0]
    wrong = sitk.CompositeTransform([first.transform, sitk.DisplacementFieldTransform(image_of(Volume(bump, grid)))])
    around = spot + np.random.default_rng(0).uniform(-8, 8, (50, 3))
    assert (
        np.linalg.norm([wrong.TransformPoint(p) for p in around.tolist()] - pair.fixed_to_moving(around), axis=1).mean()
        > 6
    )
    guides = spot + np.array([[0, 0, 0], [0, 9.0, 0], [0, -5.0, 7.0]])
    result = gaussiandir.register(
        pair.fixed,
        pair.moving,
        refine=wrong,
        fixed_guidance=guides,
        moving_guidance=pair.fixed_to_moving(guides),
        **QUICK,
    )
    assert distances(result, around, pair.fixed_to_moving(around)).mean() < 0.7


def test_guidance_settles_a_turn_that_the_images_leave_open():
    grid = oblique_grid((50, 52, 54), (1.8, 1.7, 1.6))
    offsets, points = grid.points() - grid.centre, KnownPair().points
    symmetric, turned = (
        image_of(Volume(texture(offsets) + texture(offsets * (-1, -1, 1)), grid)),
        apply(rigid((0, 0, 180)), points),
    )
    assert distances(gaussiandir.register(symmetric, symmetric, **QUICK), points, turned).mean() > 5
    guided = gaussiandir.register(symmetric, symmetric, fixed_guidance=points[:4], moving_guidance=turned[:4], **QUICK)
    assert distances(guided, points, turned).mean() < 0.6


def test_guidance_on_single_slices():
    grid = oblique_grid((1, 90, 100), (2.0, 0.9, 0.8))
    pair = KnownPair(grid, grid)
    images = [image[:, :, 0] for image in (pair.fixed, pair.moving)]
    fixed = np.array([images[0].TransformIndexToPhysicalPoint((50, 45))])
    result = gaussiandir.register(*images, fixed_guidance=fixed, moving_guidance=fixed + 3, **QUICK)
    assert distances(result, fixed, fixed + 3).max() < 0.2


def test_guidance_points_never_score_a_result(pair, guided, tmp_path):
    result, fixed, moving = guided
    result.save(tmp_path / "result")
    others = pair.points[np.linalg.norm(pair.points - fixed, axis=1) > 8][:5]
    start, true = np.insert(others, 2, fixed.round(1), 0), np.insert(pair.fixed_to_moving(others), 2, moving, 0)
    for each, lists in ((gaussiandir.load(tmp_path / "result"), (start, true)), (result.inverse(), (true, start))):
        scores = gaussiandir.evaluate(each, fixed_points=lists[0], moving_points=lists[1])
        assert (scores["guidance_rows"], scores["landmark_error"]["count"]) == ([3], 5)
        assert "1 of 6 pairs guided" in scores["warnings"][-1]
    with pytest.raises(gaussiandir.InputError, match="none can score"):
        gaussiandir.evaluate(result, fixed_points=fixed, moving_points=moving)


def test_the_command_refines_a_folder_and_keeps_its_earlier_pairs(pair, guided, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guided[0].save("before")
    new = pair.fixed_grid.centre[None] - [12.0, 0, 0]
    for name, image, points in (("a", pair.fixed, new), ("b", pair.moving, pair.fixed_to_moving(new) + 1)):
        sitk.WriteImage(image, f"{name}.nrrd")
        np.savetxt(f"{name}.csv", points, delimiter=",", header="x,y,z", comments="")
    command = ["register", "a.nrrd", "b.nrrd", "--fixed-guidance", "a.csv", "--moving-guidance", "b.csv"]
    assert main([*command, "--refine", "before", "--out", "before", "--overwrite"]) == 2
    assert main([*command, "--refine", "before", "--out", "after", "--fast"]) == 0
    report = json.loads((tmp_path / "after/report.json").read_text())
    fixed, moving = (np.array(report[role]["guidance"]) for role in ("fixed", "moving"))
    np.testing.assert_allclose(fixed, [new[0], guided[1][0]])
    assert distances(gaussiandir.load("after"), fixed, moving).max() < 0.3
    assert report["settings"]["effort"] == "fast"


def test_pairs_that_contradict_each_other_are_reported_and_do_not_fold(pair):
    fixed = pair.fixed_grid.centre + np.array([[0, 0, 0], [0.3, 0, 0]])
    moving = pair.fixed_to_moving(fixed) + np.array([[6, 0, 0], [-6, 0, 0]])
    result = gaussiandir.register(pair.fixed, pair.moving, fixed_guidance=fixed, moving_guidance=moving, **QUICK)
    assert result.status != "ok"
    assert "is missed by" in " ".join(result.warnings)
    assert result.report["jacobian"]["min"] > 0


def test_swapped_clicks_do_not_flip_a_slice_over():
    grid = oblique_grid((1, 20, 20), (2.0, 1.0, 1.0))
    corners = grid.index_to_world([[0, 2, 2], [0, 15, 3], [0, 6, 17]])
    turn = PointPairs(corners, corners[[0, 2, 1]]).rigid_fit(grid)[:3, :3]
    np.testing.assert_allclose(turn @ grid.axes[:, 0], grid.axes[:, 0], atol=1e-9)


def test_refining_does_not_clear_a_failure(pair, first, tmp_path):
    first.save(tmp_path / "old")
    (tmp_path / "old/report.json").write_text(json.dumps(first.report | {"status": "failed"}))
    guides = {"fixed_guidance": pair.points[:1], "moving_guidance": pair.fixed_to_moving(pair.points[:1])}
    result = gaussiandir.register(pair.fixed, pair.moving, refine=tmp_path / "old/transform.h5", **guides)
    assert result.status == "doubtful"
    assert "had failed" in result.warnings[-1]
    assert gaussiandir.register(pair.fixed, pair.moving, refine=result, **guides).status == "doubtful"
    started = gaussiandir.register(pair.fixed, pair.moving, initial_transform=tmp_path / "old/transform.h5", **QUICK)
    assert started.status == "doubtful" and "that of a failed registration" in started.warnings[-1]


def test_bad_guidance_is_refused(pair, first):
    inside = pair.points[:3]
    both = {"fixed_guidance": inside, "moving_guidance": inside}
    for options, words in [
        ({"fixed_guidance": inside}, "Give both"),
        (both | {"moving_guidance": inside[:2]}, "different lengths"),
        (both | {"moving_guidance": -inside}, "outside the moving image"),
        (dict.fromkeys(both, inside[:, :2]), "2 coordinates"),
        (dict.fromkeys(both, np.repeat(inside, 200, 0)), "at most 500"),
        ({"refine": first}, "guidance points"),
        (both | {"refine": first, "initial_transform": first.transform}, "Leave the initial transform out"),
    ]:
        with pytest.raises(gaussiandir.InputError, match=words):
            gaussiandir.register(pair.fixed, pair.moving, **options)
    with pytest.raises(gaussiandir.InputError, match="another fixed image"):
        gaussiandir.register(pair.moving, pair.fixed, refine=first, **both)
