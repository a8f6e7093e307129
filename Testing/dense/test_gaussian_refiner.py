from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from dense_support import BentPair, mottled
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import real_data

import gaussiandir
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of


class RippledPair(BentPair):
    """With ripples too, which are too fine for the small copies."""

    def moved(self, indices):
        return super().moved(indices) + 0.9 * np.sin(indices[..., [2, 0, 1]] / 4.5)


@pytest.fixture(scope="module")
def pair():
    return RippledPair((64, 64, 112), shift=(2, -3, 4))


@pytest.fixture(autouse=True)
def two_levels(monkeypatch):
    monkeypatch.setattr("gaussiandir.dense.levels.SMALL_VOXELS", 100_000)


def share_left(pair, result):
    return pair.share_left(result.fixed_to_moving(pair.points))


def test_tiles_find_what_the_small_copies_miss_and_leave_no_seams(pair, monkeypatch):
    tiled = gaussiandir.register_dense(pair.fixed, pair.moving, tile=32)
    assert (tiled.status, tiled.report["model"]["name"], tiled.report["network"]["passes"]) == ("ok", "gaussian", 1)
    assert tiled.report["detail"]["correlation"] > 0.8
    monkeypatch.setattr("gaussiandir.dense.gaussian_refiner.GaussianRefiner.schedule", lambda *_: [])
    assert share_left(pair, tiled) < 0.5 * share_left(pair, gaussiandir.register_dense(pair.fixed, pair.moving))

    field = sitk.GetArrayFromImage(tiled.displacement_field())[8:-8, 8:-8]
    bends = np.abs(np.diff(field[:, :, ::2], 2, axis=2)).mean(axis=(0, 1, 3))
    assert bends[[14, 15, 30, 31]].max() < 1.3 * bends[8:-8].max(
        where=(np.arange(8, len(bends) - 8) + 3) % 16 > 3, initial=0
    )


def test_two_contrasts_are_refined_too_but_not_by_a_network(pair):
    inverted = image_of(Volume(3000 - pair.arrays[1], pair.grid))
    refined = gaussiandir.register_dense(pair.fixed, inverted)
    with pytest.warns(gaussiandir.RegistrationWarning, match="network did not run"):
        skipped = gaussiandir.register_dense(pair.fixed, inverted, model="dense")
    assert (refined.status, refined.report["detail"]) == ("ok", None)
    assert share_left(pair, refined) < 0.8 * share_left(pair, skipped)


def test_levels_finer_than_the_moving_volume_are_not_fitted(pair, monkeypatch):
    monkeypatch.setattr("gaussiandir.dense.levels.SMALL_VOXELS", 15_000)
    result = gaussiandir.register_dense(pair.fixed, sitk.BinShrink(pair.moving, (2, 2, 2)))
    assert result.report["network"]["passes"] == 1
    assert share_left(pair, result) < 0.15


@pytest.mark.parametrize(
    ("columns", "words"),
    [(112, "share almost no detail"), (56, "(almost no detail|does not match)"), (36, "does not match, though")],
)
def test_detail_that_only_the_finest_level_shows_decides_the_status(pair, columns, words):
    def grain(seed):
        values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=pair.grid.shape), 0.9)
        return values - ndimage.gaussian_filter(values, 1.3)

    tissue, other = 1 + 2 * ndimage.gaussian_filter(mottled(pair.grid.shape), 2.5), grain(1)
    other[..., :columns] = grain(2)[..., :columns]
    images = [image_of(Volume((tissue + each).astype(np.float32), pair.grid)) for each in (grain(1), other)]
    with pytest.warns(gaussiandir.RegistrationWarning, match=words):
        result = gaussiandir.register_dense(*images)
    assert result.status == "doubtful"
    assert pair.grid.world_to_index(np.array(result.report["detail"]["worst_place"]))[2] < columns + 8


def test_noise_at_the_finest_level_is_no_reason_for_doubt(pair):
    tissue, random = 1 + 2 * ndimage.gaussian_filter(mottled(pair.grid.shape), 2.5), np.random.default_rng(0)
    images = [image_of(Volume(random.normal(tissue, 0.05).astype(np.float32), pair.grid)) for _ in range(2)]
    assert gaussiandir.register_dense(*images).status == "ok"


def test_the_end_of_the_moving_volume_is_no_reason_for_doubt():
    pair = BentPair((64, 64, 112), shift=(2, -3, 4))
    result = gaussiandir.register_dense(pair.fixed, pair.moving[:70])
    assert (result.status, result.report["detail"]["poor_percent"]) == ("ok", 0)


def test_a_job_that_resumes_with_other_tiles_keeps_nothing_of_the_first_fit(tmp_path, pair):
    stages = []
    run = partial(gaussiandir.register_dense, pair.fixed, pair.moving, tmp_path)
    with pytest.raises(gaussiandir.Cancelled):
        run(tile=48, progress=lambda _, stage: stages.append(stage), cancel=lambda: "Checking the result" in stages)
    assert run(tile=64).report["resumed_tasks"] == 0


def test_patches_that_overlap_need_a_network(pair):
    with pytest.raises(gaussiandir.InputError, match="for networks"):
        gaussiandir.register_dense(pair.fixed, pair.moving, model="gaussian", tiling="overlap")


@pytest.mark.slow
def test_a_turned_hemisphere_gets_the_atlas_labels_of_its_whole_brain(monkeypatch):
    monkeypatch.undo()
    brain, atlas, labels = (
        sitk.ReadImage(real_data(f"mouse-microscopy/{name}.nii.gz"))
        for name in ("lightsheet", "allen_template", "allen_labels")
    )
    brain = sitk.BinShrink(brain, (2, 2, 2))
    half = brain[:, :, :57]
    turn = Rotation.from_euler("xyz", (50, -110, 20), degrees=True).as_matrix()
    half.SetDirection((turn @ np.reshape(half.GetDirection(), (3, 3))).ravel().tolist())
    carried = []
    for image in (brain, half):
        result = gaussiandir.register_dense(image, atlas)
        assert result.status == "ok"
        carried.append(sitk.GetArrayFromImage(sitk.Resample(labels, image, result.transform, sitk.sitkNearestNeighbor)))
    whole = carried[0][:57]
    assert np.mean((whole == carried[1])[whole > 0]) > 0.7
    # White matter is bright in this brain. Allen's ids are those of the corpus callosum's body and genu.
    values, is_callosum = sitk.GetArrayFromImage(brain), np.isin(carried[0], (484682516, 1108))
    around = ndimage.binary_dilation(is_callosum, iterations=3) & ~is_callosum
    assert values[is_callosum].mean() > 1.1 * values[around].mean()
