"""The few figures of a result that a cohort's summary shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaussiandir.workflows.evaluate import evaluate
from gaussiandir.workflows.result import Result


def own_figures(report: Mapping[str, Any]) -> dict[str, Any]:
    """What is known without ground truth."""
    return {
        "status": report["status"],
        "unit": report.get("unit", "mm"),
        "similarity": report["similarity"]["after"],
        "similarity_before": report["similarity"]["before"],
        "min_jacobian": report["jacobian"]["min"],
        "folded_percent": report["jacobian"]["folded_percent"],
        "seconds": report["timings"]["total"],
        "warnings": report["warnings"],
    }


def true_figures(result: Result, truth: Mapping[str, Path], voxel_indices: bool) -> dict[str, Any]:
    if not truth:
        return {"notes": []}
    scores = evaluate(result, voxel_indices=voxel_indices, **truth)
    figures: dict[str, Any] = {}
    notes = [warning for warning in scores["warnings"] if warning not in result.warnings]
    if result.status == "failed":
        notes.append("The scores only show how far off this failed result is.")
    if error := scores.get("landmark_error"):
        before = scores["landmark_error_before"]["mean"]
        figures.update(landmark_error=error["mean"], landmark_error_before=before, landmark_error_max=error["max"])
        if error["mean"] > before:
            notes.append("The landmarks are further apart than before registration.")
    if overlap := scores.get("overlap"):
        before, lowest = scores["overlap_before"]["mean_dice"], min(own["dice"] for own in overlap["labels"].values())
        figures.update(dice=overlap["mean_dice"], dice_before=before, dice_min=lowest)
        if overlap["mean_dice"] < before:
            notes.append("The labels overlap less than before registration.")
        if unpaired := scores["unpaired_labels"]:
            listed = ", ".join(map(str, unpaired[:10])) + " and more" * (len(unpaired) > 10)
            notes.append(f"Labels in one map only are not scored: {listed}.")
    return figures | {"notes": notes}
