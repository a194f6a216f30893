"""The layout of `--help`, and suggestions for a mistyped word.

A line of a docstring that starts with "$ " is an example, and is shown under that heading.
"""

import inspect
from collections.abc import Iterable
from typing import Any

import click

HelpRow = tuple[str, str]


class CommonOption(click.Option):
    """One that many verbs take, which is listed after a verb's own."""


class Choice(click.Choice[str]):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return super().get_invalid_choice_message(value, ctx) + _closest(str(value), self.choices)


class Command(click.Command):
    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        lines = inspect.cleandoc(self.help or "").splitlines()
        self.examples = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        self.help = "\n".join(line for line in lines if not line.startswith("$ ")).strip()

    def option_rows(self, ctx: click.Context, *, common: bool) -> list[HelpRow]:
        options = (p for p in self.params if isinstance(p, click.Option))
        chosen = (option for option in options if isinstance(option, CommonOption) == common)
        return [row for option in chosen if (row := _option_row(option, ctx))]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                for example in self.examples:  # not wrapped, so that they can be pasted
                    formatter.write(f"  {example}\n")
        write_rows(formatter, "Options", self.option_rows(ctx, common=False))
        common = [*self.option_rows(ctx, common=True), ("-h, --help", "Show this help.")]
        write_rows(formatter, "Common options", common)


class Group(Command, click.Group):
    command_class = Command

    def subcommands(self, ctx: click.Context) -> dict[str, Command]:
        found = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        return {name: c for name, c in found.items() if isinstance(c, Command) and not c.hidden}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = self.subcommands(ctx).items()
        write_rows(formatter, "Verbs", ((name, _first_paragraph(c)) for name, c in commands))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # click suggests only the commands that are loaded
            name = error.command_name
            ctx.fail(f"There is no verb {name!r}.{self.suggest(ctx, name)}")

    def suggest(self, ctx: click.Context, typed: str) -> str:
        return _closest(typed, self.list_commands(ctx))


def write_rows(formatter: click.HelpFormatter, heading: str, rows: Iterable[HelpRow]) -> None:
    if listed := list(rows):
        with formatter.section(heading):
            formatter.write_dl(listed)


def _closest(typed: str, words: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(typed, words, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def _option_row(option: click.Option, ctx: click.Context) -> HelpRow | None:
    """Without the range of a number, which click writes as [0<=x<=4611686018427387904]."""
    if not (row := option.get_help_record(ctx)):
        return None
    extra = option.get_help_extra(ctx)
    sentences = [option.help or ""]
    if "default" in extra:
        sentences.append(f"The default is {extra['default']}.")
    if option.multiple:
        sentences.append("Repeatable.")
    if option.required:
        sentences.append("Required.")
    return row[0], " ".join(sentences)


def _first_paragraph(command: Command) -> str:
    return (command.help or "").partition("\n\n")[0]
