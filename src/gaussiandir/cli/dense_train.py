"""Train a network on your own volumes, or fine-tune the shipped one. The same command resumes after a kill."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.dense.settings import TrainingSettings
from gaussiandir.results import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volumes", type=Path, nargs="+", metavar="VOLUME", help="volumes of one kind of tissue")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the safetensors file to write")
    parser.add_argument(
        "--fine-tune", nargs="?", const="dense", metavar="M", help="start from this model, or from the shipped one"
    )
    flags.add_voxel_size(parser)
    flags.add_memory(parser)
    flags.add_overwrite(parser)
    flags.add_identifiers(parser)
    flags.add_settings(parser, of=TrainingSettings)


def execute(options: argparse.Namespace) -> int:
    changes = flags.given_settings(options, TrainingSettings)
    TrainingSettings().updated(changes)  # a mistake here need not wait for the imports below

    from gaussiandir import train_dense

    with console.progress_bar(options.quiet) as progress:
        notes = train_dense(
            options.volumes,
            options.out,
            fine_tune=options.fine_tune,
            voxel_size=options.voxel_size,
            memory=options.memory,
            overwrite=options.overwrite,
            identifiers=options.identifiers,
            progress=progress,
            **changes,
        )
    console.show_rows([*summary.training_rows(notes), ("Saved in", f"{options.out}, the plot in {options.out}.png")])
    return 0
