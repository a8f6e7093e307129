"""The exceptions and warnings that callers are meant to catch."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and a remedy."""


class Cancelled(Exception):
    """The caller's cancel callback asked for the work to stop."""


class RegistrationWarning(UserWarning):
    """A registration finished, but its result should not be trusted without a look."""
