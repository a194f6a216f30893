"""Printing for people and for programs. Control characters are always escaped."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import NoReturn, TypeVar

import click

from harness.cli.options import Options
from harness.display import phrases
from harness.model.errors import HarnessError
from harness.model.text import one_line

T = TypeVar("T")
Row = dict[str, object]
"""A table's cells, by heading."""
MAX_CELL = 200
_GAP = 2
_MINOR_COLUMNS = ("EVENT ID", "TRIGGER", "KIND", "SINCE", "SOURCE", "WORKER", "WHERE", "CAUSE")
"""The order in which a table gives up columns on a narrow terminal."""
_WRAPPED_WIDTH = 16
"""A table gives up a column sooner than it wraps its text in less than this."""

_COLOURS = {
    "green": ("running", "success", "connected", "listening", "fired", "armed"),
    "yellow": (
        *("starting", "restarting", "stopping", "degraded", "connecting", "backoff", "warning"),
        *("unpublished", "skipped", "missed", "interrupted"),
        *("no_listener", "unbound", "rate_limited"),
    ),
    "red": ("failed", "timed_out", "error", "invalid", "too_large", "unavailable"),
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}


def print_lines(*lines: str) -> None:
    for line in lines:
        click.echo(one_line(line))


def print_coloured(text: str) -> None:
    """For text whose only control sequences are colours. A pipe gets it without them."""
    click.echo(text, color=None if _wants_colour() else False)


def warn(first: str, *more: str) -> None:
    for line in (f"harness: {first}", *more):
        click.echo(one_line(line), err=True)


def print_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def print_result(options: Options, value: object, *lines: str) -> None:
    """Print `value` under --json, and otherwise `lines`."""
    if options.json:
        print_json(value)
    else:
        print_lines(*lines)


def fail(options: Options, error: HarnessError, status: int = 1) -> NoReturn:
    errors = getattr(error, "errors", None)
    if options.json:
        details = {"errors": errors} if errors else {}
        print_json({"error": error.code, "message": str(error), **details}, indent=None)
    elif errors:
        for line in errors:
            click.echo(one_line(line), err=True)
    else:
        warn(str(error))
    sys.exit(status)


def relative_time(moment: str | None) -> str:
    return phrases.relative(moment, datetime.now(UTC))


def styled(text: str) -> str:
    """Colour a word if it is a state or an outcome."""
    colour = _COLOUR_OF.get(text) if _wants_colour() else None
    return click.style(text, fg=colour) if colour else text


def print_table(rows: Iterable[Row], if_empty: str = "") -> None:
    """A column with nothing in it is left out. A pipe gets all the others, and a line a row."""
    cells: dict[str, list[str]] = {}
    for mapping in rows:
        for heading, cell in mapping.items():
            text = "" if cell is None else one_line(str(cell), MAX_CELL)
            cells.setdefault(heading, []).append(text)
    if not cells:
        print_lines(if_empty)
        return
    columns = [[heading, *column] for heading, column in cells.items() if any(column)]
    widths = [max(map(_width, column)) for column in columns]
    room = shutil.get_terminal_size().columns
    if sys.stdout.isatty() and _table_width(widths) > room:
        _print_narrow_table({heading: column for heading, *column in columns}, room)
        return
    for row in zip(*columns, strict=True):
        padded = (styled(c) + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True))
        click.echo((" " * _GAP).join(padded).rstrip())


def _print_narrow_table(columns: dict[str, list[str]], room: int) -> None:
    """Leave out minor columns until it fits, and wrap the long cells of the others."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    needed = {}
    for heading, cells in columns.items():
        whole = max(map(_width, (heading, *cells)))
        needed[heading] = whole if heading in _MINOR_COLUMNS else min(whole, _WRAPPED_WIDTH)
    left_out = []
    for heading in _MINOR_COLUMNS:
        if heading in list(needed)[1:] and _table_width(needed.values()) > room:
            del needed[heading]
            left_out.append(heading)
    kept = (Column(Text(heading), overflow="fold") for heading in needed)
    table = Table(*kept, box=None, header_style=None, padding=(0, _GAP, 0, 0), pad_edge=False)
    for row in zip(*(columns[heading] for heading in needed), strict=True):
        table.add_row(*(Text.from_ansi(styled(cell)) for cell in row))
    console = Console(width=room)
    console.print(table)
    if left_out:
        console.print(
            Text(f"No room for {', '.join(left_out)}; add `| less -S` to see all.", "dim")
        )


def _table_width(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP


def print_columns(texts: dict[str, str]) -> None:
    """Texts next to each other, under their titles. They must hold no control characters."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(title), ratio=1, overflow="fold") for title in texts)
    table = Table(*columns, box=box.MINIMAL, expand=True, show_edge=False, pad_edge=False)
    table.add_row(*map(Text, texts.values()))
    Console().print(table)


def print_listing(
    options: Options, items: Sequence[T], row: Callable[[T], Row], if_empty: str
) -> None:
    if options.json:
        print_json(items)
    else:
        print_table(map(row, items), if_empty)


def print_fields(pairs: Iterable[tuple[str, object]]) -> None:
    shown = [
        (label, value if isinstance(value, str) else json.dumps(value))
        for label, value in pairs
        if value not in (None, "")
    ]
    width = max(len(label) for label, _ in shown)
    for label, value in shown:
        click.echo(f"{label:<{width}}  {styled(one_line(value))}")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # imported late, as it slows every listing

    return cell_len(text)


def _wants_colour() -> bool:
    return not os.environ.get("NO_COLOR")
