import numpy as np
import pytest
from dicom_support import write_series
from support import oblique_grid
from synthetic import KnownPair, texture

import gaussiandir
from gaussiandir.gaussian.survey.survey import survey
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on

GRID = oblique_grid((40, 64, 70), (2.2, 1.5, 1.4))
OFFSETS = GRID.points() - GRID.centre
ALONG = OFFSETS @ (GRID.axes / GRID.spacing)
RADIUS, BODY = np.hypot(ALONG[..., 1], ALONG[..., 2]), texture(OFFSETS)


def surveyed(values, tags=None, **options):
    return survey(Volume(values.astype(np.float32), GRID), None, tags or Tags(), 0, **options)


def shown(found):
    return mask_on(found.field_of_view or Volume(np.ones(found.grid.shape, bool), found.grid), GRID)


def test_the_outline_of_a_stripped_organ_is_anatomy():
    found = surveyed(BODY)
    assert (found.left_out, found.field_of_view) == ((), None)
    assert shown(found)[BODY > 0].all()


@pytest.mark.parametrize(
    ("depth", "fill", "words"),
    [
        (8 - ALONG[..., 2], 0, "space past a cut"),
        (ALONG[..., 0] + 0.2 * ALONG[..., 1] + 10, 0, "space past a cut"),
        (10 - ALONG[..., 1], 350, "space past a cut"),
        (24 - RADIUS, 0, "a round rim"),
        (np.abs(ALONG[..., 1]) + np.abs(ALONG[..., 2]) - 15, -3000, "padding"),
    ],
    ids=["square cut", "tilted cut", "constant block", "cone", "padding of any shape"],
)
def test_what_was_not_measured_is_left_out_and_leaves_no_edge(depth, fill, words):
    found = surveyed(np.where(depth > 0, BODY, fill))
    assert words in found.left_out
    assert not shown(found)[(depth < -1.5) & (BODY > 0)].any()
    assert shown(found)[(depth > 4) & (BODY > 0)].all()
    assert found.image.array.min() >= BODY.min()
    assert surveyed(np.where(depth > 0, BODY, fill), whole=True).left_out == ()


def test_padding_at_the_value_of_air_does_not_make_an_mr_scan_a_ct():
    magnitude = np.abs(BODY / 5 + np.random.default_rng(0).normal(0, 4, GRID.shape)).round()
    padded = surveyed(np.where(RADIUS < 44, magnitude, -1024))
    assert padded.modality == "other" and "padding" in padded.left_out
    sharp_ct = surveyed(np.where(BODY > 0, 30 + BODY / 10, -1024))
    assert sharp_ct.modality == "ct" and "padding" not in sharp_ct.left_out


def test_the_couch_becomes_air_and_a_lung_behind_a_thin_wall_stays():
    values = np.where(BODY > 0, BODY / 4 - 150, -1000)
    lung = np.linalg.norm(ALONG - (0, 0, 20), axis=-1) < 11
    couch = np.abs(ALONG[..., 1] - 44) < 1
    found = surveyed(np.select([lung, couch], [-820, 200], values))
    assert (found.modality, found.left_out) == ("ct", ("the couch",))
    assert (found.image.array[mask_on(Volume(lung, GRID), found.grid)] == -820).all()
    assert (found.image.array[mask_on(Volume(couch, GRID), found.grid)] == -1000).all()


def test_a_round_phantom_is_no_cone_beam():
    noise = np.random.default_rng(0).normal(0, 10, GRID.shape)
    assert not surveyed(np.where(RADIUS < 35, noise + 300 * (RADIUS < 9), -1000)).is_cone_beam


@pytest.mark.parametrize(
    ("values", "tag", "modality"),
    [
        (np.where(BODY > 0, BODY / 4 - 150, -1000), "", "ct"),
        (BODY, "", "other"),
        (BODY, "CT", "other"),
        (BODY, "MR", "mr"),
        (BODY, "PT", "pet"),
        (BODY > 500, "", "mask"),
    ],
)
def test_the_modality_follows_from_values_and_tags(values, tag, modality):
    assert surveyed(values, Tags(tag)).modality == modality


def test_a_pixel_padding_value_holds_no_tissue_back(tmp_path):
    """The padding is in the tissue's own range and has no regular shape, so only the tag can tell."""
    shift, padded = np.array([4.0, 0, 0]), np.abs(ALONG[..., 1]) ** 0.7 + np.abs(ALONG[..., 2]) ** 0.7 > 12
    for name, by in (("fixed", 0), ("moving", shift)):
        values = np.where(padded, 1, texture(OFFSETS - by).round().clip(2))
        write_series(Volume(values.astype(np.int16), GRID), tmp_path / name, Modality="MR", PixelPaddingValue=1)
    result = gaussiandir.register(tmp_path / "fixed", tmp_path / "moving")
    points = KnownPair().points
    assert np.linalg.norm(result.fixed_to_moving(points) - points - shift, axis=1).mean() < 0.2
    assert "padding" in result.report["choices"]["left_out"]
