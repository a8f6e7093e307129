"""Make a breathing chest phantom, register it, and show the true error."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.results import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the phantom and the result")
    flags.add_overwrite(parser)
    flags.add_settings(parser, ("backend", "device", "threads", "seed"))


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.phantoms.demo import PICTURE, run_demo

    with console.progress_bar(options.quiet) as progress:
        result, scores = run_demo(
            options.out, overwrite=options.overwrite, progress=progress, **flags.given_settings(options)
        )
    console.show_rows(
        [*summary.report_rows(result.report), *summary.score_rows(scores), ("Picture", str(options.out / PICTURE))]
    )
    return console.show_warnings(result.status, result.warnings)
