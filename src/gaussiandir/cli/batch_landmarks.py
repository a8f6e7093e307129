"""The batch module's landmarks: checked before the registration, and tabulated after it."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.io.images.image_files import read_grid
from gaussiandir.io.points.point_files import PointList, read_points
from gaussiandir.io.tables import cell_for_name, join_rows
from gaussiandir.results.evaluate import evaluate
from gaussiandir.results.landmarks import landmark_error
from gaussiandir.results.report import is_guidance
from gaussiandir.results.result import Result

_DELIMITERS = {".tsv": "\t", ".csv": ","}
# Slicer's table reader takes these two for syntax even inside quotation marks, and drops the name.
_PLAIN_MARKS = str.maketrans({'"': "'", "\\": "/"})


class Landmarks:
    """The two lists among a request's inputs."""

    def __init__(self, inputs: Mapping[str, Path]) -> None:
        self._inputs = inputs
        self._fixed, self._moving = self._read("fixed"), self._read("moving")
        landmark_error(self._fixed.coordinates, self._moving.coordinates)  # refuses lists that do not pair up

    def check_apart_from(self, report: Mapping[str, Any]) -> None:
        """`scores` would refuse too, but only once the registration is over."""
        fixed, moving = self._fixed.coordinates, self._moving.coordinates
        if (is_guidance(fixed, report, "fixed") | is_guidance(moving, report, "moving")).all():
            raise InputError("Every landmark is a guidance point, so none can score the result. Give other landmarks.")

    def scores(self, result: Result) -> dict[str, Any]:
        return evaluate(result, fixed_points=self._inputs["fixedPoints"], moving_points=self._inputs["movingPoints"])

    def write_table(self, result: Result, guidance_rows: Collection[int], path: Path) -> None:
        """Worst first, in LPS millimetres. `predicted` is where the transform puts the fixed point."""
        fixed, moving = self._fixed.coordinates, self._moving.coordinates
        places = {"fixed": fixed, "moving": moving, "predicted": result.fixed_to_moving(fixed)}
        after, before = (landmark_error(start, moving)["per_point"] for start in (places["predicted"], fixed))
        numbers = np.column_stack([after, before, *places.values()])
        headings = ["number", "name", "error", "error_before"]
        headings += [f"{place}_{axis}" for place in places for axis in "lps"[: fixed.shape[1]]]
        names = [cell_for_name(name.translate(_PLAIN_MARKS)) for name in self._fixed.names]
        rows = [
            [row + 1, names[row], *(f"{number:.6f}" for number in numbers[row])]
            for row in np.argsort(-numbers[:, 0], kind="stable")
            if row + 1 not in guidance_rows
        ]
        path.write_text(join_rows([headings, *rows], _DELIMITERS[path.suffix.lower()]), encoding="utf-8", newline="\n")

    def _read(self, role: str) -> PointList:
        grid = read_grid(self._inputs[f"{role}Volume"], f"{role} image")
        return read_points(self._inputs[f"{role}Points"], grid=grid)


def check_table_suffix(path: Path) -> None:
    if path.suffix.lower() not in _DELIMITERS:
        raise InputError(f"Cannot write {path}: its suffix names no table format. End the name in .tsv or .csv.")
