"""Reading and checking an event that a client gives to `trigger`, `replay` or a trial."""

import asyncio

from harness.config.webhook_table import WebhookTable
from harness.engine.context import TriggeredHarness
from harness.engine.engine import Engine
from harness.model.errors import InvalidEvent
from harness.model.units import KIB, MIB
from harness.payloads.envelope import MAX_NOTIFICATION, Event, largest_file
from harness.payloads.seeds import declared_seeds

MAX_PARSED_ON_LOOP = 128 * KIB


async def parse_event(envelope: bytes) -> Event:
    if len(envelope) > MAX_PARSED_ON_LOOP:
        return await asyncio.to_thread(Event.parse, envelope)
    return Event.parse(envelope)


async def parse_within_limit(engine: Engine, harness: TriggeredHarness, envelope: bytes) -> Event:
    tables = map(engine.config.sources.get, harness.table.triggers)
    limit = max((t.max_body for t in tables if isinstance(t, WebhookTable)), default=MIB)
    if len(envelope) > largest_file(max(limit, 2 * MIB)):
        raise InvalidEvent(f"the event is too large: its payload may take {limit:,} bytes")
    event = await parse_event(envelope)
    # max_body applies only to webhooks. Events from other sources have limits of their own.
    if not event.source.startswith("webhook."):
        limit = max(limit, MAX_NOTIFICATION if event.source.startswith("channel.") else 2 * MIB)
    if event.payload_size > limit:
        raise InvalidEvent(
            f"the event is too large: its payload takes {event.payload_size:,} bytes of {limit:,}"
        )
    if len(envelope) > largest_file(limit):
        raise InvalidEvent("the event is too large: most of it lies outside its payload")
    return event


def check_event(
    engine: Engine, harness: TriggeredHarness, event: Event, subject: str | None
) -> str | None:
    """Returns the event's subject, or `subject` if its source has none. Raises InvalidEvent."""
    if event.source not in harness.table.triggers:
        bound = ", ".join(harness.table.triggers) or "no source"
        raise InvalidEvent(f"the event is from {event.source[:80]}; {harness.name} binds {bound}")
    if harness.table.workspace_files:
        declared_seeds(event.payload)
    if table := engine.config.sources.get(event.source):
        table.check_event(event)
        return table.subject_of(event)
    return subject
