"""Whether methods differ over the same cases: Friedman's test, and Wilcoxon's for each two."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

_LEVEL = 0.05
_FEW_PAIRS = 10


def compare_methods(errors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """From each method's error on each case, which is infinite for a failure. A test that cannot be made has p None."""
    couples = list(combinations(errors, 2))
    return {
        "friedman": _friedman(np.array(list(errors.values()))),
        "wilcoxon": [_wilcoxon(first, second, errors, len(couples)) for first, second in couples],
    }


def _friedman(table: np.ndarray) -> dict[str, Any]:
    methods, cases = table.shape
    for applies, reason in (
        (methods < 3, "it needs three methods"),
        (cases < 2, "it needs two pairs"),
        ((table == table[0]).all(), "the methods tie on every pair"),
    ):
        if applies:
            return {"statistic": None, "p": None, "note": f"Not made, as {reason}."}
    test = stats.friedmanchisquare(*stats.rankdata(table, axis=0))
    note = f"With {_FEW_PAIRS} pairs or fewer, this p is rough." if cases <= _FEW_PAIRS else ""
    return {"statistic": float(test.statistic), "p": float(test.pvalue), "note": note}


def _wilcoxon(first: str, second: str, errors: Mapping[str, np.ndarray], comparisons: int) -> dict[str, Any]:
    differ = errors[first] != errors[second]
    gains = errors[second][differ] - errors[first][differ]
    # The gap between a failure and a success outranks every other.
    widest = np.abs(gains[np.isfinite(gains)]).max(initial=0) + 1
    gains = np.clip(gains, -widest, widest)
    row = {"first": first, "second": second}
    counts = {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum()), "ties": int((~differ).sum())}
    if not len(gains):
        return {**row, **counts, "statistic": None, "p": None, "corrected_p": None, "conclusion": "every pair ties"}
    test = stats.wilcoxon(gains)
    corrected = min(float(test.pvalue) * comparisons, 1.0)
    if 2 * 0.5 ** len(gains) * comparisons >= _LEVEL:  # even if one method won every time
        conclusion = "too few pairs to tell"
    elif corrected >= _LEVEL:
        conclusion = "no difference shown"
    else:
        conclusion = f"{first if np.sign(gains) @ stats.rankdata(np.abs(gains)) > 0 else second} is better"
    figures = {"statistic": float(test.statistic), "p": float(test.pvalue), "corrected_p": corrected}
    return {**row, **counts, **figures, "conclusion": conclusion}
