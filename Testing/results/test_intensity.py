import json

import numpy as np
import pytest
from scipy.stats import entropy

from gaussiandir.results.intensity import scores, tally


def test_tiles_add_up_to_the_scores_of_the_whole():
    random = np.random.default_rng(0)
    fixed = random.integers(60_000, 60_100, (30, 50, 70), np.uint16)
    warped = (random.normal(0, 20, fixed.shape) - fixed).astype(np.float32)
    warped[3, 4], warped[20, 1, :5] = np.nan, np.inf
    ranges = (60_010, 60_074), (-60_100, -59_972)
    tiles = [np.s_[:, :, :9], np.s_[:, :, 9:], np.s_[:0]]
    found = scores(json.loads(json.dumps([tally(fixed[tile], warped[tile], *ranges) for tile in tiles])))

    pair = [image[np.isfinite(warped)].astype(float) for image in (fixed, warped)]
    joint = np.histogram2d(*(np.clip(values, *ends) for values, ends in zip(pair, ranges, strict=True)), 32, ranges)[0]
    information = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint.ravel())
    assert found == pytest.approx({"correlation": np.corrcoef(*pair)[0, 1], "mutual_information": information}, 1e-9)


def test_four_equal_classes_that_match_share_two_bits():
    image = np.arange(400) % 4
    found = scores([tally(image, 3 - image, (0, 3), (0, 3))])
    assert found == pytest.approx({"correlation": -1, "mutual_information": 2 * np.log(2)})


@pytest.mark.parametrize(("value", "ends"), [(0.1, (0, 0.7)), (0.1, (0.1, 0.1)), (np.nan, (0, 1))])
def test_a_blank_image_scores_nothing(value, ends):
    found = scores([tally(np.arange(999.0), np.full(999, value), (0, 999), ends)])
    assert found == pytest.approx({"correlation": 0, "mutual_information": 0})
