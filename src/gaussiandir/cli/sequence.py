"""Register every phase of a 4DCT or a cine MRI to one of them."""

import argparse
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.cli import console, flags
from gaussiandir.settings import definitions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "phases",
        nargs="+",
        metavar="PHASES",
        help="a 4D file, a Slicer .seq.nrrd, a folder that holds all phases, or each phase's file or folder",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the results")
    parser.add_argument("--reference", metavar="PHASE", help="the name of the fixed phase (default: the first)")
    flags.add_preset(parser)
    parser.add_argument("--contours", type=Path, metavar="FILE", help="a label map, .seg.nrrd or RTSTRUCT to carry")
    parser.add_argument("--points", type=Path, metavar="FILE", help="points of the reference phase to follow")
    parser.add_argument("--mask", type=Path, metavar="M", help="compare only where this is above 0 in the reference")
    parser.add_argument("--lungs", type=Path, metavar="M", help="where to map ventilation (default: found in CT)")
    parser.add_argument("--open", action="store_false", dest="closed", help="the first phase does not follow the last")
    parser.add_argument("--slices-are-phases", action="store_true", help="a 3D image's third axis is time")
    flags.add_fast(parser)
    parser.add_argument("--settings", type=Path, metavar="FILE", help="TOML or JSON")
    parser.add_argument(
        "--use-failed", action="store_true", dest="to_failed", help="carry contours and points to failed phases too"
    )
    flags.add_identifiers(parser)
    flags.add_overwrite(parser)
    flags.add_settings(
        parser, [name for name in definitions() if name not in ("prealign", "transform", "discrete_search")]
    )


def execute(options: argparse.Namespace) -> int:
    arguments = flags.as_keywords(options)
    arguments["use_failed"] = arguments.pop("to_failed")
    with console.progress_bar(options.quiet) as progress:
        summary = gaussiandir.register_sequence(**arguments, progress=progress)
    rows = [(f"Phase {row['name']}", _outcome(row)) for row in summary["phases"]]
    for row in summary["contours"]:
        drawn = row["volume_ml"][summary["reference"]]
        rows.append(
            (f"Contour {row['name']}", f"{drawn:.4g} ml in the reference, {row['union_ml']:.4g} ml in the union")
        )
    breath = "the lungs gain {tidal_ml:.0f} ml from phase {exhale} to {inhale}; median change {median:+.1%}"
    unmapped = "not mapped: that needs a chest CT or --lungs, and a phase that did not fail"
    rows.append(("Ventilation", breath.format_map(summary["ventilation"]) if summary["ventilation"] else unmapped))
    console.show_rows([*rows, ("Status", summary["status"]), ("Saved in", str(options.out))])
    return console.show_warnings(summary["status"], summary["warnings"])


def _outcome(row: dict[str, Any]) -> str:
    if row["result"] is None:
        return "the reference"
    return (
        "{status}: local correlation {similarity[before]:.2f} before, {similarity[after]:.2f} after; "
        "largest motion {largest_motion:.3g} mm"
    ).format_map(row)
