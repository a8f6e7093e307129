"""One method on one pair after another, where no pair can stop the rest."""

import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates

from gaussiandir.errors import Cancelled, NoReliableMatch, RegistrationWarning, cause_in_words
from gaussiandir.io.report import write_report
from gaussiandir.io.result_members import REPORT, TRANSFORM
from gaussiandir.io.transforms import write_transform
from gaussiandir.progress import CancelCallback
from gaussiandir.quality import intensity
from gaussiandir.quality.retina_benchmark import Outcome
from gaussiandir.retina.alignment import Pipeline, PointMap
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.pipelines import Choice
from gaussiandir.workflows.result import Result, geometry_of
from gaussiandir.workflows.retina.benchmark_pairs import Pair
from gaussiandir.workflows.retina.register import register_photographs

_NCC_SIZE = 512


@dataclass
class Contender:
    choice: Choice
    pipeline: Pipeline
    cancel: CancelCallback | None
    identifiers: bool = False
    computed_on: str = ""
    _endings_seen: set[type] = field(default_factory=set)

    @property
    def method(self) -> str:
        return self.choice.settings.method

    def run(self, pair: Pair, fixed: Photograph, moving: Photograph, folder: Path) -> Outcome:
        """Register and score a pair. Unless it fails, its transform and report go into `folder`."""
        result, seconds = self._attempt(fixed, moving)
        # The first success and the first failure may have had to compile, so their repeats are timed.
        if type(result) not in self._endings_seen:
            self._endings_seen.add(type(result))
            result, seconds = self._attempt(fixed, moving)
        if isinstance(result, str):
            return failure(pair, self.method, result, overlap_ncc(fixed, moving, lambda points: points), seconds)

        self.computed_on = "{device}, threads {threads}".format(**result.report)
        folder.mkdir()
        write_transform(geometry_of(result).fixed_to_moving, folder / TRANSFORM)
        paths = {role: result.report[role] | {"path": str(getattr(pair, role))} for role in ("fixed", "moving")}
        write_report(result.report | paths, folder / REPORT, identifiers=self.identifiers)
        ncc = overlap_ncc(fixed, moving, result.fixed_to_moving)
        moved = result.fixed_to_moving(pair.fixed_points)
        return _outcome(pair, self.method, result.status, " ".join(result.warnings), moved, ncc, seconds)

    def _attempt(self, fixed: Photograph, moving: Photograph) -> tuple[Result | str, float]:
        """The result or the reason that there is none, and the seconds taken."""
        started = time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=RegistrationWarning):  # the row keeps them
                result = register_photographs(
                    self.pipeline, self.choice, fixed.pixels, moving.pixels, cancel=self.cancel
                )
            return result, result.report["timings"]["registration"]
        except Cancelled:
            raise
        except NoReliableMatch as error:
            reason = f"No reliable match: {error.reason}."
        except Exception as error:
            reason = cause_in_words(error)
        return reason, round(time.perf_counter() - started, 3)


def failure(pair: Pair, method: str, reason: str, ncc: float, seconds: float | None) -> Outcome:
    return _outcome(pair, method, "failed", reason, pair.fixed_points, ncc, seconds)


def _outcome(
    pair: Pair, method: str, status: str, reason: str, moved: np.ndarray, ncc: float, seconds: float | None
) -> Outcome:
    errors, before = (np.linalg.norm(points - pair.moving_points, axis=1) for points in (moved, pair.fixed_points))
    return Outcome(pair.name, pair.category, method, status, reason, errors, float(before.mean()), ncc, seconds)


def overlap_ncc(fixed: Photograph, moving: Photograph, fixed_to_moving: PointMap) -> float:
    """The correlation of the green channels where both show retina; 0 if that is nowhere, or blank."""
    here, there = fixed.view(_NCC_SIZE), moving.view(_NCC_SIZE)
    if not here.mask.any():
        return 0.0
    moved = fixed_to_moving(here.to_photograph(np.argwhere(here.mask)[:, ::-1]))
    indices = there.from_photograph(moved)[:, ::-1].T
    warped = map_coordinates(np.where(there.mask, there.green, np.nan), indices, order=1, cval=np.nan)
    return intensity.scores([intensity.tally(here.green[here.mask], warped, (0, 1), (0, 1))])["correlation"]
