"""Write a result as a DICOM registration object, with the warped series."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_result(parser)
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="where to write (default DIR/dicom)")
    flags.add_scans(parser, "DICOM series, if it has moved or a converted copy was registered")
    flags.add_use_failed(parser)
    flags.add_overwrite(parser)


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.io.result_members import DICOM
    from gaussiandir.results.dicom.export import export_dicom
    from gaussiandir.results.result import load

    result, folder = load(options.result), options.out or options.result / DICOM
    export_dicom(result, folder, fixed=options.fixed, moving=options.moving, overwrite=options.overwrite)
    print(f"Wrote {folder}.")
    console.show_warnings(result.status, result.warnings)
    return 0
