"""Comparing the retinal methods on pairs that have landmarks."""

import os
import platform
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.io.input_paths import withheld
from gaussiandir.io.photographs import read_photograph
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.quality.retina_benchmark import Outcome, grouped, statistics, summary
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.pipelines import Choice, ModelSource, load_pipeline
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.version import __version__
from gaussiandir.workflows.retina import benchmark_files as files
from gaussiandir.workflows.retina.benchmark_pairs import Pair, read_benchmark_pairs
from gaussiandir.workflows.retina.benchmark_trial import Contender, failure

_P37 = "FIRE's pair P37 has a wrong landmark. It is kept here, though some published figures leave it out."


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
        raise InputError("A model belongs to one method. Choose just that one with --method, and gaussian if you like.")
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
        raise InputError(f"{error}\nTo go without {choice.settings.method}, name the others with --method.") from error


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
