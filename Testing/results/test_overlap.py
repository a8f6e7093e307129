import json

import numpy as np
import pytest
import SimpleITK as sitk
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.itk import image_of
from gaussiandir.results.overlap import label_overlap

GRID = oblique_grid(spacing=(2.5, -1.5, 1.2))


def ball(radius, offset=(0, 0, 0), grid=GRID):
    return Volume((np.linalg.norm(grid.points() - grid.centre - offset, axis=-1) < radius).astype(np.uint8), grid)


def test_agrees_with_simpleitk_in_both_orders():
    first, second = ball(12), ball(8, (4, -3, 2))
    measures = sitk.LabelOverlapMeasuresImageFilter()
    measures.Execute(image_of(first), image_of(second))
    a, b = (sitk.LabelContour(image_of(volume), fullyConnected=False) for volume in (first, second))
    hausdorff = sitk.HausdorffDistanceImageFilter()
    hausdorff.Execute(a, b)
    distances = []
    for source, target in ((a, b), (b, a)):
        to_target = sitk.SignedMaurerDistanceMap(target, squaredDistance=False, useImageSpacing=True)
        distances.append(np.abs(sitk.GetArrayFromImage(to_target))[sitk.GetArrayFromImage(source) > 0])
    expected = {
        "dice": measures.GetDiceCoefficient(1),
        "mean_surface_distance": np.concatenate(distances).mean(),
        "hausdorff_95": max(np.percentile(one_way, 95) for one_way in distances),
        "hausdorff": hausdorff.GetHausdorffDistance(),
    }
    assert label_overlap(first, second)["labels"]["1"] == pytest.approx(expected, rel=1e-5)
    assert label_overlap(second, first)["labels"]["1"] == pytest.approx(expected, rel=1e-5)


def test_concentric_discs_are_apart_by_their_radii_difference():
    grid = Grid((1, 110, 150), np.array([[0, 0, 0.2], [0, 0.3, 0], [1, 0, 0]]), np.zeros(3), 2)
    scores = label_overlap(ball(14, grid=grid), ball(10, grid=grid))["labels"]["1"]
    assert scores["dice"] == pytest.approx(2 * 100 / (100 + 196), abs=0.01)
    assert scores["mean_surface_distance"] == pytest.approx(4, abs=0.15)
    assert scores["hausdorff"] == pytest.approx(4, abs=0.3)


def test_hundreds_of_huge_neighbouring_ids_stay_apart():
    ids = 2**60 + np.arange(20 * 26, dtype=np.uint64).reshape(20, 26, 1)
    fixed = np.broadcast_to(ids, GRID.shape)
    warped = fixed.astype(np.int64)
    warped[..., -5:] = 0
    result = label_overlap(Volume(fixed, GRID), Volume(warped, GRID))
    assert list(result["labels"]) == [str(label) for label in ids.ravel()]
    assert result["mean_dice"] == pytest.approx(2 * 26 / (26 + 31))
    assert [scores["hausdorff"] for scores in result["labels"].values()] == pytest.approx([5 * 1.2] * ids.size)


def test_a_label_in_one_map_scores_zero_unless_left_out():
    fixed, warped = ball(8), Volume(ball(8).array.astype(np.float32), GRID)
    warped.array[0, 0, 0] = 7
    result = json.loads(json.dumps(label_overlap(fixed, warped)))
    assert result["mean_dice"] == 0.5
    assert result["labels"]["7"] == {"dice": 0, "mean_surface_distance": None, "hausdorff_95": None, "hausdorff": None}
    assert label_overlap(fixed, warped, labels=np.array([1]))["mean_dice"] == 1


@pytest.mark.parametrize("value", [0.5, np.nan, np.inf])
def test_values_that_are_not_whole_are_refused(value):
    with pytest.raises(InputError, match="warped label map holds values that are not whole"):
        label_overlap(ball(8), Volume(np.where(ball(8).array, value, 0), GRID))


def test_other_grids_blank_maps_and_unknown_labels_are_refused():
    with pytest.raises(InputError, match="different grids"):
        label_overlap(ball(8), ball(8, grid=oblique_grid()))
    with pytest.raises(InputError, match="no labels"):
        label_overlap(ball(0), ball(0))
    with pytest.raises(InputError, match="Label 4 is in neither"):
        label_overlap(ball(8), ball(8), labels=[1, 4])
