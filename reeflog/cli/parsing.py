"""Stricter command lines than click's own: what could be a slip is refused, not guessed at."""

import importlib
from typing import Any

import click

from reeflog.base.errors import Refused
from reeflog.base.text import quote, suggest
from reeflog.base.urls import mask

# The `flag_value` of an option that may be given without a value.
BARE = "bare"
SUMMARY_MAX_CHARS = 120  # A command's first sentence is wrapped, rather than cut.


class NoSuchCommand(Refused):
    exit_code = 64


class Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # As they were declared; click would sort them.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = self.list_commands(ctx)
        own_flags = [flag for param in self.get_params(ctx) for flag in param.opts]
        if args and args[0] in ("-h", "help"):
            args = [*args[1:], "--help"]
        if not args or args[0] not in (*names, *own_flags):
            near = suggest(args[0], names) if args else None
            problem = f"unknown command {quote(mask(args[0]))}" if args else "no command was given"
            fix = f"did you mean {near}?" if near else f"the commands are {', '.join(names)}"
            raise NoSuchCommand(f"{problem} for `{ctx.command_path}`; {fix}")
        command = self.get_command(ctx, args[0])
        if command and not isinstance(command, click.Group):
            if "--help" in args or "-h" in args:
                args = [args[0], "--help"]
            else:
                name = " ".join([*ctx.command_path.split()[1:], args[0]])
                check_arguments(name, command.params, args[1:])
        return super().parse_args(ctx, args)


class SectionedGroup(Group):
    """`sections` gives each heading of the help its commands, and each command its module."""

    def __init__(self, *args: Any, sections: dict[str, dict[str, str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = sections
        self._module_of = {name: each[name] for each in sections.values() for name in each}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._module_of)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._load(cmd_name) if cmd_name in self._module_of else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._module_of))
        for heading, names in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name.ljust(width), self._load(name).get_short_help_str(SUMMARY_MAX_CHARS))
                        for name in names
                    ]
                )

    def _load(self, name: str) -> click.Command:
        module = importlib.import_module(f"reeflog.cli.{self._module_of[name]}")
        command: click.Command = getattr(module, name)
        return command


def check_arguments(command: str, params: list[click.Parameter], args: list[str]) -> None:
    options = {
        flag: param for param in params if isinstance(param, click.Option) for flag in param.opts
    }
    arguments = [param.nargs for param in params if isinstance(param, click.Argument)]
    arguments_left = len(args) if -1 in arguments else len(arguments)
    see_help = f"see `reeflog {command} --help`"
    seen = set()
    words = args[::-1]
    while words:
        word = words.pop()
        if not _is_flag(word):
            if arguments_left == 0:
                raise Refused(f"{command}: stray argument {quote(mask(word))}; {see_help}")
            arguments_left -= 1
            continue
        flag, equals, value = word.partition("=")
        option = options.get(flag)
        if option is None:
            near = suggest(flag, (flag for flag, known in options.items() if not known.hidden))
            fix = f"did you mean {near}?" if near else see_help
            raise Refused(f"{command}: unknown flag {quote(mask(flag))}; {fix}")
        if option in seen and not option.multiple:
            raise Refused(f"{command}: {flag} is given twice; keep one")
        seen.add(option)
        if option.is_flag:
            if equals:
                raise Refused(f"{command}: {flag} takes no value; give it bare or leave it out")
        elif equals or (words and not _is_flag(words[-1])):
            if not (value if equals else words.pop()):
                raise Refused(f"{command}: {flag} has an empty value; give it one")
        elif option.flag_value != BARE:
            found = f", not the flag {quote(words[-1].partition('=')[0])}" if words else ""
            raise Refused(f"{command}: {flag} needs a value{found}; {see_help}")


def _is_flag(word: str) -> bool:
    """A negative number is not one: it gets a refusal of its own."""
    return word.startswith("-") and len(word) > 1 and not word[1].isdigit()
