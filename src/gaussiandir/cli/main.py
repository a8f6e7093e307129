"""The entry point: picks a command, and turns every expected failure into a message and an exit status."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NoReturn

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
    register,
    report,
    retina,
    sequence,
    warp,
)
from gaussiandir.cli.console import BAD_INPUT, INTERRUPTED, say
from gaussiandir.errors import InputError, RegistrationWarning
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


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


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
    parser = _Parser(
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
            return int(options.execute(options))
    except InputError as error:
        say(f"error: {error}")
    except MemoryError:
        say("error: There is not enough memory. Close other programs, or crop the images.")
    except KeyboardInterrupt:
        say("Stopped.")
        return INTERRUPTED
    return BAD_INPUT


def run() -> NoReturn:
    """`main`, in a process of its own."""
    # Our matrices are tiny, and OpenBLAS's idle threads would spin against the kernels'.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage among Numba's many long-lived objects takes a tenth of a run.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = main()
    if "triton" not in sys.modules:  # it would list its uncollected objects as leaks
        gc.freeze()
    sys.exit(status)
