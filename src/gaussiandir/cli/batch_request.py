"""A batch module's command line, read into what it asks for."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaussiandir.batch_names import parameter_name
from gaussiandir.cli.batch_interface import AS_PRESET, Interface, Parameter
from gaussiandir.cli.batch_parameters import GAUSSIAN, NO_PRESET
from gaussiandir.cli.parser import Parser
from gaussiandir.errors import InputError
from gaussiandir.settings import definitions

RETURN_FILE = "returnparameterfile"


@dataclass(frozen=True)
class Request:
    """`inputs`, `outputs` and `texts` hold what was given, by parameter name; `changes` is by setting name."""

    inputs: dict[str, Path]
    outputs: dict[str, Path]
    texts: dict[str, str]
    preset: str | None
    changes: dict[str, Any]
    overwrite: bool
    identifiers: bool
    keep_failed: bool
    return_file: Path | None

    @property
    def is_in_slicer(self) -> bool:
        return self.return_file is not None or "SLICER_HOME" in os.environ

    def is_slicers_own(self, path: Path) -> bool:
        """Whether it is one of the temporary files through which Slicer passes nodes and returned values."""
        exchange = self.return_file
        if exchange is None or exchange.suffix != ".params":
            return False
        return path == exchange or (path.parent == exchange.parent and "_vtkMRML" in path.name)


def parsed(module: Interface, arguments: Sequence[str] | None) -> Request:
    arguments = _negatives_attached(module, sys.argv[1:] if arguments is None else arguments)
    given = vars(_parser(module).parse_args(arguments))
    settings = {name: given.pop(parameter_name(name)) or "" for name in definitions(module.settings)}
    preset = given.pop("preset", None)
    return Request(
        inputs=_files(given, module, "input"),
        outputs=_files(given, module, "output"),
        texts={name: value for name, value in given.items() if isinstance(value, str) and value.strip()},
        preset=None if preset == NO_PRESET else preset,
        changes={name: value for name, value in settings.items() if value.strip() not in ("", AS_PRESET)},
        overwrite=given.get("overwrite", False),
        identifiers=given.get("identifiers", False),
        keep_failed=given.get("keepFailed", False),
        return_file=given[RETURN_FILE],
    )


def read_request(arguments: Sequence[str] | None = None) -> Request:
    """For the Gaussian batch module."""
    request = parsed(GAUSSIAN, arguments)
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


def _files(given: dict[str, Any], module: Interface, channel: str) -> dict[str, Path]:
    names = (parameter.name for group in module.given if group.channel == channel for parameter in group.parameters)
    return {name: given[name] for name in names if isinstance(given.get(name), Path)}


def _negatives_attached(module: Interface, arguments: Sequence[str]) -> list[str]:
    """argparse would take a value such as -1e+06, which is how Slicer writes that number, for a flag."""
    flags, attached = {f"--{parameter_name(name)}" for name in definitions(module.settings)}, [""]
    for argument in arguments:
        if attached[-1] in flags and argument.startswith("-") and not argument.startswith("--"):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached[1:]


def _parser(module: Interface) -> argparse.ArgumentParser:
    usage = f"%(prog)s {module.usage}"
    parser = Parser(prog=f"{module.name}.py", usage=usage, description=module.description)
    parser.add_argument(f"--{RETURN_FILE}", type=Path, metavar="FILE", help="For the verdict, as name = value lines.")
    for group in module.given:
        section = parser.add_argument_group(group.label, group.help)
        for parameter in group.parameters:
            name = parameter.name if parameter.index is not None else f"--{parameter.name}"
            section.add_argument(name, help=parameter.help.replace("%", "%%"), **_value_options(parameter))
    return parser


def _value_options(parameter: Parameter) -> dict[str, Any]:
    if parameter.tag == "boolean":
        return {"action": "store_true"}
    if parameter.tag.startswith("string"):
        return {"metavar": "|".join(parameter.choices) or parameter.metavar}
    return {"type": Path, "metavar": "FILE" if parameter.index is None else None}
