"""Comparing the retinal methods on pairs that have landmarks, where no pair can stop the rest."""

import os
import platform
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from gaussiandir.errors import Cancelled, InputError, NoReliableMatch, RegistrationWarning, cause_in_words
from gaussiandir.io.images.photographs import read_photograph
from gaussiandir.io.result_members import REPORT, TRANSFORM
from gaussiandir.io.transforms import write_transform
from gaussiandir.photograph import Photograph, PointMap
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.results import intensity
from gaussiandir.results.input_paths import withheld
from gaussiandir.results.report import write_report
from gaussiandir.results.result import Result
from gaussiandir.retina.benchmark import files
from gaussiandir.retina.benchmark.measures import Outcome, grouped, statistics, summary
from gaussiandir.retina.benchmark.pairs import Pair, read_benchmark_pairs
from gaussiandir.retina.pipelines.alignment import Choice, ModelSource, Pipeline, load_pipeline
from gaussiandir.retina.register import register_photographs
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.version import __version__

_NCC_SIZE = 512
_P37 = "FIRE's pair P37 has a wrong landmark. It is kept here, though some published figures leave it out."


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

        self.computed_on = f"{result.facts.device}, threads {result.facts.threads}"
        folder.mkdir()
        write_transform(result.mapping.whole(), folder / TRANSFORM)
        for scan in result.facts.scans:
            scan.path = str(getattr(pair, scan.role))
        write_report(result.report, folder / REPORT, identifiers=self.identifiers)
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
            return result, result.facts.timings["registration"]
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


def benchmark_retina(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    method: str | Iterable[str] = files.METHODS,
    model: ModelSource = None,
    matcher: ModelSource = None,
    identifiers: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run one or more methods on a pairs.csv or the unpacked FIRE download, and write a page and tables into `out`.

    `settings` are device, threads and seed. Paths are stored only with `identifiers`.
    It returns what it writes as benchmark.json.
    """
    source, out, shared = Path(source), Path(out), RetinaSettings().updated(settings)
    choices = _choices(method, model, matcher, shared)
    methods = [choice.settings.method for choice in choices]
    pairs = read_benchmark_pairs(source)
    files.check_benchmark_folder(out, methods, source, overwrite=overwrite)
    whole = Progress(progress, cancel).part(0, 1, "Loading the methods")
    contenders = [_loaded(choice, cancel, identifiers) for choice in choices]

    with files.whole_benchmark(out, methods, overwrite=overwrite) as staging:
        for name in methods:
            (staging / name).mkdir()
        outcomes: list[Outcome] = []
        for index, pair in enumerate(pairs):
            part = whole.part(index / len(pairs), (index + 1) / len(pairs), f"Pair {index + 1} of {len(pairs)}")
            outcomes += _outcomes(pair, contenders, staging, part)
        whole.part(1, 1, "Writing the page")
        groups = grouped(outcomes)
        models = {
            key: given and (os.fspath(given) if identifiers else Path(given).name)
            for key, given in (("model", model), ("matcher", matcher))
        }
        record = {
            "format_version": files.FORMAT_VERSION,
            "gaussiandir": __version__,
            "source": str(source.absolute()) if identifiers else None,
            "methods": methods,
            "settings": {key: value for key, value in asdict(shared).items() if key != "method"} | models,
            "machine": f"{platform.system()} {platform.machine()} with {os.cpu_count()} logical processors",
            "computed_on": {each.method: each.computed_on for each in contenders if each.computed_on},
            "notes": [_P37] if any(pair.name.upper() == "P37" for pair in pairs) else [],
            "summary": summary(groups),
            "statistics": statistics(groups),
            "results": [outcome.row() for outcome in outcomes],
        }
        return files.write_figures(record, groups, staging)


def _choices(
    method: str | Iterable[str], model: ModelSource, matcher: ModelSource, shared: RetinaSettings
) -> list[Choice]:
    typed = (method if isinstance(method, str) else ",".join(method)).replace(",", " ").split()
    chosen = {each.method: each for each in (shared.updated({"method": name}) for name in typed)}
    if not chosen:
        raise InputError(f"No method was given. Choose from: {', '.join(files.METHODS)}.")
    if model is not None and len(chosen.keys() - {"gaussian"}) != 1:
        raise InputError("A model belongs to one method. Choose just that one with `method`, and gaussian if you like.")
    if matcher is not None and "eyeliner" not in chosen:
        raise InputError("Only the eyeliner method takes a matcher. Leave the matcher out, or add that method.")
    return [
        Choice(settings, None if name == "gaussian" else model, matcher if name == "eyeliner" else None)
        for name, settings in chosen.items()
    ]


def _loaded(choice: Choice, cancel: CancelCallback | None, identifiers: bool) -> Contender:
    try:
        return Contender(choice, load_pipeline(choice), cancel, identifiers)
    except InputError as error:
        raise InputError(f"{error}\nTo go without {choice.settings.method}, name the others with `method`.") from error


def _outcomes(pair: Pair, contenders: list[Contender], folder: Path, progress: Progress) -> Iterator[Outcome]:
    try:
        fixed = Photograph(read_photograph(pair.fixed, "fixed photograph"))
        moving = Photograph(read_photograph(pair.moving, "moving photograph"))
    except InputError as error:
        reason = str(error) if contenders[0].identifiers else withheld(str(error), (pair.fixed, pair.moving))
        yield from (failure(pair, contender.method, reason, 0.0, None) for contender in contenders)
        return
    for index, contender in enumerate(contenders):
        progress.part(index / len(contenders), 1, f"{progress.stage}, {contender.method}")
        yield contender.run(pair, fixed, moving, folder / contender.method / pair.name)
