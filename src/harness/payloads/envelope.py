"""The event envelope: the JSON object that a run finds in its event file."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self, cast

from harness.model.errors import InvalidEvent
from harness.model.records import Json, omit_none
from harness.model.units import KIB, MIB, rfc3339
from harness.payloads.body import Body, read_body
from harness.payloads.strict_json import MAX_DEPTH, compact, join_object, loads, split_object, utf8

VERSION = 1
MAX_EVENT_ID = 256
MAX_NOTIFICATION = 64 * KIB
MAX_BODY = 25 * MIB
KINDS = ("channel", "webhook", "poll", "harness")
CREDENTIAL_HEADERS = frozenset(("authorization", "proxy-authorization", "cookie"))
_BODY_MEMBERS = ("body", "body_text", "body_base64")


def largest_file(payload_limit: int) -> int:
    """The largest event file for a payload. JSON escapes a control character in six bytes."""
    return 6 * (payload_limit + 128 * KIB)


def new_event_id() -> str:
    return f"evt_{os.urandom(12).hex()}"  # `secrets` would load OpenSSL into every shim


@dataclass(frozen=True)
class Event:
    """Its payload is parsed once, when it is made. For a large one, make it in a thread."""

    members: Mapping[str, str] = field(repr=False)
    """The envelope's members as JSON text, so that a replay changes none of them."""
    values: Json = field(repr=False, compare=False)
    """The same, parsed."""
    payload: Any = field(repr=False, compare=False)
    """What filters and templates see: the body, or a channel's `content` and `meta`."""
    payload_size: int = field(compare=False)
    """In bytes."""
    unreadable: str | None = field(default=None, compare=False)
    """Why a body that was meant to have fields has none."""

    @classmethod
    def from_webhook(
        cls, source: str, event_id: str, received_at: datetime, about: Json, body: Body
    ) -> Self:
        member, text, value = body.stored()
        envelope = _envelope(source, event_id, received_at, about | {member: value}, {member: text})
        return cls(*envelope, body.payload, len(body.raw), body.unreadable)

    @classmethod
    def from_channel(cls, source: str, received_at: datetime, params: object) -> Self:
        _check_notification(params)
        assert isinstance(params, dict)
        size = len(utf8(compact(params)))
        if size > MAX_NOTIFICATION:
            raise InvalidEvent(f"params take {size:,} bytes; the limit is {MAX_NOTIFICATION:,}")
        detail = omit_none(content=params["content"], meta=params.get("meta"))
        return cls(*_envelope(source, new_event_id(), received_at, detail, {}), detail, size)

    @classmethod
    def from_object(
        cls, source: str, event_id: str, received_at: datetime, body: str, name: str | None = None
    ) -> Self:
        """For a poll or another harness. `body` is the text of a JSON object."""
        detail = omit_none(event=name or None, body=loads(body))
        envelope = _envelope(source, event_id, received_at, detail, {"body": body})
        return cls(*envelope, detail["body"], len(utf8(body)))

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Read an event file, raising InvalidEvent with what is wrong."""
        try:
            text = data.decode("utf-8-sig")
            values = loads(text, MAX_DEPTH + 2)
        except UnicodeDecodeError:
            raise InvalidEvent("the event is not UTF-8 text; save it as UTF-8") from None
        except ValueError as error:
            raise InvalidEvent(f"the event is not valid JSON: {error}") from None
        _check_envelope(values)
        members = split_object(text)
        kind, detail = values["kind"], values[values["kind"]]
        if kind == "channel" or "body" in detail:
            payload = detail if kind == "channel" else detail["body"]
            return cls(members, values, payload, _smallest_size(members[kind], detail, payload))
        body = read_body(detail.get("content_type", ""), _raw_body(detail))
        return cls(members, values, body.payload, len(body.raw), body.unreadable)

    @property
    def source(self) -> str:
        return str(self.values["source"])

    @property
    def event_id(self) -> str:
        return str(self.values["event_id"])

    @property
    def detail(self) -> Mapping[str, Any]:
        """The member that is named after the event's kind."""
        return cast(Mapping[str, Any], self.values[self.values["kind"]])

    @property
    def name(self) -> str | None:
        """What its sender calls this kind of event."""
        return name if isinstance(name := self.detail.get("event"), str) else None

    def replayed(self, now: datetime) -> Self:
        return self._with_member("replayed_at", rfc3339(now))

    def with_seed_paths(self, paths: Sequence[str]) -> Self:
        return self._with_member("workspace_file_paths", list(paths))

    def to_bytes(self) -> bytes:
        return utf8(join_object(self.members) + "\n")

    def document(self) -> Json:
        return dict(self.values)

    def _with_member(self, name: str, value: object) -> Self:
        members = {**self.members, name: compact(value)}
        return replace(self, members=members, values=self.values | {name: value})


def _envelope(
    source: str, event_id: str, received_at: datetime, detail: Json, verbatim: Mapping[str, str]
) -> tuple[dict[str, str], Json]:
    """An envelope's members and values. `verbatim` has the JSON text of those to keep as sent."""
    kind = source.partition(".")[0]
    head = omit_none(
        version=VERSION, kind=kind, source=source, event_id=event_id, received_at=received_at
    )
    texts = {name: verbatim.get(name) or compact(value) for name, value in detail.items()}
    members = {name: compact(value) for name, value in head.items()} | {kind: join_object(texts)}
    return members, head | {kind: detail}


def _smallest_size(text: str, detail: Json, payload: object) -> int:
    """The payload's size as written or compacted, so that reformatting cannot exceed a limit."""
    as_written = len(utf8(text))
    if "body" in detail:
        others = {name: "" if name == "body" else compact(detail[name]) for name in detail}
        as_written -= len(utf8(join_object(others)))
    return min(as_written, len(utf8(compact(payload))))


def _raw_body(webhook: Mapping[str, Any]) -> bytes:
    if "body_text" in webhook:
        return utf8(webhook["body_text"])
    try:
        return base64.b64decode(webhook["body_base64"], validate=True)
    except ValueError:
        raise InvalidEvent("webhook.body_base64 is not valid base64") from None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidEvent(problem)


def _is_text_map(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(item, str) for item in value.values())


def _is_time(value: Any) -> bool:
    try:
        return datetime.fromisoformat(value).tzinfo is not None
    except (TypeError, ValueError):
        return False


def _check_notification(params: Any) -> None:
    _require(isinstance(params, Mapping), "a notification must be an object with content")
    _require(isinstance(params.get("content"), str), "content must be a string")
    _require(_is_text_map(params.get("meta", {})), "meta must be an object of strings")


def _check_envelope(document: Any) -> None:
    _require(
        isinstance(document, dict) and "version" in document,
        "expected an event envelope, such as a past run's .event.json file; "
        "to post a bare payload, use `harness webhook send`",
    )
    version, kind = document["version"], document.get("kind", "")
    _require(type(version) is int and version == VERSION, f"version must be {VERSION}")
    _require(kind in KINDS, 'kind must be "channel" or "webhook", or "poll" or "harness"')
    source, event_id = document.get("source"), document.get("event_id")
    _require(
        isinstance(source, str) and source.startswith(f"{kind}."),
        f'source must be "{kind}.<name>"',
    )
    _require(
        isinstance(event_id, str) and event_id.strip() and len(event_id) <= MAX_EVENT_ID,
        f"event_id must be a string of 1 to {MAX_EVENT_ID} characters, and not blank",
    )
    _require(_is_time(document.get("received_at")), "received_at must be an RFC 3339 time")
    _require(isinstance(document.get(kind), Mapping), f"{kind} must be an object")
    _require(len(document.keys() & KINDS) == 1, "it cannot hold both kinds of event")
    if kind == "channel":
        _check_notification(document["channel"])
    elif kind == "webhook":
        _check_webhook(document["webhook"])
    else:
        _require(isinstance(document[kind].get("body"), Mapping), f"{kind}.body must be an object")


def _check_webhook(webhook: Mapping[str, Any]) -> None:
    _require(
        sum(member in webhook for member in _BODY_MEMBERS) == 1,
        "webhook must have exactly one of body, body_text and body_base64",
    )
    for member in ("event", "delivery", "content_type", "body_text", "body_base64"):
        _require(isinstance(webhook.get(member, ""), str), f"webhook.{member} must be a string")
    _require(_is_text_map(webhook.get("headers", {})), "webhook.headers must hold strings")
    for header in CREDENTIAL_HEADERS.intersection(map(str.lower, webhook.get("headers", {}))):
        raise InvalidEvent(f"webhook.headers cannot hold {header}, which is a credential")
