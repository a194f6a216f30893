"""Turning a verified delivery into an event. Pure, so that a large one can be read in a thread."""

from datetime import datetime
from typing import NamedTuple

from harness.config.webhook_table import WebhookTable
from harness.model.records import omit_none
from harness.model.text import one_line
from harness.model.units import KIB
from harness.payloads.body import unpack_body
from harness.payloads.envelope import MAX_EVENT_ID, Event, new_event_id
from harness.payloads.filters import FilterMismatch
from harness.payloads.strict_json import utf8
from harness.schemes import Delivery, Scheme

_QUICK_TO_PARSE = 128 * KIB


class ParsedDelivery(NamedTuple):
    event: Event
    identity: bytes
    """The key for de-duplication, which a retry would share. Empty if there is none."""
    subject: str | None
    refused: FilterMismatch | None


def is_quick_to_parse(delivery: Delivery) -> bool:
    return len(delivery.body) <= _QUICK_TO_PARSE and b"content-encoding" not in delivery.headers


def parse_delivery(
    source: str, table: WebhookTable, scheme: Scheme, delivery: Delivery, received_at: datetime
) -> ParsedDelivery:
    """Raises BodyTooLarge."""
    content_type, encoding = delivery.text("Content-Type"), delivery.text("Content-Encoding")
    body = unpack_body(content_type, delivery.body, encoding, table.max_body)
    delivery_id = scheme.delivery_id(delivery, body.payload).strip()
    about = omit_none(
        event=scheme.event_name(delivery, body.payload),
        delivery=delivery_id or None,
        content_type=content_type,
        headers={name: value for name in scheme.kept_headers if (value := delivery.text(name))},
    )
    event = Event.from_webhook(source, event_id_for(delivery_id), received_at, about, body)
    identity = scheme.retry_id(delivery) or delivery.header(scheme.delivery_header)
    return ParsedDelivery(
        event, identity or utf8(delivery_id), table.subject_of(event), table.refusal(event)
    )


def event_id_for(delivery_id: str) -> str:
    return printable(delivery_id.strip()) or new_event_id()


def printable(text: str | None) -> str | None:
    """A sender's event name or ID, as one short line."""
    return text and one_line(text[:MAX_EVENT_ID])[:MAX_EVENT_ID]
