"""The `gaussiandir` command."""

import argparse
import difflib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from gaussiandir.commands import kinds, shared
from gaussiandir.commands.catalogue import COMMANDS, FAMILIES
from gaussiandir.commands.console import Console, Parser, run_process
from gaussiandir.commands.declaration import Command, Option
from gaussiandir.errors import InputError
from gaussiandir.progress import ProgressCallback
from gaussiandir.version import __version__


def main(arguments: Sequence[str] | None = None, commands: Mapping[str, Command] = COMMANDS) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    # A message may point to another command's flag, as one of `evaluate` does to the direction of a warp.
    options = (option for command in commands.values() for option in command.options.values())
    console = Console({option.keyword: option.flag for option in options if not option.positional})

    def work() -> int:
        parsed, unknown = shell_parser(commands, words).parse_known_args(words)
        given = vars(parsed)
        command = commands[given.pop("command")]
        if unknown:
            raise _unknown_arguments(command, unknown)
        is_quiet = given.pop("quiet", False) if command.shows_progress else True
        with _progress_bar(console, is_quiet) as progress:
            returned = command.execute(given, progress)
        return console.show(command.summarise(returned, given))

    return console.exit_status(work)


def _unknown_arguments(command: Command, words: list[str]) -> InputError:
    """argparse would point to the help of `gaussiandir` itself, which lists no flags."""
    flags = [option.flag for option in shell_options(command) if not option.positional]
    close = difflib.get_close_matches(words[0].partition("=")[0], flags, 1, 0.8)
    guess = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"unrecognized arguments: {' '.join(words)}.{guess} See `gaussiandir {command.name} --help`.")


def run() -> NoReturn:
    """`main`, in a process of its own."""
    run_process(main)


def shell_parser(commands: Mapping[str, Command] = COMMANDS, words: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Only a command that is among the `words` gets its flags, as adding them all would slow every start."""
    parser = Parser(
        prog="gaussiandir", description="Deformable image registration. Research software, not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"gaussiandir {__version__}")
    menus = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for command in commands.values():
        family, _, name = command.name.rpartition(" ")
        if family not in menus:
            own = menus[""].add_parser(family, help=FAMILIES[family], description=FAMILIES[family])
            menus[family] = own.add_subparsers(required=True, metavar="COMMAND")
        own = menus[family].add_parser(name, help=command.help, description=command.help)
        own.set_defaults(command=command.name)
        if name in words:
            add_options(own, command)
    return parser


def shell_options(command: Command) -> list[Option]:
    return [*command.options.values(), *[shared.QUIET] * command.shows_progress]


def shell_help(option: Option) -> str:
    return (option.flag_help or option.help) + " May be repeated." * option.repeatable


def add_options(parser: argparse.ArgumentParser, command: Command) -> None:
    groups: dict[str, Any] = {"": parser}
    for option in shell_options(command):
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        how = {"help": shell_help(option).replace("%", "%%"), "default": argparse.SUPPRESS} | _how_to_parse(option)
        if option.positional:
            groups[option.group].add_argument(option.keyword, **how)
        else:
            groups[option.group].add_argument(option.flag, required=option.required, **{"dest": option.keyword} | how)


def _how_to_parse(option: Option) -> dict[str, Any]:
    if option.kind is kinds.SWITCH:
        keyword, value = option.short_for or (option.keyword, not option.default)
        return {"dest": keyword, "nargs": 0, "const": value}
    names = tuple(option.placeholder.split())
    how = {"type": option.kind.parse, "metavar": names if len(names) > 1 else names[0], "nargs": option.count}
    how |= {"choices": option.choices} if option.choices and not option.definition else {}
    how |= {"const": option.default} if option.count == "?" else {}
    return how | ({"action": "append"} if option.repeatable else {})


@contextmanager
def _progress_bar(console: Console, quiet: bool) -> Iterator[ProgressCallback | None]:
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
                console.say(f"{fraction:4.0%} {name}")

        yield log
