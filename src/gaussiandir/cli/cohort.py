"""Register and score every pair of a manifest. The same command resumes, and redoes only what has changed."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gaussiandir.cli import console, flags
from gaussiandir.cli.cluster_flags import add_cluster, given_cluster
from gaussiandir.cohort.method import METHODS
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.settings import definitions

_DENSE_ONLY = "tiling", "tile", "storage"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, metavar="PAIRS", help="a CSV with the columns name, fixed and moving")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for DIR/NAME, summary.csv, index.html")
    parser.add_argument("--method", metavar="M", help=f"{', '.join(METHODS)}; the first takes scans and photographs")
    flags.add_preset(parser)
    flags.add_fast(parser)
    parser.add_argument("--settings", type=Path, metavar="FILE", help="TOML, JSON or an earlier report.json")
    flags.add_voxel_indices(parser)
    parser.add_argument("--workers", metavar="N", help="most pairs at once (default: what fits); 0 for this process")
    parser.add_argument("--memory", metavar="SIZE", help="what the workers are fitted into (default: what is free)")
    add_cluster(parser)
    parser.add_argument("--model", metavar="M", help="the method's network, as for `dense` or `retina register`")
    parser.add_argument("--matcher", metavar="M", help="SuperPoint with LightGlue for eyeliner: a folder or a hub name")
    flags.add_voxel_size(parser)
    flags.add_identifiers(parser)
    flags.add_settings(parser)
    dense = parser.add_argument_group("settings of the dense method", "It also takes --prealign gaussian|affine|none.")
    for name in _DENSE_ONLY:
        setting = definitions(DenseSettings)[name]
        dense.add_argument(
            f"--{name}", default=argparse.SUPPRESS, metavar="|".join(setting.choices) or "N", help=setting.help
        )


def execute(options: argparse.Namespace) -> int:
    from gaussiandir import run_cohort

    named = "method preset settings model matcher voxel_size voxel_indices workers memory identifiers"
    chosen = {name: getattr(options, name) for name in named.split()} | given_cluster(options)
    chosen |= flags.given_settings(options) | flags.given_settings(options, DenseSettings)
    with console.progress_bar(options.quiet) as progress:
        summary = run_cohort(options.manifest, options.out, progress=progress, **chosen)
    console.show_rows(_rows(summary, options.out))
    for row in summary["pairs"]:
        if row["message"]:
            label = {"error": "error", "failed": "FAILED"}.get(row["status"], "WARNING")
            console.say(f"{label}: line {row['line']}, {row['name'][:60]!r}: {row['message']}")
    return console.DID_NOT_WORK if summary["counts"]["error"] or summary["counts"]["failed"] else 0


def _rows(summary: Mapping[str, Any], out: Path) -> Iterator[tuple[str, str]]:
    from gaussiandir.cohort.page import totals

    def counted(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "nothing"

    yield "Pairs", counted(summary["counts"])
    machine = " (workers: {workers}, threads each: {threads})".format_map(summary) if summary["workers"] else ""
    yield "This run", counted(summary["this_run"]) + machine
    for total in totals(summary["pairs"]):
        unit = f" {total['unit']}".rstrip()
        line = "mean {mean:.3f}{0}, from {before:.3f} before; worst {worst:.3f} ({1}: {pairs}{2})"
        failed = f", of which {total['failed']} failed" if total["failed"] else ""
        yield total["name"], line.format(unit, total["kind"] or "pairs", failed, **total)
    if summary["unused_columns"]:
        yield "Columns unused", ", ".join(summary["unused_columns"])
    yield "Worst first", str(out / "index.html")
