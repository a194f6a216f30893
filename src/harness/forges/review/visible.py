"""A description as its page shows it, since that is all that the person who vouched for it read."""

import html
import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

MAX_SOURCE = 200_000
"""The characters that are parsed."""

_MAY_HIDE_TEXT = re.compile(r"[<\[|&]|```|~~~")
# Rendering has escaped the text and the code, so only markup matches.
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)"
    r"|<(?P<unshown>script|style|template|title|iframe|object|noscript|noembed|noframes|rp)\b"
    r".*?(?:</(?P=unshown)\s*>|\Z)"
    r"""|<(?=[a-z/!?])(?P<tag>/?\w*)(?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])*>?""",
    re.IGNORECASE | re.DOTALL,
)
_TEXT_FOR_TAG = {"code": "`", "/code": "`", "img": "[image]"}


def visible_text(markdown: str) -> str:
    """Without comments, links' targets, images' text, HTML's tags or invisible characters."""
    if len(markdown) > MAX_SOURCE:
        # Cut within a paragraph, a comment could lose its end and pass for text.
        start = markdown[:MAX_SOURCE].replace("\r", "").rpartition("\n\n")[0]
        markdown = f"{start}\n\n[The rest is left out.]"
    if _MAY_HIDE_TEXT.search(markdown):
        page = _MARKUP.sub(_text_for, _render(markdown))
        markdown = html.unescape(page).strip()
    return without_invisible(markdown)


def without_invisible(text: str) -> str:
    return "".join(char for char in text if not _is_invisible(char))


def _is_invisible(char: str) -> bool:
    is_variation_selector = "\ufe00" <= char <= "\ufe0f" or "\U000e0100" <= char <= "\U000e01ef"
    return is_variation_selector or unicodedata.category(char) == "Cf"


def _render(markdown: str) -> str:
    """HTML, in which blocks and emphasis are still Markdown."""
    from markdown_it import MarkdownIt  # slow to import

    parser = MarkdownIt("commonmark").enable("table").disable("emphasis")
    tokens = parser.parse(markdown)
    for token in tokens:
        if token.type not in ("inline", "html_block"):
            token.type, token.content = "text", _block_text(token)
    return str(parser.renderer.render(tokens, parser.options, {}))


def _block_text(token: "Token") -> str:
    match token.type:
        case "fence" | "code_block":
            fence = token.markup or "```"
            return f"{fence}\n{token.content}{fence}\n\n"
        case "list_item_open" | "blockquote_open":
            return f"{' ' * (token.level - 1)}{token.info}{token.markup} "
        case "heading_open":
            return "#" * int(token.tag[1]) + " "
        case "paragraph_close" | "heading_close":
            return "\n" if token.hidden else "\n\n"  # it is hidden in a tight list
        case "th_close" | "td_close":
            return " |"
        case "th_open" | "td_open":
            return " "
        case "tr_close":
            return "\n"
        case "table_close" | "bullet_list_close" | "ordered_list_close" if token.level == 0:
            return "\n"
    return ""


def _text_for(markup: re.Match[str]) -> str:
    if name := markup["unshown"]:  # it may be prose about that tag, and have no end
        return f"[The {name} element that starts here is left out.]"
    return _TEXT_FOR_TAG.get((markup["tag"] or "").lower(), "")
