"""Carry RTDOSE files to one scan and sum them, with dose-volume histograms before and after."""

import argparse
import unicodedata
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.cli import console, flags
from gaussiandir.cli.contours import add_shared

_FIGURES = ("volume_cc", "mean", "D98", "D95", "D50", "D2", "max")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser, or_reg=True)
    parser.add_argument("doses", type=Path, nargs="+", metavar="RTDOSE", help="doses to carry, all of one scan")
    parser.add_argument(
        "--also",
        type=Path,
        nargs=2,
        action="append",
        default=[],
        metavar=("DIR", "RTDOSE"),
        help="a dose of a further scan, with its registration to the same target; may be repeated",
    )
    parser.add_argument(
        "--add", type=Path, action="append", default=[], metavar="RTDOSE", help="a dose of the target; may be repeated"
    )
    parser.add_argument(
        "--weights",
        type=float,
        nargs="+",
        metavar="X",
        help="a factor for each dose, then each --also and --add",
    )
    parser.add_argument("--structures", type=Path, metavar="RTSTRUCT", help="of either scan, for the histograms")
    parser.add_argument("--structures-on", choices=("fixed", "moving"), help="their scan, if the headers cannot tell")
    parser.add_argument("--grid", type=Path, metavar="FILE", help="an RTDOSE or an image whose voxels the sum takes")
    flags.add_identifiers(parser)
    add_shared(parser)


def execute(options: argparse.Namespace) -> int:
    arguments = flags.as_keywords(options, "also")
    arguments["result"] = [options.result] * len(options.doses) + [result for result, _ in options.also]
    arguments["doses"] = options.doses + [dose for _, dose in options.also]
    with console.progress_bar(options.quiet) as progress:
        summary = gaussiandir.accumulate_dose(**arguments, progress=progress)
    for number, dose in enumerate(summary["doses"], 1):
        print(f"Dose {number}: {dose['weight']:g} x {dose['path']}, {'carried' if dose['carried'] else 'added'}")
    if summary["histograms"]:
        _show_histograms(summary["histograms"])
    print(f"Wrote {options.out}, on the {summary['to']} scan, with at most {summary['max']:.4g} {summary['unit']}.")
    console.show_warnings(summary["status"], summary["warnings"])
    return 0


def _show_histograms(rows: list[dict[str, Any]]) -> None:
    width = max(_columns(row["structure"]) for row in rows) + 2
    print(" " * (width + 10) + "".join(f"{name.removeprefix('volume_'):>9}" for name in _FIGURES))
    for row in rows:
        name, stage = row["structure"], f"{row['dose'] or ''} {row['stage']}".strip()
        figures = "".join(f" {row[figure]:8.2f}" for figure in _FIGURES)
        print(f"{name}{' ' * (width - _columns(name))}{stage:<10}{figures}")


def _columns(text: str) -> int:
    """A terminal gives an ideograph two columns, and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))
