"""Measures against their tolerances, what they add up to, and the grades among which a reviewer chooses."""

from collections.abc import Mapping, Sequence
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.quality.tolerances import Tolerances

PASS, DOUBTFUL, FAIL, NOT_ASSESSED = "pass", "doubtful", "fail", "not assessed"
NO_TOLERANCE, GUIDED = "no tolerance", "guided"
LANDMARKS, DICE, SURFACE = "Landmark error, mean", "Dice", "Surface distance, mean"
CONSISTENCY, FOLDING = "Inverse consistency, mean", "Folded voxels"
# TG-132's levels of uncertainty, from 0 up.
GRADES = (
    ("Whole scan aligned", "The anatomy agrees within 1 mm everywhere."),
    ("Locally aligned", "The area of interest is undistorted, and agrees within 1 mm."),
    ("Usable with risk of deformation", "It is aligned locally, but should not be the only basis of a target."),
    ("Usable for diagnosis only", "Its geometry is unreliable, but it may roughly locate a lesion."),
    ("Alignment not acceptable", "The anatomy could not be aligned. Do not use it."),
)
_KEYS = {
    LANDMARKS: "landmark_error",
    DICE: "dice",
    SURFACE: "surface_distance",
    CONSISTENCY: "inverse_consistency",
    FOLDING: "folded_percent",
}

Check = dict[str, Any]


def checked_grade(grade: object) -> int | None:
    if grade is not None and str(grade) not in map(str, range(len(GRADES))):
        raise InputError(f"`grade` cannot be {grade!r}. Give 0 (whole scan aligned) to 4 (not acceptable).")
    return None if grade is None else int(str(grade))


def checks_of(measures: Mapping[str, Any], tolerances: Tolerances, why_no_consistency: str) -> list[Check]:
    def check(measure: str, value: float | None = None, is_guide: bool = False, **details: Any) -> Check:
        """Without a value, it is not assessed if it has a `reason`, and otherwise fails."""
        details = {"structure": None, "before": None, "reason": None} | details
        limit = tolerances.limit(_KEYS[measure], details["structure"], details["before"])
        if details["reason"] or is_guide:
            outcome = GUIDED if is_guide else NOT_ASSESSED
        elif limit is None:
            outcome = NO_TOLERANCE
        else:
            is_met = value is not None and (value >= limit if measure == DICE else value <= limit * (1 + 1e-6))
            outcome = PASS if is_met else FAIL
        unit = {DICE: "", FOLDING: "%"}.get(measure, measures["unit"])
        is_narrowed = limit != tolerances.limit(_KEYS[measure], details["structure"])
        judged = {"value": value, "unit": unit, "limit": limit, "is_narrowed": is_narrowed, "outcome": outcome}
        return {"measure": measure, **details, **judged}

    if error := measures["landmark_error"]:
        checks = [check(LANDMARKS, error["mean"], before=measures["landmark_error_before"]["mean"])]
    else:
        checks = [check(LANDMARKS, reason="No landmarks were given.")]
    none = "No structure is drawn on both images." if measures["one_sided_structures"] else "No structures were given."
    for measure, key in ((DICE, "dice"), (SURFACE, "mean_surface_distance")):
        checks += [
            check(measure, each["after"][key], each["is_guide"], before=each["before"][key], structure=each["name"])
            for each in measures["structures"]
        ] or [check(measure, reason=none)]
    if consistency := measures["inverse_consistency"]:
        checks.append(check(CONSISTENCY, consistency["mean"]))
    else:
        checks.append(check(CONSISTENCY, reason=why_no_consistency))
    return [*checks, check(FOLDING, measures["jacobian"]["folded_percent"])]


def _evidence(checks: Sequence[Check]) -> set[str]:
    return {check["outcome"] for check in checks if check["measure"] in (LANDMARKS, DICE, SURFACE)}


def verdict_of(checks: Sequence[Check], status: str, cautions: Sequence[str]) -> str:
    """A pass needs landmarks or structures: a wrong transform can be smooth, and consistent too."""
    if status == "failed" or any(check["outcome"] == FAIL for check in checks):
        return FAIL
    if PASS not in _evidence(checks):
        return NOT_ASSESSED
    return DOUBTFUL if cautions or status == "doubtful" else PASS


def headline(verdict: str, checks: Sequence[Check], status: str, doubts: Sequence[str]) -> str:
    """The verdict in a sentence, and then the error map's `doubts`."""
    outcomes = [check["outcome"] for check in checks]
    judged, missing = outcomes.count(PASS) + outcomes.count(FAIL), outcomes.count(NOT_ASSESSED)
    every = "both" if judged == 2 else f"all {judged}"
    if status == "failed":
        return "The registration failed its own checks. Do not use this result."
    if verdict == FAIL:
        said = f"Outside tolerance in {outcomes.count(FAIL)} of {judged} assessed measures."
    elif verdict == NOT_ASSESSED:
        causes = {
            NO_TOLERANCE: "pictures have no agreed tolerances",
            GUIDED: "the only structures are those that guided the registration",
            NOT_ASSESSED: "no landmarks or structures were given for both images",
        }
        found = _evidence(checks) | ({NO_TOLERANCE} if checks[0]["limit"] is None else set())
        said = f"Accuracy was not assessed: {next(cause for key, cause in causes.items() if key in found)}."
    elif doubts:
        said = f"Not passed, although {every} assessed measures are met."
    else:
        said = f"Within tolerance in {every} assessed measures" + (f"; {missing} not assessed" if missing else "")
        said += ", but there are warnings." if verdict == DOUBTFUL else "."
    return " ".join([said, *doubts])
