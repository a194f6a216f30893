"""What approving a firing agrees to, as text for the CLI and the cockpit alike."""

import json
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.model.errors import HarnessError, InvalidEvent
from harness.payloads import strict_json
from harness.payloads.envelope import Event
from harness.payloads.subjects import text_at
from harness.payloads.template import Template
from harness.protocol.inbox import FiringDetail
from harness.protocol.messages import LogLocation

MAX_LINE = 10_000
"""A longer line is shown as several."""

_SENDERS = ("sender.login", "sender.username", "user.username", "actor.nickname", "actor.name")
_TEXTS = (
    *("comment.body", "comment.content.raw", "review.body", "review.content"),
    *("object_attributes.note", "object_attributes.description", "pull_request.body"),
    *("issue.body", "content", "message", "text"),
)
_NO_CONTEXT_YET = "[what the before steps add]"
_DIFF_COLOURS = {"+": "32", "-": "31", "@": "36", "d": "1", "#": "33"}
# Fillers, blanks and variation selectors, which Python takes for printable.
_SHAPELESS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)


class Section(NamedTuple):
    title: str
    text: str
    is_diff: bool = False


def sections(detail: FiringDetail) -> list[Section]:
    """Raises HarnessError if a file cannot be read, so that no part is approved unseen."""
    try:
        envelope = Path(detail["event_file"]).read_bytes() if "event_file" in detail else None
        event = None if envelope is None else Event.parse(envelope)
        work = _result(detail["run"]) if "run" in detail else []
        found = [_summary(detail, event), *work, *_text(event)]
        if not work:
            found += _prompt(detail, event)
    except (OSError, ValueError, InvalidEvent) as error:
        raise HarnessError(f"cannot show firing {detail['firing']['firing_id']}: {error}") from None
    if event and envelope:
        whole = event.detail if event.payload is None else event.payload
        found.append(Section("The whole event", _in_full(whole, envelope.decode("utf-8-sig"))))
    return found


def render(shown: Iterable[Section], width: int = MAX_LINE) -> Iterator[str]:
    """Lines with ANSI colours. All but the titles have a margin, so no text can pass for one."""
    for number, section in enumerate(shown):
        yield from [""] * bool(number)
        yield f"\x1b[1;35m{section.title}\x1b[0m"
        for line in section.text.replace("\r\n", "\n").rstrip("\n").split("\n"):
            colour = _DIFF_COLOURS.get(line[:1], "0") if section.is_diff else "0"
            for part in _wrapped(_visible(line.expandtabs(4)), width - 2):
                yield f"\x1b[2m│\x1b[0m \x1b[{colour}m{part}\x1b[0m"


def _summary(detail: FiringDetail, event: Event | None) -> Section:
    firing, is_result = detail["firing"], "run" in detail
    origin = [firing.get("source", firing["trigger"]), event.name if event else None]
    facts = {
        "subject": firing.get("subject"),
        "sender": text_at(event.payload, *_SENDERS) if event else None,
        "from": ", ".join(filter(None, origin)),
        "starts": None if is_result else detail.get("starts"),
        "publishes": "; ".join(map(shlex.join, detail.get("after", []))),
    }
    lines = (f"{label:11}{' '.join(value.split())}" for label, value in facts.items() if value)
    what = f"The result of run {firing.get('run_id')}" if is_result else "A run"
    return Section(f"{what} of {firing['harness']}", "\n".join(lines))


def _text(event: Event | None) -> list[Section]:
    said = text_at(event.payload, *_TEXTS) if event else None
    return [Section("The event's text", said)] if said else []


def _prompt(detail: FiringDetail, event: Event | None) -> list[Section]:
    prompt = detail.get("prompt")
    if "prompt_file" in detail:
        prompt = Path(detail["prompt_file"]).read_text(encoding="utf-8-sig")
    if prompt and detail.get("is_template"):
        prompt = Template.parse(prompt).render(event, _NO_CONTEXT_YET).text
    return [Section("The prompt, as far as it is known", prompt)] if prompt else []


def _result(run: LogLocation) -> list[Section]:
    answer = _read(run["result_file"]) if "result_file" in run else ""
    try:
        answer = _in_full(strict_json.loads(answer), answer)
    except ValueError:
        answer = answer or "(The run left no result.)"
    changes = "(None was recorded.)"
    if "changes_file" in run:
        changes = _read(run["changes_file"]) or "(Nothing was changed.)"
    return [
        Section("The text to publish", answer),
        Section("The whole diff", changes, is_diff=True),
    ]


def _read(path: str) -> str:
    return Path(path).read_bytes().decode(errors="backslashreplace")


def _in_full(value: Any, source: str) -> str:
    """An outline of `value`, unless parsing `source` lost something by a repeated name."""
    objects: list[list[tuple[str, Any]]] = []
    json.loads(source, object_pairs_hook=objects.append)
    has_repeats = any(len(dict(members)) < len(members) for members in objects)
    return source if has_repeats else "\n".join(_outline(value))


def _outline(value: Any) -> Iterator[str]:
    """JSON as indented lines, in which a string keeps its own line breaks."""
    if not (value and isinstance(value, dict | list)):
        yield from (value if isinstance(value, str) else json.dumps(value)).split("\n")
        return
    is_list = isinstance(value, list)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        label, lines = "-" if is_list else f"{key}:", list(_outline(item))
        if is_list or (len(lines) == 1 and not isinstance(item, dict)):
            label = f"{label} {lines.pop(0)}"
        yield label
        yield from (f"  {line}".removesuffix("\r") for line in lines)


def _visible(line: str) -> str:
    """A model reads characters that a terminal does not draw, so they are spelt out."""
    if line.isascii() and line.isprintable():
        return line
    return "".join(c if _is_drawn(c) else c.encode("unicode_escape").decode() for c in line)


def _is_drawn(character: str) -> bool:
    return character.isprintable() and not _SHAPELESS.match(character)


def _wrapped(line: str, width: int) -> list[str]:
    if len(line) <= width:
        return [line]
    # In pieces, as textwrap is slow on a very long word.
    pieces = (line[start : start + MAX_LINE] for start in range(0, len(line), MAX_LINE))
    return [
        part for piece in pieces for part in textwrap.wrap(piece, width, break_on_hyphens=False)
    ]
