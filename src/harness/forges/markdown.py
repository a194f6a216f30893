"""Making an agent's text safe to post from the bot's account, and changing nothing else.

The parser gives no positions within a line. So each place that might take effect gets a tag, and
the token that the tag turns up in shows whether the place is code, part of a link or plain text.
"""

import html
import re
from collections.abc import Iterator
from functools import cache
from html.parser import HTMLParser
from secrets import token_hex
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MARKER = "<!-- harness:"
_ZERO_WIDTH_SPACE = "\u200b"
_TRUNCATED = "\n\n[Cut to the forge's limit. The run's log has all of it.]"

_CANDIDATES = re.compile(
    # Neither mentions anybody: actions/checkout@v4, and https://example.com/@dev.
    r"(?P<address>(?<![&#a-z0-9])[a-z0-9]+@|(?<!\S)https?://[a-z0-9.-]+\.[a-z]+/[\w./~%-]*@)"
    # The @ may have any spelling.
    r"|(?P<mention>(?:@|&#0*64(?:;|(?![;\d]))|&#x0*40(?:;|(?![;\da-f]))|&commat;)"
    r"(?=[\w&\\*<.-]))"
    # GitLab's /merge, and other bots' commands.
    r"|(?P<command>^[^\S\n]*(?=/[\w-]+(?!\S)))"
    # The start of "closes #1", "fixes #1" and the like.
    r"|(?P<closing>\b(?:clos|fi|resolv|reope)"
    r"(?=(?:e[sd]?|x(?:e[sd])?|n(?:s|ed)?):?\s+\S{0,200}[#!/]\d))"
    r"|(?P<image>(?<!!)!+)\["
    r"|(?P<media><(?:img|image|source|video|audio)\b(?:[^<>`|\n]*>)?)",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
_TAG_PREFIX = f"x{token_hex(8)}x"
_TAG = re.compile(rf"{_TAG_PREFIX}(\d+)x")
_RAW_HTML_ENDS = {"<!--": "-->", "<?": "?>", "<![": "]]>", "<!": ">"}


def marker(harness: str) -> str:
    """The hidden first line of a harness's comment."""
    return f"{MARKER}{harness} -->"


def has_marker(comment: str) -> bool:
    """Whether Harness wrote the comment. A marker in a quotation does not count."""
    return any(MARKER in line and not line.startswith(">") for line in comment.splitlines())


def to_comment(first_line: str, text: str, limit: int, forge_url: str) -> str:
    """A comment that is safe to post, of at most `limit` bytes."""
    escaped = escape_mentions(text[: 2 * limit], forge_url)
    return f"{first_line}\n{truncate(escaped, limit - len(first_line.encode()) - 1, forge_url)}"


def escape_mentions(text: str, forge_url: str | None = None) -> str:
    """Disable live mentions, commands and "closes #1", and make links of other hosts' images.

    A block that is left open is closed, so that it cannot change how the text after it is read.
    """
    text = _closed(re.sub("\r\n?", "\n", text).replace("\0", "\ufffd"))
    places = _places(text, forge_url)
    return _CANDIDATES.sub(lambda match: _escape(match, places.get(match.start()), forge_url), text)


def truncate(text: str, limit: int, forge_url: str | None = None) -> str:
    """`limit` is in bytes, so the text also fits a forge that counts characters."""
    data, keep = text.encode(), limit - len(_TRUNCATED)
    while len(text.encode()) > limit and keep >= 0:
        # Code that has lost its closing backtick is live text.
        text = escape_mentions(data[:keep].decode(errors="ignore"), forge_url) + _TRUNCATED
        keep = keep * limit // len(text.encode()) - 1
    return text if len(text.encode()) <= limit else ""


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import, and `before` verbs seldom need it

    return MarkdownIt("commonmark").enable("table")


def _closed(text: str) -> str:
    """Only a fence or raw HTML can take in a paragraph that follows a blank line."""
    if not re.search("```|~~~|<", text):
        return text
    last = _parser().parse(f"{text}\n\nmore")[-1]
    if last.type == "fence":
        end = last.markup
    elif last.type == "html_block":
        start = last.content.lstrip()
        ends = (end for opening, end in _RAW_HTML_ENDS.items() if start.startswith(opening))
        end = next(ends, None) or "</{}>".format(re.findall("[a-zA-Z]+", start)[0])
    else:
        return text
    return text.removesuffix("\n") + f"\n{end}"


def _places(text: str, forge_url: str | None) -> dict[int, str]:
    """Where each candidate is, by its offset. One that is left out counts as plain text."""
    if (tagged := _CANDIDATES.sub(_add_tag, text)) == text:
        return {}
    contents = _contents(_parser().parse(tagged), forge_url, has_footnotes="[^" in text)
    return {int(offset): place for content, place in contents for offset in _TAG.findall(content)}


def _add_tag(match: re.Match[str]) -> str:
    found, tag = match[0], f"{_TAG_PREFIX}{match.start()}x"
    if match["address"]:
        return found
    if match["image"]:
        return f"{found[:-2]}{tag}!["
    if match["media"]:  # as an attribute, so that it is still HTML
        return re.sub(r"^<\w+", rf"\g<0> {tag} ", found)
    return found + tag


def _contents(
    tokens: list["Token"], forge_url: str | None, *, has_footnotes: bool
) -> Iterator[tuple[str, str]]:
    """The parser knows no footnotes, and takes their text for a link's target or for code."""
    for previous, token in zip([None, *tokens], tokens, strict=False):
        url = str(token.attrs.get("href") or token.attrs.get("src") or "")
        if token.type == "fence" or (token.type == "code_block" and not has_footnotes):
            yield token.content, "block"
        elif token.type == "code_inline":
            yield token.content, "span"
        elif url.startswith("http") or not has_footnotes:
            yield url, "url"
        if token.type == "image" and previous and previous.type == "text":
            last_tag = _TAG_PREFIX + previous.content.rpartition(_TAG_PREFIX)[2]
            if _TAG.fullmatch(last_tag):
                yield last_tag, "own image" if _is_own(url, forge_url) else "image"
        yield from _contents(token.children or [], forge_url, has_footnotes=has_footnotes)


def _escape(match: re.Match[str], place: str | None, forge_url: str | None) -> str:
    found = match[0]
    # GitLab's search for commands knows less about code spans than its renderer does.
    is_code = place == "block" or (place == "span" and match.lastgroup != "command")
    if is_code or match["address"] or place == "own image":
        return found
    if match["media"]:
        return _media(found, forge_url)
    if match["image"]:
        # One that the parser did not see may still be an image to the forge.
        marks = match["image"][:-1] if place == "image" else match["image"]
        bracket = "[image" if place == "image" and match.string[match.end()] == "]" else "["
        return f"{marks}{_ZERO_WIDTH_SPACE}{bracket}" if marks else bracket
    return found if place == "url" and match["mention"] else found + _ZERO_WIDTH_SPACE


def _media(tag: str, forge_url: str | None) -> str:
    """A link in place of an HTML tag that would load something from another host."""
    attributes = _Attributes(tag).values
    if not (url := attributes.get("src")):
        return escape_mentions(html.escape(tag, quote=False))
    if _is_own(url, forge_url) and attributes.keys() <= {"src", "alt", "width", "height"}:
        return tag
    label = re.sub(r"[^\w ,.-]", "", attributes.get("alt") or "").strip() or "image"
    return f'<a href="{html.escape(quote(url, safe=":/?#&=%+"))}">{label}</a>'


def _is_own(url: str, forge_url: str | None) -> bool:
    is_path = re.fullmatch(r"/?[\w.][\w./%-]*", url) is not None
    return is_path or bool(forge_url and url.startswith(f"{forge_url}/"))


class _Attributes(HTMLParser):
    def __init__(self, tag: str) -> None:
        super().__init__()
        self.values: dict[str, str | None] = {}
        self.feed(tag)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.values = dict(reversed(attrs))  # a browser takes the first of two with one name
