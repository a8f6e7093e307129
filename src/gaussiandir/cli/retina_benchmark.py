"""Compare the methods on pairs with landmarks, or on FIRE, and write a page and tables."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.extras import require
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.settings import definitions

_METHODS = definitions(RetinaSettings)["method"].choices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a pairs.csv, or the unpacked FIRE download")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="folder for the page, tables and results"
    )
    parser.add_argument(
        "--method",
        action="append",
        dest="methods",
        metavar="M",
        help=f"repeat it, or separate with commas (default {','.join(_METHODS)})",
    )
    parser.add_argument("--model", metavar="MODEL", help="replaces the network of the one method that has one")
    parser.add_argument("--matcher", metavar="MODEL", help="SuperPoint with LightGlue, for eyeliner")
    flags.add_identifiers(parser)
    flags.add_overwrite(parser)
    flags.add_settings(parser, ("device", "threads", "seed"), of=RetinaSettings)


def execute(options: argparse.Namespace) -> int:
    require("retina", "The retinal benchmark")

    from gaussiandir.retina.benchmark.files import PAGE
    from gaussiandir.retina.benchmark.run import benchmark_retina

    given = {name: getattr(options, name) for name in ("model", "matcher", "identifiers", "overwrite")}
    given |= flags.given_settings(options, RetinaSettings)
    with console.progress_bar(options.quiet) as progress:
        record = benchmark_retina(
            options.source, options.out, method=options.methods or _METHODS, progress=progress, **given
        )
    line = (
        "mean {mean_error:.2f} px, median {median_error:.2f} px; per pair, success {success_per_pair:.0%} "
        "and AUC {auc_per_pair:.3f}; {failed} of {pairs} failed"
    )
    overall = record["summary"][: len(record["methods"])]
    console.show_rows([*((row["method"], line.format(**row)) for row in overall), ("Page", str(options.out / PAGE))])
    failed = (row for row in record["results"] if row["status"] == "failed")
    return console.show_warnings("ok", [*record["notes"], *("{name}, {method}: {reason}".format(**r) for r in failed)])
