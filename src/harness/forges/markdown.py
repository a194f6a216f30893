"""Making an agent's text safe to post from the bot's account."""

import re

MARKER = "<!-- harness:"
_ZERO_WIDTH_SPACE = "\u200b"
_TRUNCATED = "\n\n[Cut to the forge's limit. The run's log has all of it.]"

# Code is escaped too, because the forges and their bots disagree about what is code.
_TRIGGERS = re.compile(
    r"(?P<address>(?<![&#a-z0-9])[a-z0-9]+@)"  # as in actions/checkout@v4, which mentions nobody
    r"|@(?![\s@])|&#0*64;?|&#x0*40;?|&commat;"  # a mention, with the @ in any spelling
    r"|^[^\S\n]*(?=/\w)"  # GitLab's /merge, and other bots' commands
    # The start of "closes #1", "fixes #1" and the like.
    r"|\b(?:clos|fi|resolv|reope)(?=(?:e[sd]?|x(?:e[sd])?|n(?:s|ed)?):?\s+\S{0,200}[#!/]\d)",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)


def marker(harness: str) -> str:
    """The hidden first line of a harness's comment."""
    return f"{MARKER}{harness} -->"


def has_marker(comment: str) -> bool:
    """Whether Harness wrote the comment. A marker in a quotation does not count."""
    return any(MARKER in line and not line.startswith(">") for line in comment.splitlines())


def escape_mentions(text: str) -> str:
    """Disable mentions, slash commands and "closes #1", leaving the text the same to read."""
    text = re.sub("\r\n?", "\n", text).replace("\0", "\ufffd")
    return _TRIGGERS.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return match[0] if match["address"] else match[0] + _ZERO_WIDTH_SPACE


def truncate(text: str, limit: int) -> str:
    """`limit` is in bytes, so the text also fits a forge that counts characters."""
    if len(data := text.encode()) <= limit:
        return text
    return data[: limit - len(_TRUNCATED)].decode(errors="ignore") + _TRUNCATED
