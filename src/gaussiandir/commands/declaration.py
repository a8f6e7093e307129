"""How a command and its options are declared, once for the shell, Slicer's XML, the worker and the panels' forms."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gaussiandir
from gaussiandir.commands import kinds
from gaussiandir.commands.kinds import Kind
from gaussiandir.errors import FailedResult, FailedResultWarning, InputError
from gaussiandir.progress import ProgressCallback
from gaussiandir.settings import AUTOMATIC, Definition, SettingGroup, definitions

Row = tuple[str, str]


@dataclass(frozen=True)
class Option:
    """An input, an output or a setting. `keyword` is what `run` and the messages call it, and `label` what a form does.

    An option that is not given is not passed on, so `default` only tells what `run` then takes.
    """

    keyword: str
    kind: Kind
    label: str
    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    default: Any = None
    positional: bool = False
    required: bool = False
    count: int | str | None = None  # of values after the flag, as argparse's nargs
    repeatable: bool = False
    group: str = ""  # its heading in --help
    own_flag: str = ""
    flag_help: str = ""  # for a switch that is on by default, and whose flag turns it off
    own_parameter: str = ""
    short_for: tuple[str, str] | None = None  # another option's keyword and value, in the shell only
    definition: Definition | None = None  # of a setting

    @property
    def flag(self) -> str:
        return self.own_flag or "--" + self.keyword.replace("_", "-")

    @property
    def parameter(self) -> str:
        """Its name in a batch module."""
        first, *rest = self.keyword.split("_")
        return self.own_parameter or first + "".join(word.capitalize() for word in rest)

    @property
    def placeholder(self) -> str:
        """What stands for its value in a usage line."""
        return self.metavar or "|".join(self.choices) or self.kind.metavar

    def converted(self, value: Any) -> Any:
        """A form's or a batch module's text, as the shell would pass it."""
        if not isinstance(value, str):
            return value
        try:
            parsed = self.kind.parse(value)
        except ValueError as error:
            raise InputError(f"`{self.keyword}` cannot be {value!r}. Give a number.") from error
        return [parsed] if self.repeatable or self.count in ("+", "*") else parsed

    def but(self, **changes: Any) -> "Option":
        return replace(self, **changes)


def both_roles(keyword: str, kind: Kind, label: str, help: str, **others: Any) -> tuple[Option, Option]:
    """An option for the fixed and one for the moving image. Each text has {} where the role goes."""
    fixed, moving = (
        Option(keyword.format(role), kind, label.format(role.capitalize()), help.format(role), **others)
        for role in ("fixed", "moving")
    )
    return fixed, moving


def setting_options(
    group: type[SettingGroup], names: Iterable[str] = (), heading: str = "settings"
) -> tuple[Option, ...]:
    """Their values stay text, which the group checks and converts."""
    options, defined = [], definitions(group)
    for name in names or defined:
        setting = defined[name]
        default = AUTOMATIC if setting.default is None else setting.default
        help = f"{setting.help} ({setting.unit + '; ' if setting.unit else ''}default {default})."
        metavar = "" if setting.choices else "N" if setting.kind is int else "X"
        label = name.replace("_", " ").capitalize()
        options.append(
            Option(name, kinds.TEXT, label, help, metavar, setting.choices, default, group=heading, definition=setting)
        )
    return tuple(options)


USE_FAILED = Option("use_failed", kinds.SWITCH, "", "Go on even if the registration failed.")


class Note(str):
    """A line of a summary that is no result, so that a shell prints it on standard error."""


@dataclass(frozen=True)
class Verdict:
    """Ends a summary. `is_own` says that the command made the registration, and so fails if that did."""

    status: str
    warnings: Sequence[str]
    is_own: bool = False


Summary = Iterator[str | Row | Verdict]
DID_NOT_WORK = 3


@dataclass(frozen=True)
class Command:
    """`run` takes the options by keyword, and `progress` if it `shows_progress`. `summarise` tells what it returned.

    `extra` names the packages that its worker needs in Slicer. With `refuses_failed`, it takes `use_failed`, without
    which a failed result is an error. `batch_module` is the name of one to make from the declaration alone.
    """

    name: str
    help: str
    run: Callable[..., Any]
    summarise: Callable[[Any, Mapping[str, Any]], Summary]
    inputs: tuple[Option, ...] = ()
    outputs: tuple[Option, ...] = ()
    settings: type[SettingGroup] = SettingGroup
    only_settings: tuple[str, ...] = ()
    extra: str = "workflows"
    shows_progress: bool = True
    refuses_failed: bool = False
    batch_module: str = ""

    @cached_property
    def options(self) -> dict[str, Option]:
        settings = setting_options(self.settings, self.only_settings)
        given = *self.inputs, *self.outputs, *[USE_FAILED] * self.refuses_failed, *settings
        return {option.keyword: option for option in given}

    def __getitem__(self, keyword: str) -> Option:
        return self.options[keyword]

    def execute(self, given: Mapping[str, Any], progress: ProgressCallback | None) -> Any:
        """What `run` returns. A mistake in a setting need not wait for its imports."""
        names = self.only_settings or definitions(self.settings)
        self.settings().updated({name: given[name] for name in names if name in given})
        keywords = dict(given) | ({"progress": progress} if self.shows_progress else {})
        with warnings.catch_warnings():
            if self.refuses_failed and not keywords.pop("use_failed", False):
                warnings.simplefilter("error", FailedResultWarning)
            try:
                return self.run(**keywords)
            except FailedResultWarning as failure:
                remedy = "Register again, or pass `use_failed=True` to go on all the same."
                raise FailedResult(f"{failure} {remedy}") from failure


def library(function: str) -> Callable[..., Any]:
    """A public function of the package, which is imported only when it is called."""
    return lambda **keywords: getattr(gaussiandir, function)(**keywords)
