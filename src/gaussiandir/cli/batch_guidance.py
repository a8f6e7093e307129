"""The batch module's guidance points, and the result that they refine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaussiandir.io.images.image_files import read_grid, read_image
from gaussiandir.registration.guidance import Earlier, read_guidance
from gaussiandir.results.report import ROLES, describe_grid, read_report


class Guidance:
    """`arguments` are for `register`, and `entries` are what its report will say of the grids and the points.

    Slicer hands over a result as a bare transform, so the pairs that guided it are added here, from its report.
    """

    def __init__(self, inputs: Mapping[str, Path]) -> None:
        fixed, moving = (read_grid(inputs[f"{role}Volume"], f"{role} image") for role in ROLES)
        report = read_report(inputs["refineReport"]) if "refineReport" in inputs else None
        if report is not None:
            scans = (read_image(inputs[f"{role}Volume"], f"{role} image") for role in ROLES)
            Earlier(inputs["refineTransform"], report).check_scans(*scans)
        pairs = read_guidance(inputs["fixedGuidance"], inputs["movingGuidance"], (fixed, moving), report)
        assert pairs is not None
        self.arguments: dict[str, Any] = {"refine": inputs.get("refineTransform")}
        self.entries: dict[str, Any] = {}
        for role, grid, points in zip(ROLES, (fixed, moving), (pairs.fixed, pairs.moving), strict=True):
            self.arguments[f"{role}_guidance"] = points[:, : grid.dimension]
            self.entries[role] = describe_grid(grid) | {"guidance": points}
