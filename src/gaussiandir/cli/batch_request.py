"""The batch module's command line, read into what it asks for."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from gaussiandir.cli import batch_parameters as parameters
from gaussiandir.cli.batch_parameters import AS_PRESET, NO_PRESET, Group, Parameter, parameter_name
from gaussiandir.errors import InputError
from gaussiandir.settings import definitions

RETURN_FILE = "returnparameterfile"


@dataclass(frozen=True)
class Request:
    """`inputs` and `outputs` hold the files that were given, by parameter name; `changes` is by setting name."""

    inputs: dict[str, Path]
    outputs: dict[str, Path]
    preset: str | None
    changes: dict[str, Any]
    overwrite: bool
    keep_failed: bool
    return_file: Path | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def read_request(arguments: Sequence[str] | None = None) -> Request:
    given = vars(_parser().parse_args(_negatives_attached(sys.argv[1:] if arguments is None else arguments)))
    settings = {name: given[parameter_name(name)] or "" for name in definitions()}
    request = Request(
        inputs=_files(given, parameters.INPUTS, parameters.GUIDANCE, parameters.PRESET),
        outputs=_files(given, parameters.OUTPUTS),
        preset=None if given["preset"] in (None, NO_PRESET) else given["preset"],
        changes={name: value for name, value in settings.items() if value.strip() not in ("", AS_PRESET)},
        overwrite=given["overwrite"],
        keep_failed=given["keepFailed"],
        return_file=given[RETURN_FILE],
    )
    if not request.outputs:
        raise InputError("No output was chosen. Give at least one, such as outputTransform.")
    _check_companions({*request.inputs, *request.outputs})
    return request


def _check_companions(given: set[str]) -> None:
    for fixed, moving in ("fixedPoints", "movingPoints"), ("fixedGuidance", "movingGuidance"):
        if len(lists := {fixed, moving} & given) == 1:
            raise InputError(f"Only {lists.pop()} was given. Give both {fixed} and {moving}, or neither.")
    if "outputLandmarkErrors" in given and "fixedPoints" not in given:
        raise InputError("outputLandmarkErrors needs landmarks. Give fixedPoints and movingPoints.")
    if "refineTransform" in given and "fixedGuidance" not in given:
        raise InputError("refineTransform needs points to refine around. Give fixedGuidance and movingGuidance.")
    if "refineReport" in given and "refineTransform" not in given:
        raise InputError("refineReport needs the transform that it describes. Give refineTransform.")


def _files(given: dict[str, Any], *groups: Group) -> dict[str, Path]:
    names = (parameter.name for group in groups for parameter in group.parameters)
    return {name: given[name] for name in names if isinstance(given[name], Path)}


def _negatives_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take a value such as -1e+06, which is how Slicer writes that number, for a flag."""
    flags, attached = {f"--{parameter.name}" for parameter in parameters.SETTINGS.parameters}, [""]
    for argument in arguments:
        if attached[-1] in flags and argument.startswith("-") and not argument.startswith("--"):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached[1:]


def _parser() -> argparse.ArgumentParser:
    usage = "%(prog)s [OPTION ...] --outputTransform FILE fixedVolume movingVolume"
    parser = _Parser(prog="GaussianDIRCLI.py", usage=usage, description=parameters.DESCRIPTION, allow_abbrev=False)
    parser.add_argument(f"--{RETURN_FILE}", type=Path, metavar="FILE", help="For the verdict, as name = value lines.")
    for group in parameters.GIVEN:
        section = parser.add_argument_group(group.label, group.help)
        for parameter in group.parameters:
            name = parameter.name if parameter.index is not None else f"--{parameter.name}"
            section.add_argument(name, help=parameter.help.replace("%", "%%"), **_value_options(parameter))
    return parser


def _value_options(parameter: Parameter) -> dict[str, Any]:
    if parameter.tag == "boolean":
        return {"action": "store_true"}
    if parameter.tag.startswith("string"):
        return {"metavar": "|".join(parameter.choices) or "NUMBER"}
    return {"type": Path, "metavar": "FILE" if parameter.index is None else None}
