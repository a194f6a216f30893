"""Operations that make firings, and that act on those which are held."""

import asyncio
from typing import Literal

from harness.daemon import views
from harness.daemon.connection import Connection
from harness.daemon.operations.arguments import Limit, Number, Words
from harness.daemon.operations.given_events import check_event, parse_event, parse_within_limit
from harness.engine.engine import Engine
from harness.model.errors import InvalidEvent
from harness.model.firing import Decision
from harness.model.trials import is_trial
from harness.payloads.envelope import Event
from harness.protocol import messages as m

LIST_BATCH = 250


async def trigger(
    engine: Engine,
    connection: Connection,
    /,
    name: str,
    envelope: bytes | None = None,
    wait: bool = False,
) -> m.Fired:
    event = (
        None
        if envelope is None
        else await parse_within_limit(engine, engine.triggered(name), envelope)
    )
    return await _fire(engine, connection, name, event, None, wait=wait)


async def replay(
    engine: Engine, connection: Connection, /, name: str, run_id: Number, wait: bool = False
) -> m.Fired:
    engine.triggered(name)
    run = engine.store.runs.require(name, run_id)
    try:
        envelope = engine.received_event_file(name, run_id).read_bytes()
    except FileNotFoundError:
        raise InvalidEvent(f"run {run_id} of {name} has no event file to replay") from None
    event = await parse_event(envelope)
    return await _fire(engine, connection, name, event, run.record.subject, wait=wait)


async def await_firing(
    connection: Connection, /, ticket: int, until: Literal["recorded", "ended"]
) -> m.Record:
    return views.record(await connection.tickets.wait(ticket, until))


async def queue(
    engine: Engine,
    /,
    name: str | None = None,
    words: Words | None = None,
    limit: Limit = 100_000,
    offset: Number = 0,
) -> list[m.Queued]:
    if name is not None and not is_trial(name) and name not in engine.removed_harnesses():
        engine.triggered(name)
    waiting, listed = engine.waiting(name, words or (), limit, offset), []
    for firing in waiting:
        listed.append(views.queued(firing))
        if len(listed) % LIST_BATCH == 0:
            await asyncio.sleep(0)
    return listed


def cancel(engine: Engine, /, firing_id: Number) -> m.NamedRecord:
    firing, record = engine.cancel(firing_id)
    return views.named_record(firing.harness, record)


def approve(engine: Engine, connection: Connection, /, firing_id: Number) -> m.Queued:
    return views.queued(engine.approve(firing_id, connection.who))


def publish(
    engine: Engine, connection: Connection, /, name: str, run_id: Number, wait: bool = False
) -> m.Fired:
    if wait:
        connection.tickets.check_room()
    fired = m.Fired(decision="queued", run_id=run_id)
    record = engine.publish(name, run_id)
    if wait:
        fired["ticket"] = connection.tickets.issue(Decision(name, "queued", record=record))
    return fired


def pause(engine: Engine, /, name: str | None = None) -> m.Paused:
    engine.pause(name)
    return _paused(engine, name)


def resume(engine: Engine, /, name: str | None = None) -> m.Paused:
    engine.resume(name)
    return _paused(engine, name)


def _paused(engine: Engine, name: str | None) -> m.Paused:
    paused = engine.is_paused(name)
    return {"name": name, "paused": paused} if name else {"paused": paused}


async def _fire(
    engine: Engine,
    connection: Connection,
    name: str,
    event: Event | None,
    subject: str | None,
    *,
    wait: bool,
) -> m.Fired:
    harness = engine.triggered(name)
    if event:
        subject = check_event(engine, harness, event, subject)
        event = event.replayed(engine.clock.now())
    if wait:
        connection.tickets.check_room()
    decision = engine.trigger(name, event, subject)
    fired = m.Fired(decision=decision.decision)
    if decision.record:
        fired["run_id"] = decision.record.run_id
    if wait:
        fired["ticket"] = connection.tickets.issue(decision)
    if harness.table.durable:
        await engine.store.sync_firings([decision])
    return fired
