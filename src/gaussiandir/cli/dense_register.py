"""Register two volumes of any size with the dense network. The same command resumes after a kill."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.cli.cluster_flags import add_cluster, given_cluster
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.io.result_members import JOB_RECIPE, UNFINISHED
from gaussiandir.results import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fixed", type=Path, metavar="FIXED", help="as for `register`; TIFF stack or folder; OME-Zarr")
    parser.add_argument("moving", type=Path, metavar="MOVING", help="the volume that is warped onto FIXED")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the result")
    parser.add_argument("--model", metavar="M", help="a trained file, or voxelmorph (default: the shipped network)")
    flags.add_voxel_size(parser)
    flags.add_memory(parser)
    add_cluster(parser)
    flags.add_overwrite(parser)
    flags.add_identifiers(parser)
    flags.add_settings(parser, of=DenseSettings)


def execute(options: argparse.Namespace) -> int:
    changes = flags.given_settings(options, DenseSettings)
    DenseSettings().updated(changes)  # a mistake here need not wait for the imports below

    from gaussiandir import register_dense

    with _naming_kept_work(options.out), console.progress_bar(options.quiet) as progress:
        result = register_dense(
            options.fixed,
            options.moving,
            options.out,
            model=options.model,
            voxel_size=options.voxel_size,
            memory=options.memory,
            overwrite=options.overwrite,
            identifiers=options.identifiers,
            progress=progress,
            **given_cluster(options),
            **changes,
        )
    console.show_rows([*summary.report_rows(result.report), ("Saved in", str(options.out))])
    return console.show_warnings(result.status, result.warnings)


@contextmanager
def _naming_kept_work(out: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if os.path.lexists(out / UNFINISHED / JOB_RECIPE):
            console.say(f"The work so far, with copies of the scans, is kept in {out / UNFINISHED} to resume from.")
        raise
