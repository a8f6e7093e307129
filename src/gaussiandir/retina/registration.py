"""Running any pipeline, and refusing what it finds unless the vessels bear it out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussiandir.errors import NoReliableMatch
from gaussiandir.geometry.transform import Transform
from gaussiandir.progress import Progress
from gaussiandir.retina.alignment import Matches, Pipeline
from gaussiandir.retina.check import CHECK_SIZE, check_vessels
from gaussiandir.retina.field import as_transform, pixel_grid, point_map
from gaussiandir.retina.patches import Overlay
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.vessels import shows_vessels

__all__ = ["Registration", "pixel_grid", "registered"]


@dataclass(frozen=True)
class Registration:
    """`measures` are for the report."""

    fixed_to_moving: Transform
    matches: Matches
    cautions: list[str]
    measures: dict[str, Any]


def registered(pipeline: Pipeline, fixed: Photograph, moving: Photograph, progress: Progress) -> Registration:
    progress.part(0, 0.05, "Finding the vessels")
    views = fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE)
    for role, view in zip(("fixed", "moving"), views, strict=True):
        if not shows_vessels(view):
            raise NoReliableMatch(f"the {role} photograph is blank, or shows no vessels")
    alignment = pipeline(fixed, moving, progress.part(0.05, 0.92, "Matching"))
    progress.part(0.92, 1, "Checking the result")
    transform = as_transform(fixed, moving, alignment.fixed_to_moving)
    check = check_vessels(fixed, moving, point_map(transform))
    check.require_match()
    before, after = Overlay(*views, lambda points: points), Overlay(*views, point_map(transform))
    measures = {
        "similarity": {
            "measure": "vessel_correlation",
            "part": "overlap",
            "before": before.correlation(),
            "after": after.correlation(),
        },
        "overlap": float(after.shared.sum() / views[0].mask.sum()),
        "vessel_check": {
            "patches": check.patches,
            "agreeing": check.agreeing,
            "median_miss": float(np.median(check.misses)),
        },
        "details": alignment.details,
    }
    return Registration(transform, alignment.matches, check.cautions(), measures)
