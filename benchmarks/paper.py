"""Redo the experiments of "Gaussian Representation for Deformable Image Registration", and plot them."""

import argparse
import sys
from pathlib import Path

import numpy as np
from cases import Cases
from paper_data import cases_at
from paper_experiments import EXPERIMENTS
from paper_figure import draw
from paper_measure import Bench, accuracy
from paper_results import Coverage, Results, Run
from paper_table import tables

from gaussiandir import InputError, Settings
from gaussiandir.geometry.transform import Transform

RESULTS, TABLES, FIGURE = "results.json", "results.md", "results.png"
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a pairs.csv, or the folder of the unzipped DIR-Lab 4DCT or ACDC download")
    add("--out", type=Path, required=True, help="the folder for the results; runs that it holds are not repeated")
    add("--experiments", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), help="default: all")
    add("--cases", nargs="+", metavar="NAME", help="default: all")
    add("--seeds", nargs="+", type=int, default=list(range(5)), metavar="N", help="default: 0 to 4")
    add("--variant-cases", nargs="+", metavar="NAME", help="for the six variants; default: the first case")
    add("--variant-seeds", nargs="+", type=int, metavar="N", help="for the six variants; default: the first seed")
    add("--variant-steps", type=int, default=250, metavar="N", help="for the six variants; default: %(default)s")
    add("--preset", help="default: paper-lung where there are landmarks, otherwise paper-cardiac")
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="change settings, as in threads=8 or device=cuda")
    return parser


def _changes(assignments: list[str]) -> dict[str, str]:
    changes = {"threads": "1", "device": "cpu"}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set cannot take {assignment!r}. Write NAME=VALUE, as in threads=8.")
        changes[name.strip().lower().replace("-", "_")] = value
    return changes


def _coverage(options: argparse.Namespace, cases: Cases) -> dict[str, Coverage]:
    names, seeds = list(dict.fromkeys(options.cases or cases.readers)), list(dict.fromkeys(options.seeds))
    for name in [*names, *(options.variant_cases or [])]:
        if name not in cases.readers:
            raise InputError(f"There is no case called {name!r}. Choose from: {', '.join(cases.readers)}.")
    usual = Coverage(options.preset or cases.preset, _changes(options.set), names, seeds)
    slow = Coverage(
        usual.preset,
        usual.changes | {"steps": options.variant_steps},
        list(dict.fromkeys(options.variant_cases or names[:1])),
        list(dict.fromkeys(options.variant_seeds or seeds[:1])),
    )
    return {name: slow if name == "variants" else usual for name in options.experiments}


def _missing(coverage: dict[str, Coverage], results: Results) -> dict[str, dict[Settings, set[float]]]:
    """For each case, the fits still to do, and the shares to prune from each."""
    missing: dict[str, dict[Settings, set[float]]] = {}
    for name, each in coverage.items():
        for case in each.cases:
            for _, run in each.runs(EXPERIMENTS[name].rows, case):
                if run.key not in results.runs:
                    missing.setdefault(case, {}).setdefault(run.settings, set()).add(run.pruned)
    return missing


def _run(missing: dict[str, dict[Settings, set[float]]], cases: Cases, results: Results) -> None:
    bench, done, total = Bench(), 0, sum(map(len, missing.values()))
    for case, fits in missing.items():
        pair = cases.readers[case]()
        results.before[case] = accuracy(pair, Transform.linear(np.eye(4), pair.fixed.grid))
        for settings, shares in fits.items():
            print(f"Fit {(done := done + 1)} of {total}: {case}, seed {settings.seed}", file=sys.stderr)
            for share, scores in bench.measure(pair, settings, sorted(shares)):
                results.runs[Run(case, settings, share).key] = scores
                results.save()


def _benchmark(options: argparse.Namespace) -> None:
    data = options.data.resolve()
    cases, results = cases_at(data), Results(options.out / RESULTS, data)
    coverage = _coverage(options, cases)
    missing = _missing(coverage, results)
    results.coverage |= coverage
    results.save()
    try:
        _run(missing, cases, results)
    finally:
        (options.out / TABLES).write_text(text := tables(results), "utf-8")
        (options.out / FIGURE).unlink(missing_ok=True)
        if results.finished():
            draw(results, options.out / FIGURE)
            print(text)


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _benchmark(options)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return _INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
