"""List the scans in a folder of DICOM files. FOLDER#NUMBER then names one, wherever an image is wanted."""

import argparse
import json
from pathlib import Path

from gaussiandir.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="searched at any depth")
    parser.add_argument("--json", action="store_true", help="print JSON, with each series' UID")


def execute(options: argparse.Namespace) -> int:
    from gaussiandir.results.dicom.series import list_series

    found = list_series(options.folder)
    if not found:
        raise InputError(f"{options.folder} holds no DICOM images. Give the folder that they were exported to.")
    if options.json:
        print(json.dumps({"format_version": 1, "series": found}, indent=2))
        return 0
    rows = [("#", "Type", "Date", "Voxels", "Spacing (mm)", "Description")]
    for series in found:
        size = "×".join(map(str, series["size"] or [])) or f"{series['files']} files"
        spacing = "×".join(f"{step:.3g}" for step in series["spacing"] or []) or "unusable"
        rows.append((str(series["number"]), series["modality"], series["date"], size, spacing, series["description"]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for series in found:
        if series["problem"]:
            print(f"\nSeries {series['number']}: {series['problem']}")
    return 0
