"""Carry an RTSTRUCT to the other scan, as an RTSTRUCT and as labels."""

import argparse
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.cli import console, flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser, or_reg=True)
    parser.add_argument("structures", type=Path, metavar="RTSTRUCT", help="drawn on either scan")
    add_shared(parser)


def add_shared(parser: argparse.ArgumentParser) -> None:
    """The flags that `dose` has too."""
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where the files go")
    parser.add_argument("--to", choices=("fixed", "moving"), help="the scan to carry to, if the headers cannot tell")
    parser.add_argument("--only", action="append", metavar="NAME", help="just this structure; may be repeated")
    flags.add_scans(parser, "DICOM series: for a REG file, if it has moved, or if a copy was registered")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    flags.add_use_failed(parser)
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    arguments = flags.as_keywords(options)
    with console.progress_bar(options.quiet) as progress:
        summary = gaussiandir.carry_contours(**arguments, progress=progress)
    console.show_rows((f"{row['name']} ", _outcome(row)) for row in summary["structures"])
    print(f"Wrote {options.out}, carried to the {summary['to']} scan.")
    if summary["overlapping"]:
        print("Some structures overlap. labels.nrrd shows the smaller one there; the other files keep each whole.")
    console.show_warnings(summary["status"], summary["warnings"])
    return 0


def _outcome(row: dict[str, Any]) -> str:
    if row["volume_before_cc"] is None:
        return f"{len(row['points'])} point{'s' * (len(row['points']) > 1)}" if row["points"] else "empty"
    return f"{row['volume_before_cc']:.2f} cc before, {row['volume_after_cc']:.2f} cc after"
