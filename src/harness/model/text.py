"""Making other people's text safe to put on a terminal."""

import re

ERASE_LINE = "\r\x1b[K"
"""Clears the line that a terminal's cursor is on, and goes back to its start."""

# Controls, line and paragraph separators, direction overrides and lone surrogates.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_LINE = re.compile(f"[\t\n{_UNSAFE}]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_UNSAFE_IN_OUTPUT = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]{0,64}m)"
    r"|(?P<sequence>\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-B]"
    r"|\r(?=[\r\n]|\Z))"
    f"|[{_UNSAFE}]"
)


def one_line(text: str, limit: int = 0) -> str:
    """`text` with each control character escaped, cut to `limit` characters if given."""
    if limit and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNSAFE_IN_LINE.sub(lambda match: _escaped(match[0]), text)


def safe_output(text: str) -> str:
    """A process's output with its lines and colours, and no other control sequence."""
    return _UNSAFE_IN_OUTPUT.sub(_sanitize, text)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def _sanitize(match: re.Match[str]) -> str:
    if match["colour"]:
        return match[0]
    return "" if match["sequence"] else _escaped(match[0])


def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def plural(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("s") else "s"
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}{ending}"
