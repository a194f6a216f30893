"""Turning a verified delivery into an event. Pure, so that a large one can be read in a thread."""

from datetime import datetime
from typing import NamedTuple

from harness.config.webhook_table import WebhookTable
from harness.model.records import omit_none
from harness.model.text import one_line
from harness.model.units import KIB
from harness.payloads.body import unpack_body
from harness.payloads.envelope import MAX_EVENT_ID, Event, new_event_id
from harness.payloads.filters import Refused
from harness.payloads.strict_json import utf8
from harness.schemes import Delivery, Scheme

_QUICK_TO_READ = 128 * KIB


class Reading(NamedTuple):
    event: Event
    identity: bytes
    """What a second try of this delivery would share with it. Empty if there is no telling."""
    subject: str | None
    refused: Refused | None


def is_quick_to_read(delivery: Delivery) -> bool:
    return len(delivery.body) <= _QUICK_TO_READ and b"content-encoding" not in delivery.headers


def read_delivery(
    source: str, table: WebhookTable, scheme: Scheme, delivery: Delivery, received_at: datetime
) -> Reading:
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
    return Reading(
        event, identity or utf8(delivery_id), table.subject_of(event), table.refusal(event)
    )


def event_id_for(delivery_id: str) -> str:
    return shown(delivery_id.strip()) or new_event_id()


def shown(text: str | None) -> str | None:
    """A sender's name or ID, fit for a record or a screen."""
    return text and one_line(text[:MAX_EVENT_ID])[:MAX_EVENT_ID]
