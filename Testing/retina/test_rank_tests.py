from math import exp, inf

import numpy as np
import pytest

from gaussiandir.retina.benchmark.measures import compare_methods


def compared(**errors):
    return compare_methods({name: np.array(values, float) for name, values in errors.items()})


def test_a_constant_order_gives_the_textbook_values():
    steps = np.arange(1, 9)
    tests = compared(a=2 * steps, b=steps, c=3 * steps)
    # Rank sums 8, 16 and 24: 12 / (8 × 3 × 4) × 896 − 96, whose tail with two degrees of freedom is exp(−x / 2).
    assert (tests["friedman"]["statistic"], tests["friedman"]["p"]) == pytest.approx((16, exp(-8)))
    assert "rough" in tests["friedman"]["note"]
    assert [row["conclusion"] for row in tests["wilcoxon"]] == ["b is better", "a is better", "b is better"]
    for row in tests["wilcoxon"]:
        assert (row["statistic"], row["p"], row["corrected_p"]) == pytest.approx((0, 2 / 256, 6 / 256))


def test_a_failure_outranks_every_other_difference_and_two_failures_tie():
    (row,) = compared(a=[1, 1, 1, 1, 1, inf, inf], b=[2, 3, 4, 5, 900, 1, inf])["wilcoxon"]
    # The one loss has rank 6, and 14 of the 64 subsets of 1..6 sum to 6 or less.
    assert (row["wins"], row["losses"], row["ties"], row["statistic"]) == (5, 1, 1, 6)
    assert (row["p"], row["conclusion"]) == (pytest.approx(2 * 14 / 64), "no difference shown")
    assert compared(a=[inf] * 4, b=[900] * 4, c=[1] * 4)["friedman"]["statistic"] == pytest.approx(8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("errors", "note", "conclusions"),
    [
        ({"a": [1, 2]}, "three methods", set()),
        ({"a": [1, 2, 3, 4, 5], "b": [2, 4, 6, 8, 10]}, "three methods", {"too few pairs to tell"}),
        ({"a": [1], "b": [2], "c": [inf]}, "two pairs", {"too few pairs to tell"}),
        ({name: [1, inf, 3] for name in "abc"}, "tie on every pair", {"every pair ties"}),
    ],
)
def test_tests_that_cannot_decide_say_so(errors, note, conclusions):
    tests = compared(**errors)
    assert tests["friedman"]["p"] is None
    assert note in tests["friedman"]["note"]
    assert {row["conclusion"] for row in tests["wilcoxon"]} == conclusions
