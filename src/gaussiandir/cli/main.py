"""The entry point: picks a command, and turns every expected failure into a message and an exit status."""

import argparse
import gc
import sys
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import NoReturn

from gaussiandir.cli import (
    cohort,
    contours,
    demo,
    dense,
    dicom,
    doctor,
    dose,
    evaluate,
    export,
    process,
    register,
    report,
    retina,
    sequence,
    warp,
)
from gaussiandir.cli.console import BAD_INPUT, INTERRUPTED, say
from gaussiandir.cli.parser import Parser
from gaussiandir.errors import FailedResultWarning, InputError, RegistrationWarning
from gaussiandir.version import __version__

_COMMANDS = {
    "register": register,
    "warp": warp,
    "export": export,
    "evaluate": evaluate,
    "report": report,
    "dicom": dicom,
    "contours": contours,
    "dose": dose,
    "sequence": sequence,
    "cohort": cohort,
    "dense": dense,
    "retina": retina,
    "demo": demo,
    "doctor": doctor,
}


def _add_commands(parser: argparse.ArgumentParser, modules: Mapping[str, ModuleType]) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in modules.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        if hasattr(module, "COMMANDS"):
            _add_commands(command, module.COMMANDS)
        else:
            command.set_defaults(execute=module.execute)
            module.add_arguments(command)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="gaussiandir", description="Deformable image registration. Research software, not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"gaussiandir {__version__}")
    _add_commands(parser, _COMMANDS)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RegistrationWarning)  # the summary shows them
            warnings.showwarning = lambda message, *_, **__: say(f"WARNING: {message}")
            options = _parser().parse_args(arguments)
            if not vars(options).pop("use_failed", True):
                warnings.simplefilter("error", FailedResultWarning)
            return int(options.execute(options))
    except FailedResultWarning as failure:
        say(f"error: {failure} Register again, or pass --use-failed to go on all the same.")
    except (InputError, MemoryError, OSError) as error:
        say(f"error: {process.in_words(error)}")
    except KeyboardInterrupt:
        say("Stopped.")
        return INTERRUPTED
    return BAD_INPUT


def run() -> NoReturn:
    """`main`, in a process of its own."""
    process.set_up()
    status = main()
    if "triton" not in sys.modules:  # it would list its uncollected objects as leaks
        gc.freeze()
    sys.exit(status)
