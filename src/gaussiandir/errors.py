"""The exceptions and warnings that callers are meant to catch.

A message names an input or a setting as Python does, between backticks: `voxel_size`, or `to='moving'`. Each front end
shows those in its own words, through `worded`. So no message speaks of flags or of a panel's fields.
"""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

_OPTION = re.compile(r"`([a-z][a-z_]*)(?:=(True|False|\d+|'[^'`]*'|\"[^\"`]*\"))?`")
FAILED_REFUSAL = "This registration failed, so it would misplace whatever it carried. Register again, or refine it."


class Option(NamedTuple):
    """An input or a setting by its keyword, with the value that a message advises, if any."""

    name: str
    value: object = None


def worded(message: str, spell: Callable[[Option], str | None]) -> str:
    """The message with a front end's words for its options. One that `spell` does not know stays as it is.

    >>> worded("Use `workers=0`.", lambda option: f"--{option.name} {option.value}")
    'Use --workers 0.'
    """
    return _OPTION.sub(lambda found: spell(_option(found)) or found[0], message)


def _option(found: re.Match[str]) -> Option:
    with suppress(SyntaxError, ValueError):
        return Option(found[1], ast.literal_eval(found[2] or "None"))
    return Option(found[1])


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and a remedy."""

    kind = "input"

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs and settings that are at fault, or that would help."""
        return tuple(dict.fromkeys(found[1] for found in _OPTION.finditer(str(self))))


class Cancelled(Exception):
    """The caller's cancel callback asked for the work to stop."""


class RegistrationWarning(UserWarning):
    """A registration finished, but its result should not be trusted without a look."""


class FailedResultWarning(RegistrationWarning):
    """A registration that failed is being used. The command line makes this an error."""


class NoReliableMatch(InputError):
    """Two photographs could not be matched, so there is no transform. `reason` says why."""

    kind = "no-match"

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"There is no reliable match: {self.reason}. Check that both photographs show the same eye, that they "
            "overlap, and that vessels can be seen in both."
        )


def cause_in_words(error: Exception) -> str:
    """For a table's row, where one pair's failure must not stop the rest."""
    return str(error) if isinstance(error, InputError) else f"Unexpected {type(error).__name__}: {error}"
