"""How every batch module's process starts and ends."""

import gc
import io
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from gaussiandir import extras
from gaussiandir.cli import console, process
from gaussiandir.cli.batch_request import Request
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.extras import EXTRA_REQUIREMENTS, GET_TORCH, WORKER_REQUIREMENTS, private_folder, use_private_packages
from gaussiandir.results.summary import Row


def exit_status(execute: Callable[[], int], extra: str = "") -> int:
    """Every expected failure becomes one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RegistrationWarning)  # the summary shows them
            warnings.showwarning = lambda message, *_, **__: console.say(f"WARNING: {message}")
            return execute()
    except (InputError, MemoryError, OSError) as error:
        _say_error(process.in_words(error))
    except ImportError as error:
        _say_error(f"A Python package is missing or broken ({error}). {_how_to_install(extra)}")
    except KeyboardInterrupt:
        console.say("Stopped.")
        return console.INTERRUPTED
    return console.BAD_INPUT


def run(main: Callable[[], int], extra: str = "") -> NoReturn:
    """`main`, in a process of its own that is tuned as the `gaussiandir` command's is."""
    use_private_packages(extra)
    process.set_up()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # what Slicer expects, even on Windows
    status = main()
    gc.freeze()
    sys.exit(status)


@contextmanager
def temporary_files_in(folder: str | Path | None) -> Iterator[None]:
    """Cancel kills the process, so they go into a folder that the panel removes."""
    usual = tempfile.tempdir
    if folder:
        if not Path(folder).is_dir():
            raise InputError(f"The temporary folder {folder} does not exist. Make it, or leave it out.")
        tempfile.tempdir = str(Path(folder).absolute())
    try:
        yield
    finally:
        tempfile.tempdir = usual


def check_packages(request: Request, extra: str, purpose: str, *, needs_torch: bool) -> None:
    """The usual advice, to install the extra with pip, would replace Slicer's numpy."""
    if needs_torch and request.is_in_slicer and find_spec("torch") is None:
        raise InputError(f"The network needs torch. {GET_TORCH}.")
    try:
        extras.require(extra, purpose)
    except InputError as error:
        if not request.is_in_slicer:
            raise
        raise ImportError(f"one of {', '.join(EXTRA_REQUIREMENTS[extra])}") from error


def conclude(rows: Iterable[Row], status: str, cautions: Iterable[str], *, kept: bool, written: str = "nothing") -> int:
    console.show_rows(rows)
    console.show_warnings(status, cautions)
    if not kept:
        _say_error(f"The registration failed, so {written} was written. Set keepFailed to look at the result anyway.")
    return 0 if kept else console.DID_NOT_WORK


def _how_to_install(extra: str) -> str:
    panels = {"": "GaussianDIR", "dense": "Dense Deformation", "workflows": "DICOM, 4D and Cohorts"}
    panel = panels.get(extra, "Retina Registration")
    from_panel = f"register once from the {panel} panel, which offers to install what is needed"
    if (folder := private_folder(extra)).is_dir():
        return f"Delete the folder {folder}, then {from_panel}."
    packages = ", ".join((*WORKER_REQUIREMENTS, *EXTRA_REQUIREMENTS[extra]))
    return f"In Slicer, {from_panel}. Elsewhere, use pip to install {packages}."


def _say_error(message: str) -> None:
    console.say("error: " + " ".join(message.splitlines()))
