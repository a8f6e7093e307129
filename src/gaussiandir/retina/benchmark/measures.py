"""The benchmark's measures for one pair and for groups, and the rank tests of whether methods differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

_LEVEL = 0.05
_FEW_PAIRS = 10
SUCCESS_PIXELS, AUC_PIXELS = 12.5, 25
ALL = "All"
_RATES = "success_per_landmark", "auc_per_landmark", "success_per_pair", "auc_per_pair"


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


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method on one pair. `errors` are those of each landmark; a failed pair has its unregistered ones."""

    name: str
    category: str
    method: str
    status: str
    reason: str
    errors: np.ndarray
    unregistered_error: float
    ncc: float
    seconds: float | None

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def judged_errors(self) -> np.ndarray:
        """What thresholds and ranks see: a failure misses them all, even if its photographs lay close already."""
        return np.full(len(self.errors), np.inf) if self.failed else self.errors

    def row(self) -> dict[str, Any]:
        judged = self.judged_errors
        return {
            "name": self.name,
            "class": self.category,
            "method": self.method,
            "status": self.status,
            "mean_error": float(self.errors.mean()),
            "unregistered_error": self.unregistered_error,
            "success_per_landmark": float(np.mean(judged < SUCCESS_PIXELS)),
            "auc_per_landmark": float(np.mean(np.maximum(1 - judged / AUC_PIXELS, 0))),
            "success_per_pair": float(judged.mean() < SUCCESS_PIXELS),
            "auc_per_pair": float(np.mean(judged.mean() < np.arange(1, AUC_PIXELS + 1))),
            "ncc": self.ncc,
            "seconds": self.seconds,
            "reason": self.reason,
            "landmark_errors": self.errors.tolist(),
        }


# By group and then by method, with the pairs in one order.
Groups = dict[str, dict[str, list[Outcome]]]


def grouped(outcomes: Sequence[Outcome]) -> Groups:
    """All pairs, then FIRE's classes from easy to hard, then any others."""
    present = dict.fromkeys(outcome.category for outcome in outcomes if outcome.category)
    ordered = dict.fromkeys([*(category for category in "SPA" if category in present), *present])
    groups: Groups = {ALL: {}, **{f"Class {category}": {} for category in ordered}}
    for outcome in outcomes:
        for group in (ALL, f"Class {outcome.category}") if outcome.category else (ALL,):
            groups[group].setdefault(outcome.method, []).append(outcome)
    return groups


def summary(groups: Groups) -> list[dict[str, Any]]:
    return [
        {"group": group, "method": method, **_summarised(outcomes)}
        for group, methods in groups.items()
        for method, outcomes in methods.items()
    ]


def _summarised(outcomes: list[Outcome]) -> dict[str, Any]:
    rows = [outcome.row() for outcome in outcomes]
    errors = [row["mean_error"] for row in rows]
    seconds = [outcome.seconds for outcome in outcomes if outcome.seconds is not None]
    return {
        "pairs": len(rows),
        "failed": sum(outcome.failed for outcome in outcomes),
        "mean_error": float(np.mean(errors)),
        "sd_error": float(np.std(errors, ddof=1)) if len(rows) > 1 else None,
        "median_error": float(np.median(errors)),
        **{key: float(np.mean([row[key] for row in rows])) for key in ("unregistered_error", *_RATES, "ncc")},
        "seconds": float(np.mean(seconds)) if seconds else None,
    }


def statistics(groups: Groups) -> list[dict[str, Any]]:
    return [
        {"group": group, **compare_methods({method: judged_means(each) for method, each in methods.items()})}
        for group, methods in groups.items()
    ]


def judged_means(outcomes: list[Outcome]) -> np.ndarray:
    return np.array([outcome.judged_errors.mean() for outcome in outcomes])


def success_curves(outcomes: list[Outcome], thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of landmarks, and of pairs, under each threshold."""
    landmarks = np.mean([(each.judged_errors[:, None] < thresholds).mean(axis=0) for each in outcomes], axis=0)
    return landmarks, (judged_means(outcomes)[:, None] < thresholds).mean(axis=0)
