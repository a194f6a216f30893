"""The base class of schemes: how a sender signs and names a delivery, and what it expects back."""

import hmac
import json
import re
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from harness.model.records import Json
from harness.model.refusals import Refusal
from harness.payloads.envelope import Event
from harness.payloads.lookup import look_up
from harness.payloads.subjects import text_at, usual_subject

TIMESTAMP_TOLERANCE = 300
NAMING_KEYS = ("event_header", "event_path", "delivery_header", "delivery_path")
SAMPLE_MESSAGE = "a test from harness webhook send"

_SECONDS = re.compile(rb"-?[0-9]{1,20}")


class Delivery(NamedTuple):
    headers: Mapping[bytes, bytes]
    """By lower-case name. Bytes throughout, so that no value can fail to compare."""
    body: bytes
    url_secret: bytes = b""
    repeated: Collection[bytes] = ()
    """The names of the headers that came more than once."""

    def header(self, name: str | None) -> bytes:
        return self.headers.get(name.lower().encode(), b"") if name else b""

    def text(self, header: str | None) -> str:
        return self.header(header).decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """A field named like a config key is set by that key, if `keys` lists it."""

    name: str
    setup: str
    """Where the URL and the secret go in the sender's settings."""
    keys: tuple[str, ...] = ()
    required_keys: tuple[str, ...] = ()
    issues_secret: bool = False
    """The sender makes the secret, and the operator copies it from there."""
    secret_in_url: bool = False

    signature_header: str | None = None
    signature_prefix: str = ""
    signature_encoding: str = "hex"
    timestamp_header: str | None = None
    event_header: str | None = None
    event_path: str | None = None
    delivery_header: str | None = None
    delivery_path: str | None = None
    accept_status: int = 202

    # Verifying

    def key(self, secret: str) -> bytes:
        """Raises ValueError, without quoting it, for a secret that this scheme cannot use."""
        return secret.encode()

    def new_secret(self) -> str:
        return secrets.token_hex(32)

    def variant(self, delivery: Delivery) -> "Scheme":
        """The scheme to read this delivery by, where a sender has more than one."""
        return self

    def refusal(self, key: bytes, delivery: Delivery, now: float) -> Refusal | None:
        if not (value := delivery.header(self.signature_header)):
            return Refusal.MISSING_HEADER
        return self.check(key, value, delivery, now)

    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        """Check the signature header's value. By default, it must be the secret itself."""
        return compare(key, [value])

    def repeated_header(self, delivery: Delivery) -> str | None:
        """A signature or timestamp header that came twice. A proxy may have checked the other."""
        for header in (self.signature_header, self.timestamp_header):
            if header and header.lower().encode() in delivery.repeated:
                return header
        return None

    def suggested_by(self, delivery: Delivery) -> str | None:
        """The settings to use, if the headers look like this scheme's."""
        return f'verify = "{self.name}"' if delivery.header(self.signature_header) else None

    # Reading a verified delivery

    @cached_property
    def kept_headers(self) -> tuple[str, ...]:
        """The headers that go into the event file."""
        own = (self.event_header, self.delivery_header, self.timestamp_header)
        return ("Content-Type", "User-Agent", *filter(None, own))

    def event_name(self, delivery: Delivery, payload: Any) -> str | None:
        if not self.event_path:
            return delivery.text(self.event_header) or None
        name = look_up(payload, self.event_path.split("."))
        return name if isinstance(name, str) else None

    def delivery_id(self, delivery: Delivery, payload: Any) -> str:
        if self.delivery_path:
            return text_at(payload, self.delivery_path)
        return delivery.text(self.delivery_header)

    def retry_id(self, delivery: Delivery) -> bytes:
        """The key for de-duplication, if that is not the delivery ID."""
        return b""

    def subject(self, event: Event) -> str:
        return usual_subject(event.name, event.payload)

    # Responding

    def is_probe(self, delivery: Delivery) -> bool:
        """Whether this is an unsigned check that the URL answers, which gets an empty 200."""
        return False

    def handshake(self, payload: Any) -> Json | None:
        """The answer, if a verified delivery is only the sender's check of the route."""
        return None

    def wants_empty_answer(self, delivery: Delivery) -> bool:
        return False

    # The sender's side, for `harness webhook send`

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        """The headers with which a sender proves that it holds `key`."""
        return {str(self.signature_header): self.signature_prefix + key.decode()}

    def content_type(self, body: bytes) -> str:
        return "application/json"

    def sample(self, event: str, delivery_id: str) -> bytes:
        """A payload with the name and the ID where this scheme looks for them."""
        payload: Json = {"type": event, "message": SAMPLE_MESSAGE}
        for path, value in ((self.event_path, event), (self.delivery_path, delivery_id)):
            if path:
                *parents, leaf = path.split(".")
                place = payload
                for parent in parents:
                    if not isinstance(place.get(parent), dict):
                        place[parent] = {}
                    place = place[parent]
                place[leaf] = value
        return json.dumps(payload).encode()


def digest(key: bytes, *parts: bytes) -> bytes:
    return hmac.digest(key, b"".join(parts), "sha256")


def hex_digest(key: bytes, *parts: bytes) -> bytes:
    return digest(key, *parts).hex().encode()


def compare(expected: bytes, candidates: Iterable[bytes]) -> Refusal | None:
    """Refuse unless a candidate matches. All are compared, each in constant time."""
    matches = [hmac.compare_digest(expected, each) for each in candidates]
    return None if any(matches) else Refusal.BAD_SIGNATURE


def timestamp_refusal(timestamp: bytes, now: float, *, past_only: bool = False) -> Refusal | None:
    if not _SECONDS.fullmatch(timestamp):
        return Refusal.MALFORMED_HEADER if timestamp else Refusal.MISSING_HEADER
    age = int(now) - int(timestamp)
    if not past_only:
        age = abs(age)
    return Refusal.STALE_TIMESTAMP if age > TIMESTAMP_TOLERANCE else None


def header_values(header: bytes, name: bytes) -> list[bytes]:
    """The values that `name` has in a header such as `t=1,v1=ab,v1=cd`."""
    entries = (entry.strip().partition(b"=") for entry in header.split(b","))
    return [value for found, _, value in entries if found == name]
