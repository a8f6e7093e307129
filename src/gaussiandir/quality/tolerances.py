"""Measures against the tolerances of AAPM TG-132, and what they add up to."""

from collections.abc import Mapping, Sequence
from typing import Any

from gaussiandir.geometry.grid import Grid
from gaussiandir.results.summary import Row

PASS, DOUBTFUL, FAIL, NOT_ASSESSED, NO_TOLERANCE = "pass", "doubtful", "fail", "not assessed", "no tolerance"
LEAST_DICE = 0.8
LANDMARKS, DICE, SURFACE = "Landmark error, mean", "Dice", "Surface distance, mean"
CONSISTENCY, FOLDING = "Inverse consistency, mean", "Folded voxels"

Check = dict[str, Any]


def largest_voxel_side(*grids: Grid) -> float:
    """A single slice's thickness does not count, as nothing moves through it."""
    return max(float(grid.spacing[grid.free_axes].max()) for grid in grids)


def _check(measure: str, unit: str, limit: float | None, value: float | None, **details: Any) -> Check:
    """Without a value, a check is not assessed if it has a `reason`, and otherwise fails."""
    if details.get("reason"):
        outcome = NOT_ASSESSED
    elif limit is None:
        outcome = NO_TOLERANCE
    else:
        is_met = value is not None and (value >= limit if measure == DICE else value <= limit)
        outcome = PASS if is_met else FAIL
    blank = {"structure": None, "before": None, "reason": None}
    return {"measure": measure, **blank, **details, "value": value, "unit": unit, "limit": limit, "outcome": outcome}


def checks_of(measures: Mapping[str, Any], why_no_consistency: str) -> list[Check]:
    """With no `tolerance` among the measures, as for photographs, only folding is judged."""
    unit, voxel = measures["unit"], measures["tolerance"]
    dice = None if voxel is None else LEAST_DICE
    if error := measures["landmark_error"]:
        checks = [_check(LANDMARKS, unit, voxel, error["mean"], before=measures["landmark_error_before"]["mean"])]
    else:
        checks = [_check(LANDMARKS, unit, voxel, None, reason="No landmarks were given.")]
    for measure, key, its_unit, limit in ((DICE, "dice", "", dice), (SURFACE, "mean_surface_distance", unit, voxel)):
        checks += [
            _check(measure, its_unit, limit, each["after"][key], before=each["before"][key], structure=each["name"])
            for each in measures["structures"]
        ] or [_check(measure, its_unit, limit, None, reason="No structures were given.")]
    if consistency := measures["inverse_consistency"]:
        checks.append(_check(CONSISTENCY, unit, voxel, consistency["mean"]))
    else:
        checks.append(_check(CONSISTENCY, unit, voxel, None, reason=why_no_consistency))
    return [*checks, _check(FOLDING, "%", 0, measures["jacobian"]["folded_percent"])]


def verdict_of(checks: Sequence[Check], status: str, warnings: Sequence[str]) -> str:
    """A pass needs landmarks or structures: a wrong transform can be smooth, and consistent too."""
    if status == "failed" or any(check["outcome"] == FAIL for check in checks):
        return FAIL
    if not any(check["outcome"] == PASS for check in checks if check["measure"] in (LANDMARKS, DICE, SURFACE)):
        return NOT_ASSESSED
    return DOUBTFUL if warnings or status == "doubtful" else PASS


def headline(verdict: str, checks: Sequence[Check], status: str) -> str:
    """The verdict in a sentence or two."""
    outcomes = [check["outcome"] for check in checks]
    judged, missing = outcomes.count(PASS) + outcomes.count(FAIL), outcomes.count(NOT_ASSESSED)
    if status == "failed":
        return "The registration failed its own checks. Do not use this result."
    if verdict == FAIL:
        return f"Outside tolerance in {outcomes.count(FAIL)} of {judged} assessed measures."
    if verdict == NOT_ASSESSED:
        has_tolerances = checks[0]["limit"] is not None
        cause = "no landmarks or structures were given" if has_tolerances else "photographs have no agreed tolerances"
        return f"Accuracy was not assessed: {cause}."
    said = f"Within tolerance in all {judged} assessed measures" + (f"; {missing} not assessed" if missing else "")
    return said + (", but there are warnings." if verdict == DOUBTFUL else ".")


def check_rows(checks: Sequence[Check]) -> list[Row]:
    rows = []
    for check in checks:
        name, unit = check["measure"] + (f" ({check['structure']})" if check["structure"] else ""), check["unit"]
        value = "lost in warping" if check["value"] is None else f"{check['value']:.3g} {unit}".strip()
        limit = "" if check["limit"] is None else f" (limit {check['limit']:.3g} {unit}".rstrip() + ")"
        rows.append((check["outcome"], f"{name}: {check['reason'] or value + limit}"))
    return rows
