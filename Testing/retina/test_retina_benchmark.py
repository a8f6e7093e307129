import numpy as np
import pytest

from gaussiandir.retina.benchmark.measures import Outcome, grouped, judged_means, success_curves, summary


def outcome(errors, category="", status="ok", ncc=0.9, seconds=1.0):
    return Outcome("pair", category, "gaussian", status, "", np.array(errors, float), 40.0, ncc, seconds)


OUTCOMES = [outcome([0, 5, 10, 25], "A"), outcome([12.5, 30], "left"), outcome([2, 2.5], "S", "failed", 0.3, 4.0)]


def test_both_definitions_against_values_worked_by_hand():
    # The failed pair lay within 3 px before registration, and still misses every threshold.
    assert summary(grouped(OUTCOMES))[0] == pytest.approx(
        {
            "group": "All",
            "method": "gaussian",
            "pairs": 3,
            "failed": 1,
            "mean_error": (10 + 21.25 + 2.25) / 3,
            "sd_error": np.sqrt((14**2 + 121**2 + 107**2) / 2) / 12,
            "median_error": 10,
            "unregistered_error": 40,
            "success_per_landmark": (3 / 4 + 0 + 0) / 3,
            "auc_per_landmark": ((1 + 0.8 + 0.6 + 0) / 4 + (0.5 + 0) / 2 + 0) / 3,
            "success_per_pair": 1 / 3,
            "auc_per_pair": (15 + 4 + 0) / 25 / 3,
            "ncc": 0.7,
            "seconds": 2,
        },
    )
    assert judged_means(OUTCOMES).tolist() == [10, 21.25, np.inf]


def test_the_curves_enclose_the_areas():
    row = summary(grouped(OUTCOMES))[0]
    assert success_curves(OUTCOMES, np.arange(0.005, 25, 0.01))[0].mean() == pytest.approx(row["auc_per_landmark"])
    assert success_curves(OUTCOMES, np.arange(1, 26))[1].mean() == pytest.approx(row["auc_per_pair"])


def test_a_pair_without_a_class_counts_only_overall():
    rows = summary(grouped([*OUTCOMES, outcome([1])]))
    assert [(row["group"], row["pairs"]) for row in rows] == [
        ("All", 4),
        ("Class S", 1),
        ("Class A", 1),
        ("Class left", 1),
    ]
    assert (rows[2]["mean_error"], rows[2]["sd_error"]) == (10, None)
