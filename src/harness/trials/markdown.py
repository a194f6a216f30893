"""A report to paste into a pull request. Other people's text is code, so it mentions nobody."""

import re
from collections.abc import Iterable, Iterator

from harness.model.text import one_line
from harness.trials import text
from harness.trials.report import Report
from harness.trials.side_by_side import Pair

_PLAIN = re.compile(r"[a-z ]*|[\d$.,() toshmd]*")


def to_markdown(report: Report, pairs: Iterable[Pair] = ()) -> str:
    trial = report.trial
    blocks = [
        f"## {text.headline(trial)}",
        f"Changes: {_code(text.changes(trial['changes']))}",
        f"{trial['state'].capitalize()}: {text.progress(trial)}.",
    ]
    for title, rows in text.sections(report):
        blocks += [f"### {title}", "\n".join(_table(rows))]
    blocks += report.notes
    for pair in pairs:
        blocks += _pair(pair)
    return "\n\n".join(blocks)


def _table(rows: list[dict[str, str]]) -> Iterator[str]:
    headings = text.filled_headings(rows)
    yield _row(heading.capitalize() for heading in headings)
    yield _row("---" for _ in headings)
    for row in rows:
        yield _row(_cell(row[heading]) for heading in headings)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(content: str) -> str:
    if _PLAIN.fullmatch(content):
        return content.replace("$", r"\$")  # two of them would start a formula
    # Parsers differ on an escaped pipe after a backslash, so a pipe is replaced.
    return _code(content.replace("|", "¦"))


def _code(content: str) -> str:
    ticks = _backticks(content, 1)
    space = " " if "`" in content else ""
    return f"{ticks}{space}{one_line(content)}{space}{ticks}"


def _pair(pair: Pair) -> Iterator[str]:
    yield f"### {_code(pair.subject or pair.sides[0].title)}"
    yield "<table><tr>"
    for title, content in pair.sides:
        fence = _backticks(content, 3)
        yield from ('<td valign="top">', _code(title), f"{fence}\n{content}\n{fence}", "</td>")
    yield "</tr></table>"


def _backticks(content: str, least: int) -> str:
    """More of them than `content` has in a row."""
    longest = max(map(len, re.findall("`+", content)), default=0)
    return "`" * max(least, longest + 1)
