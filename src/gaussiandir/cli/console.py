"""What the commands print. Results go to standard output; progress, warnings and errors to standard error."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from gaussiandir.errors import Option, worded
from gaussiandir.progress import ProgressCallback

BAD_INPUT, DID_NOT_WORK, INTERRUPTED = 2, 3, 130


def as_flag(option: Option) -> str:
    flag = "--" + option.name.replace("_", "-")
    return flag if option.value is None or option.value is True else f"{flag} {shlex.quote(str(option.value))}"


def say(message: str) -> None:
    with suppress(OSError):  # The terminal may be gone.
        print(worded(message, as_flag), file=sys.stderr)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[ProgressCallback | None]:
    """A bar on a terminal; in a log, one line for each stage."""
    if quiet:
        yield None
    elif sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(total=1, leave=False, bar_format="{percentage:3.0f}%|{bar:20}| {elapsed} {desc}") as bar:

            def advance(fraction: float, stage: str) -> None:
                bar.n = fraction
                if stage != bar.desc:
                    bar.set_description_str(stage)
                bar.update(0)

            yield advance
    else:
        seen: set[str] = set()

        def log(fraction: float, stage: str) -> None:
            name = stage.split(",")[0] if "(" not in stage else stage[stage.index("(") + 1 : -1].capitalize()
            # Bad input shows itself in the first stage, and its message should stand alone.
            if fraction > 0 and name not in seen:
                seen.add(name)
                say(f"{fraction:4.0%} {name}")

        yield log


def show_rows(rows: Iterable[tuple[str, str]]) -> None:
    for name, value in rows:
        print(f"{name:<15} {worded(value, as_flag)}")


def show_warnings(status: str, warnings: Iterable[str]) -> int:
    """Print a result's warnings, and return the exit status that its registration deserves."""
    if status == "failed":
        say("WARNING: THE REGISTRATION FAILED. Do not use this result.")
    for warning in warnings:
        say(f"WARNING: {warning}")
    return DID_NOT_WORK if status == "failed" else 0
