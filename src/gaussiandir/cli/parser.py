"""An argument parser that loses no value, and raises its complaints."""

import argparse
from typing import Any, NoReturn

from gaussiandir.errors import InputError


class _Once(argparse.Action):
    """argparse would keep the last of two values, and say nothing."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: str | None = None
    ) -> None:
        if option_string and self.nargs in ("+", "*"):
            values = [*parser.given.get(self.dest, (None, ()))[1], *values]
        elif self.nargs == 0:
            values = self.const
        flag, earlier = parser.given.get(self.dest, (option_string, values))
        if earlier != values and self.nargs not in ("+", "*"):
            clash = f"{flag} was given twice" if flag == option_string else f"{flag} contradicts {option_string}"
            parser.error(f"{clash}, with {earlier} and {values}. Keep one")
        parser.given[self.dest] = option_string, values
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        self.given: dict[str, tuple[str | None, Any]] = {}
        for action in (None, "store"):
            self.register("action", action, _Once)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")
