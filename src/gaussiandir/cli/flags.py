"""Flags that several commands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gaussiandir.settings import AUTOMATIC, Defined, Settings, definitions, preset_names


def add_result(parser: argparse.ArgumentParser, *, or_reg: bool = False) -> None:
    text = "the folder that `register` wrote" + ", or a DICOM REG file" * or_reg
    parser.add_argument("result", type=Path, metavar="DIR", help=text)


def add_scans(parser: argparse.ArgumentParser, purpose: str) -> None:
    for role in ("fixed", "moving"):
        parser.add_argument(f"--{role}", type=Path, metavar="IMAGE", help=f"the {role} {purpose}")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing output")


def add_identifiers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--identifiers", action="store_true", help="store the inputs' paths, which may name the patient"
    )


def add_use_failed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--use-failed", action="store_true", help="go on even if the registration failed")


def add_voxel_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--voxel-size", metavar="X,Y,Z", help="in micrometres, for TIFF or OME-Zarr that states none")


def add_memory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--memory", default="4GiB", metavar="SIZE", help="most memory to use in all (default 4GiB)")


def add_voxel_indices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--voxel-indices", action="store_true", help="points are 1-based column, row and slice, as DIR-Lab's are"
    )


def add_preset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", metavar="NAME", help=f"settings for one kind of image: {', '.join(preset_names())}")


def add_fast(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fast", nargs=0, const="fast", dest="effort", default=argparse.SUPPRESS, help="--effort fast")


def add_settings(
    parser: argparse.ArgumentParser, names: Iterable[str] | None = None, *, of: type[Defined] = Settings
) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    group = parser.add_argument_group(
        "settings", "What is auto follows from the images, or from the preset." if of is Settings else None
    )
    for name in names or definitions(of):
        setting = definitions(of)[name]
        default = AUTOMATIC if setting.default is None else setting.default
        group.add_argument(
            "--" + name.replace("_", "-"),
            default=argparse.SUPPRESS,
            metavar="|".join(setting.choices) or ("N" if setting.kind is int else "X"),
            help=f"{setting.help} ({setting.unit + '; ' if setting.unit else ''}default {default})",
        )


def as_keywords(options: argparse.Namespace, *own: str) -> dict[str, Any]:
    """For a workflow whose keywords are the flags. `own` are those that the command keeps for itself."""
    return {name: value for name, value in vars(options).items() if name not in ("execute", "quiet", *own)}


def given_settings(options: argparse.Namespace, of: type[Defined] = Settings) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in definitions(of)}
