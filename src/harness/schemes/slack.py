"""Slack's events, which are JSON, and its slash commands, which are forms."""

from typing import Any
from urllib.parse import urlencode

from harness.model.records import Json
from harness.model.refusals import Refusal
from harness.model.units import KIB
from harness.payloads.envelope import Event
from harness.payloads.forms import FORM
from harness.payloads.lookup import media_type
from harness.payloads.subjects import text_at, words
from harness.schemes.base import (
    SAMPLE_MESSAGE,
    Delivery,
    Scheme,
    compare,
    hex_digest,
    timestamp_refusal,
)


class Slack(Scheme):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        if not value.startswith(b"v0="):
            return Refusal.MALFORMED_HEADER
        timestamp = delivery.header(self.timestamp_header)
        return timestamp_refusal(timestamp, now) or compare(
            _signature(key, timestamp, delivery.body), [value.lower()]
        )

    def event_name(self, delivery: Delivery, payload: Any) -> str | None:
        return text_at(payload, "event.type", "command", "type") or None

    def delivery_id(self, delivery: Delivery, payload: Any) -> str:
        return text_at(payload, "event_id", "trigger_id")

    def subject(self, event: Event) -> str:
        return words(event.name, text_at(event.payload, "event.text", "text"))

    def is_probe(self, delivery: Delivery) -> bool:
        return _is_form(delivery) and b"ssl_check=1" in delivery.body[:KIB].split(b"&")

    def handshake(self, payload: Any) -> Json | None:
        if text_at(payload, "type") == "url_verification":
            return {"challenge": text_at(payload, "challenge")}
        return None

    def wants_empty_answer(self, delivery: Delivery) -> bool:
        # Slack shows a command's answer to whoever typed it.
        return _is_form(delivery)

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        timestamp = b"%d" % now
        return {
            str(self.timestamp_header): timestamp.decode(),
            str(self.signature_header): _signature(key, timestamp, body).decode(),
        }

    def content_type(self, body: bytes) -> str:
        return FORM if body[:1].isalpha() else super().content_type(body)

    def sample(self, event: str, delivery_id: str) -> bytes:
        if not event.startswith("/"):
            return super().sample(event, delivery_id)
        fields = {"command": event, "text": SAMPLE_MESSAGE, "trigger_id": delivery_id}
        return urlencode(fields).encode()


def _signature(key: bytes, timestamp: bytes, body: bytes) -> bytes:
    return b"v0=" + hex_digest(key, b"v0:", timestamp, b":", body)


def _is_form(delivery: Delivery) -> bool:
    return media_type(delivery.text("Content-Type")) == FORM


SCHEME = Slack(
    name="slack",
    setup='Event Subscriptions or Slash Commands: "Request URL". Basic Information has the '
    '"Signing Secret"',
    issues_secret=True,
    signature_header="X-Slack-Signature",
    timestamp_header="X-Slack-Request-Timestamp",
    event_path="event.type",
    delivery_path="event_id",
    accept_status=200,
)
