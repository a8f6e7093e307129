"""Write a page that checks a result against the tolerances of AAPM TG-132."""

import argparse
import json
from pathlib import Path

from gaussiandir.cli import console, flags

_INPUTS = (
    ("{role}", "IMAGE", "the {role} image, if it has moved, or for a REG file"),
    ("{role}-mask", "M", "the registration's {role} mask, if it has moved"),
    ("{role}-points", "FILE", "landmarks in the {role} image, paired by row"),
    ("{role}-labels", "FILE", "the {role} image's structures: a label map, a .seg.nrrd or an RTSTRUCT"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser, or_reg=True)
    parser.add_argument("--out", type=Path, metavar="PAGE.html", help="where the page goes (default DIR/report.html)")
    for flag, metavar, text in _INPUTS:
        for role in ("fixed", "moving"):
            parser.add_argument("--" + flag.format(role=role), type=Path, metavar=metavar, help=text.format(role=role))
    flags.add_voxel_indices(parser)
    parser.add_argument("--swapped", type=Path, metavar="DIR", help="a result or REG file in the other direction")
    parser.add_argument("--no-repeats", action="store_false", dest="repeats", help="do not register the images again")
    parser.add_argument("--distrust-map", type=Path, metavar="IMAGE", help="also save the map of disagreement")
    parser.add_argument("--identifiers", action="store_true", help="show paths, and a DICOM patient's name and ID")
    parser.add_argument("--json", action="store_true", help="print the measures as JSON")
    parser.add_argument("--threads", metavar="N", help="most CPU threads to use")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.io.result_members import QUALITY_PAGE
    from gaussiandir.quality.report import quality_report
    from gaussiandir.quality.tolerances import check_rows

    arguments = flags.as_keywords(options, "json")
    with console.progress_bar(options.quiet) as progress:
        measures = quality_report(**arguments, progress=progress)
    if options.json:
        print(json.dumps(measures, indent=2))
    else:
        page = str(options.out or options.result / QUALITY_PAGE)
        console.show_rows([*check_rows(measures["checks"]), ("Verdict", measures["headline"]), ("Saved in", page)])
    console.show_warnings(measures["status"], measures["warnings"])
    return 0
