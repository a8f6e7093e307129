"""The exceptions and warnings that callers are meant to catch.

A message names an input or a setting as Python does, between backticks: `voxel_size`, or `to='moving'`. Each front end
shows those in its own words, through `worded`. So no message speaks of flags or of a panel's fields.
"""

import ast
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

_OPTION = re.compile(r"`([a-z][a-z_]*)(?:=(True|False|\d+|'[^'`]*'|\"[^\"`]*\"))?`")
_FAILED = "This registration failed, so it would misplace whatever it carried. Register again, or refine it."


class Mention(NamedTuple):
    """An input or a setting by its keyword, with the value that a message advises, if any."""

    name: str
    value: object = None

    def after(self, flag: str) -> str:
        """As it is typed in a shell."""
        return flag if self.value is None or isinstance(self.value, bool) else f"{flag} {shlex.quote(str(self.value))}"


def worded(message: str, spell: Callable[[Mention], str | None]) -> str:
    """The message with a front end's words for its options. One that `spell` does not know stays as it is.

    >>> worded("Use `workers=0`.", lambda mention: f"--{mention.name} {mention.value}")
    'Use --workers 0.'
    """
    return _OPTION.sub(lambda found: spell(_mention(found)) or found[0], message)


def _mention(found: re.Match[str]) -> Mention:
    with suppress(SyntaxError, ValueError):
        return Mention(found[1], ast.literal_eval(found[2] or "None"))
    return Mention(found[1])


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and a remedy."""

    kind = "input"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The inputs and settings that are at fault, or that would help."""
        return tuple(dict.fromkeys(found[1] for found in _OPTION.finditer(str(self))))

    def facts(self) -> dict[str, Any]:
        """As JSON can hold them. `error_from` makes the error again, in another process."""
        return {"kind": self.kind, "message": str(self), "names": self.names}


class FailedResult(InputError):
    """A registration that failed was to carry something."""

    kind = "failed-result"

    def __init__(self, message: str = _FAILED) -> None:
        super().__init__(message)


class MissingExtra(InputError):
    """`purpose` needs the modules that are `missing`, which come with `extra`."""

    kind = "missing-extra"

    def __init__(self, extra: str, purpose: str, missing: Sequence[str]) -> None:
        super().__init__(extra, purpose, missing)
        self.extra, self.cause = extra, f"{purpose} needs {', '.join(missing)}."

    def __str__(self) -> str:
        return f'{self.cause} Run pip install ".[{self.extra}]" in the GaussianDIR checkout.'

    def facts(self) -> dict[str, Any]:
        return super().facts() | dict(zip(("extra", "purpose", "missing"), self.args, strict=True))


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

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"reason": self.reason}


def error_from(facts: Mapping[str, Any], spell: Callable[[Mention], str | None]) -> InputError:
    """The error that had these facts, in a front end's words."""
    error: InputError
    if facts["kind"] == NoReliableMatch.kind:
        error = NoReliableMatch(worded(facts["reason"], spell))
    elif facts["kind"] == MissingExtra.kind:
        error = MissingExtra(facts["extra"], facts["purpose"], facts["missing"])
    else:
        error = (FailedResult if facts["kind"] == FailedResult.kind else InputError)(worded(facts["message"], spell))
    error.names = tuple(facts["names"])
    return error


def cause_in_words(error: Exception) -> str:
    """For a table's row, where one pair's failure must not stop the rest."""
    return str(error) if isinstance(error, InputError) else f"Unexpected {type(error).__name__}: {error}"
