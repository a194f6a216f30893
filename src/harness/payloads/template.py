"""`{{trigger_event...}}` and `{{context}}` templates, for prompts and queue keys."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from harness.model.errors import CannotStart
from harness.model.units import KIB, MIB
from harness.payloads.envelope import KINDS, Event
from harness.payloads.lookup import MISSING, look_up
from harness.payloads.strict_json import join_object, utf8

DEFAULT_TRUNCATION = 16 * KIB
MAX_RENDERED = 64 * MIB
CONTEXT = "context"
REDACTED = "[redacted]"

_FILE_CONTENT = "content_base64"
_LITERAL_BRACES = '{{"{{"}}'
_PATH = r"trigger_event(?:\.[^\s.|{}]+)*"
_PLACEHOLDER = re.compile(
    rf"\{{\{{\s*(?P<name>{CONTEXT}|{_PATH}(?: or {_PATH})*)\s*"
    r"(?P<filter>\|\s*truncate\s*(?:\(\s*(?P<cap>[1-9][0-9]{0,8})\s*\)\s*)?)?\}\}"
)
_ENVELOPE_FIELDS = (
    *("payload", "version", "kind", "source", "event_id", "received_at", "replayed_at"),
    *(*KINDS, "workspace_file_paths"),
)


class Placeholder(NamedTuple):
    name: str
    """A path, or several joined by " or ", of which the first that has a value is used."""
    cap: int | None

    def __str__(self) -> str:
        return "{{" + self.name + (f"|truncate({self.cap})" if self.cap else "") + "}}"


class Rendered(NamedTuple):
    text: str
    missing: list[str]


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Placeholder, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        parts: list[str | Placeholder] = []
        position = 0
        while (start := text.find("{{", position)) >= 0:
            parts.append(text[position:start])
            if text.startswith(_LITERAL_BRACES, start):
                parts.append("{{")
                position = start + len(_LITERAL_BRACES)
            elif text.startswith("{{{", start):
                parts.append("{")
                position = start + 1
            else:
                placeholder, position = _read_placeholder(text, start)
                parts.append(placeholder)
        return cls((*parts, text[position:]))

    def __str__(self) -> str:
        """Text that parses to the same template."""
        return "".join(
            part.replace("{{", _LITERAL_BRACES) if isinstance(part, str) else str(part)
            for part in self.parts
        )

    def key(self, event: Event) -> str | None:
        """None if any value is `missing`: half a key could join unrelated events."""
        return None if self.missing(event) else self.render(event).text

    def missing(self, event: Event) -> list[str]:
        """The placeholders that keep a key from rendering: absent, null or blank."""
        names = dict.fromkeys(part.name for part in self.parts if isinstance(part, Placeholder))
        return [name for name in names if _is_blank(_value(name, event))]

    @property
    def uses_context(self) -> bool:
        return any(isinstance(part, Placeholder) and part.name == CONTEXT for part in self.parts)

    def render(self, event: Event | None, context: str | None = None) -> Rendered:
        """Fill the placeholders in one pass, so that a value is never read as a template."""
        pieces, missing, size = [], [], 0
        for part in self.parts:
            if isinstance(part, Placeholder):
                value = _value(part.name, event)
                if part.name == CONTEXT and context is not None:
                    value = context
                if value is MISSING:
                    missing.append(part.name)
                    continue
                text, file = _as_text(value), "CONTEXT" if part.name == CONTEXT else "EVENT"
                part = (
                    text if part.cap is None else truncate(text, part.cap, f"HARNESS_{file}_FILE")
                )
            pieces.append(part)
            size += len(part)
            if size > MAX_RENDERED:
                raise CannotStart("the rendered template is over 64 MiB; add |truncate(N)")
        return Rendered("".join(pieces), list(dict.fromkeys(missing)))


def truncate(text: str, cap: int, variable: str = "HARNESS_EVENT_FILE") -> str:
    """At most `cap` bytes of `text`, whole characters only, then a marker if any was cut."""
    data = utf8(text)
    if len(data) <= cap:
        return text
    kept = data[:cap].decode(errors="ignore")
    return (
        f"{kept}\n[Harness truncated this value to {len(kept.encode())} of its {len(data)} bytes. "
        f"The file named by ${variable} has all of it.]"
    )


def _read_placeholder(text: str, start: int) -> tuple[Placeholder, int]:
    match = _PLACEHOLDER.match(text, start)
    if match and all(map(_is_in_envelope, match["name"].split(" or "))):
        cap = int(match["cap"] or DEFAULT_TRUNCATION) if match["filter"] else None
        return Placeholder(match["name"], cap), match.end()
    head, braces, _ = text[start : start + 80].partition("\n")[0].partition("}}")
    line = text.count("\n", 0, start) + 1
    raise ValueError(
        f"bad placeholder {head}{braces} on line {line} of the template; write "
        "{{trigger_event.payload.PATH}}, optionally with |truncate(N) before the braces close, "
        f"or {_LITERAL_BRACES} for two literal braces"
    )


def _is_in_envelope(name: str) -> bool:
    return name.partition(".")[2].partition(".")[0] in ("", *_ENVELOPE_FIELDS)


def _value(name: str, event: Event | None) -> Any:
    values = [_value_at(path, event) for path in name.split(" or ")]
    return next((value for value in values if not _is_blank(value)), values[-1])


def _value_at(name: str, event: Event | None) -> Any:
    path = name.split(".")[1:]
    if event is None or name == CONTEXT:
        return MISSING
    if path[:1] == ["payload"]:
        return look_up(event.payload, path[1:])
    document = event.document()
    if path in ([], ["webhook"]) and "body_text" in document.get("webhook", {}):
        # The raw form holds the same file contents, so it must be redacted too.
        text = _as_text(event.payload) if isinstance(event.payload, dict | list) else ""
        if REDACTED in text:
            document["webhook"] = {**event.detail, "body_text": text}
    return look_up(document, path)


def _is_blank(value: object) -> bool:
    return value is MISSING or value is None or (isinstance(value, str) and not value.strip())


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _redacted_json(value)


def _redacted_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if _FILE_CONTENT not in text or isinstance(value, str):
        return text
    if isinstance(value, list):
        return f"[{', '.join(map(_redacted_json, value))}]"
    shown = value | {_FILE_CONTENT: REDACTED} if _FILE_CONTENT in value else value
    return join_object({name: _redacted_json(item) for name, item in shown.items()})
