"""A swapped registration that the user supplies, and whether it is evidence about the result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.io.report import ROLES, described_grid, is_linear
from gaussiandir.io.result_members import REG_METHOD
from gaussiandir.quality.consistency import Comparison
from gaussiandir.workflows.report.defined import DefinedMapping
from gaussiandir.workflows.report.repeats import Repeats, swapped_failure
from gaussiandir.workflows.result import Result

# Of a voxel: no second registration comes this close at half of the points. Two matrices agree far better than fields.
_NUMERICAL, _NUMERICAL_IF_LINEAR = 0.01, 3e-4


def supplied(result: Result, swapped: Result, points: np.ndarray, notes: list[str]) -> Repeats:
    """`points` lie in the fixed anatomy."""
    notes += _checked_direction(result.report, swapped.report)
    if result.report.get("method") != swapped.report.get("method"):
        return Repeats(
            reason="The swapped registration comes from another method, so it is no evidence about this one."
        )
    grid, back = described_grid(result.report["fixed"]), DefinedMapping(swapped)
    misses = Comparison(DefinedMapping(result), (), back).round_trip(points[:: len(points) // 5000 + 1])
    misses = misses[np.isfinite(misses)]
    limit = _NUMERICAL_IF_LINEAR if is_linear(result.report) else _NUMERICAL
    is_exact = len(misses) and np.median(misses) < limit * grid.spacing[grid.free_axes].min()
    if is_exact or bool(result.report.get("inverted")) != bool(swapped.report.get("inverted")):
        return Repeats(reason="The swapped transform is a computed inverse, not a registration in that direction.")
    if result.report.get("preset") != swapped.report.get("preset"):
        notes.append("The swapped registration used another preset.")
    notes += swapped_failure(swapped.report)
    return Repeats(moving_to_fixed=back)


def _checked_direction(own: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """What is left in doubt. The phases of one scan share a grid, so that alone does not tell."""
    paths, others = ([report[role].get("path") for role in ROLES] for report in (own, other))
    is_same_way = paths == others and all(paths) and paths[0] != paths[1]
    sides = [(own[role], other[opposite]) for role, opposite in zip(ROLES, ROLES[::-1], strict=True)]
    is_other_series = any(a["series"] != b["series"] for a, b in sides if a.get("series") and b.get("series"))
    if is_same_way or is_other_series or not all(described_grid(a).matches(described_grid(b)) for a, b in sides):
        raise InputError(
            "The swapped registration does not join the same two images the other way round. "
            "Give one whose fixed image is this result's moving image."
        )
    files = [(a.get("path"), b.get("path")) for a, b in sides if not (a.get("series") and b.get("series"))]
    is_in_doubt = other.get("method") != REG_METHOD and any(a and b and a != b for a, b in files)
    return [
        "The swapped registration was made from other files. Check that they are the same two images."
    ] * is_in_doubt
