"""Deform a volume at random, register it back, and measure the true error."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaussiandir.cli import console, flags
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.extras import require
from gaussiandir.results.summary import Row, intensity_rows, jacobian_row

_SETTINGS = "prealign", "tiling", "tile", "workers", "device", "threads", "seed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", type=Path, metavar="VOLUME", help="an image like those that you want to register")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the scores and pictures")
    parser.add_argument("--warp", default=3.0, metavar="X", help="mean motion of the tissue (voxels; default 3)")
    parser.add_argument("--model", metavar="M", help="a trained model, or voxelmorph for the baseline")
    parser.add_argument("--voxel-size", metavar="X,Y,Z", help="in micrometres, for a TIFF or OME-Zarr that has none")
    parser.add_argument(
        "--memory",
        default="4GiB",
        metavar="SIZE",
        help="of a volume too large for it, the middle is used (default 4GiB)",
    )
    flags.add_overwrite(parser)
    flags.add_identifiers(parser)
    flags.add_settings(parser, _SETTINGS, of=DenseSettings)


def execute(options: argparse.Namespace) -> int:
    changes = flags.given_settings(options, DenseSettings)
    prealign = DenseSettings().updated(changes).prealign
    require("dense", "Validating the dense network")

    from gaussiandir.dense.validate import validate_dense

    named = "warp", "model", "voxel_size", "memory", "overwrite", "identifiers"
    given = {name: getattr(options, name) for name in named}
    with console.progress_bar(options.quiet) as progress:
        scores = validate_dense(options.volume, options.out, progress=progress, **given, **changes)
    stages = ("before", "after") if prealign == "none" else ("before", "prealigned", "after")
    console.show_rows([*_rows(scores, stages), ("Saved in", str(options.out))])
    return console.show_warnings(scores["status"], scores["warnings"])


def _rows(scores: Mapping[str, Any], stages: tuple[str, ...]) -> list[Row]:
    errors = ", ".join(f"{scores['error'][stage]['mean']:.3f} {stage}" for stage in stages)
    rows = [
        ("True error", f"{errors} (voxels, mean over the tissue)"),
        ("Error left", f"{scores['share_left']:.1%}"),
        *intensity_rows({stage: scores["intensity"][stage] for stage in stages}),
        jacobian_row(scores["jacobian"]),
    ]
    if crop := scores["crop"]:
        rows.insert(0, ("Cropped", f"to the middle {'×'.join(map(str, crop['size']))} voxels, to fit --memory"))
    return rows
