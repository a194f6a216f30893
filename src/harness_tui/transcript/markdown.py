"""An agent's Markdown as rows. It uses the ANSI colours, which the theme defines."""

from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme
from textual.content import Content

from harness.model.text import one_line

_STYLES = {
    **{f"markdown.h{level}": "bold magenta" for level in range(1, 7)},
    "markdown.code": "cyan",
    "markdown.block_quote": "italic bright_black",
    "markdown.hr": "bright_black",
    "markdown.table.border": "bright_black",
    "markdown.table.header": "bold",
}
_CONSOLE = Console(theme=Theme(_STYLES), color_system="truecolor", legacy_windows=False)
# Rich's own parser takes `List<int>` for HTML, and drops it.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)
        yield Padding(code, (0, 0, 0, 2))


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False  # its edges are blank rows
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }


def markdown(source: str, width: int) -> list[Content]:
    document = _Markdown("", hyperlinks=False)
    document.parsed = _PARSER.parse(source)
    rows = []
    for segments in _CONSOLE.render_lines(
        document, _CONSOLE.options.update_width(width), pad=False
    ):
        # An entity such as &#x202e; only becomes a control character here.
        row = Text.assemble(*((one_line(piece.text), piece.style or "") for piece in segments))
        row.rstrip()
        rows.append(Content.from_rich_text(row))
    first_with_text = next((n for n, row in enumerate(rows) if row), 0)
    return rows[first_with_text:]
