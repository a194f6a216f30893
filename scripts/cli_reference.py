"""Fill the reference of verbs in docs/cli.md from the commands. `make docs` runs this.

It stands between `<!-- verbs -->` and `<!-- end -->`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from harness.cli import harness
from harness.cli.help import Command, Group
from harness.cli.index import HEADINGS

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
_BLOCK = re.compile(r"(<!-- verbs -->\n).*?(<!-- end -->)", re.DOTALL)


def contexts(name: str, parent: click.Context | None = None) -> Iterator[click.Context]:
    """One for the verb, and one for each verb under it."""
    parent = parent or click.Context(harness, info_name="harness")
    assert isinstance(parent.command, Group)
    command = parent.command.get_command(parent, name)
    assert command
    yield (context := click.Context(command, parent, name))
    if isinstance(command, Group):
        for subcommand in command.subcommands(context):
            yield from contexts(subcommand, context)


def filled(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + "\n\n".join(_paragraphs()) + "\n" + block[2], page)


def _paragraphs() -> Iterator[str]:
    yield "\n".join(
        f"- **{heading}:** " + ", ".join(f"[{e.name}](#harness-{e.name})" for e in entries)
        for heading, entries in HEADINGS.items()
    )
    for heading, entries in HEADINGS.items():
        yield f"## {heading}"
        for entry in entries:
            for context in contexts(entry.name):
                yield from _verb(context)


def _verb(context: click.Context) -> Iterator[str]:
    command = context.command
    assert isinstance(command, Command)
    yield f"### {context.command_path}"
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"`{usage}`"
    yield from (_markdown(paragraph) for paragraph in (command.help or "").split("\n\n"))
    yield "\n".join(["```sh", *command.examples, "```"])
    if rows := command.option_rows(context, common=False):
        cells = (f"`{flags}` | {_markdown(text)}" for flags, text in _escape_bars(rows))
        yield "\n".join(["| Option | Meaning |", "|---|---|", *(f"| {c} |" for c in cells)])


def _escape_bars(rows: list[tuple[str, str]]) -> Iterator[tuple[str, ...]]:
    return (tuple(cell.replace("|", "\\|") for cell in row) for row in rows)


def _markdown(text: str) -> str:
    return " ".join(text.split()).replace("<", "&lt;")


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
