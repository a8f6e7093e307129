"""How a setting is defined once, for Python, the command line, the panels and the batch modules."""

import difflib
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from gaussiandir.errors import InputError

AUTOMATIC = "auto"


@dataclass(frozen=True)
class Definition:
    """What a front end needs in order to offer one setting. A default of None means automatic."""

    kind: type
    default: Any
    help: str
    unit: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)
    choices: tuple[str, ...] = ()

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        low, high = (f"{limit:.10g}" for limit in self.limits)
        kind = "a whole number" if self.kind is int else "a number"
        return f"{kind} from {low} to {high}" + (f" ({self.unit})" if self.unit else "")

    def checked(self, name: str, value: Any) -> Any:
        """The value in its proper type; text, as typed on a command line, is converted."""
        typed = value.strip().lower() if isinstance(value, str) else value
        if self.default is None and typed in (None, AUTOMATIC):
            return None
        if self.choices:
            if (option := str(typed).replace("_", "-")) in self.choices:
                return option
        elif isinstance(typed, str | numbers.Real) and not isinstance(typed, bool):
            try:
                amount = float(typed)
            except (ValueError, OverflowError):
                amount = math.nan
            if self.limits[0] <= amount <= self.limits[1] and (self.kind is float or amount.is_integer()):
                return self.kind(amount)
        raise InputError(f"The setting {name} cannot be {value!r}. Use {self.allowed}.")


def number(kind: type, default: float | None, low: float, high: float, unit: str, help: str) -> Any:
    return field(default=default, metadata={"definition": Definition(kind, default, help, unit, (low, high))})


def choice(choices: str, help: str) -> Any:
    options = tuple(choices.split())
    return field(default=options[0], metadata={"definition": Definition(str, options[0], help, choices=options)})


def known(name: str, among: Iterable[str], what: str) -> str:
    key, names = name.strip().lower(), list(among)
    if key in names:
        return key
    guess = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(key, names, 1))
    raise InputError(f"There is no {what} called {name!r}.{guess} Choose from: {', '.join(names)}.")


@dataclass(frozen=True, kw_only=True)
class Defined:
    """A group of settings, each made by `number` or `choice`, and checked when the group is made."""

    def __post_init__(self) -> None:
        for name, definition in self._definitions().items():
            object.__setattr__(self, name, definition.checked(name, getattr(self, name)))

    @classmethod
    def _definitions(cls) -> dict[str, Definition]:
        return {setting.name: setting.metadata["definition"] for setting in fields(cls)}

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings changed. Names may be spelt as flags are, in any case."""
        names = self._definitions()
        named = {known(name.replace("-", "_"), names, "setting"): changes[name] for name in changes}
        return replace(self, **self._implied_by(named) | named)

    def _implied_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        return {}
