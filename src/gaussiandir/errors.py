"""The exceptions and warnings that callers are meant to catch."""

FAILED_REFUSAL = "This registration failed, so it would misplace whatever it carried. Register again, or refine it."


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and a remedy."""


class Cancelled(Exception):
    """The caller's cancel callback asked for the work to stop."""


class RegistrationWarning(UserWarning):
    """A registration finished, but its result should not be trusted without a look."""


class FailedResultWarning(RegistrationWarning):
    """A registration that failed is being used. The command line makes this an error."""


class NoReliableMatch(InputError):
    """Two photographs could not be matched, so there is no transform. `reason` says why."""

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
