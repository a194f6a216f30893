"""Operations on the events that are kept because they have not had a successful run."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field

from harness.daemon.operations.arguments import Number, check_choice, parse_since
from harness.engine.engine import Engine
from harness.model.kept import KEPT_CAUSES, KeptEvent
from harness.model.records import Outcome
from harness.model.units import rfc3339
from harness.protocol import messages as m

KeptIds = Annotated[list[Number], Field(max_length=1000)]


def kept(
    engine: Engine,
    /,
    name: str | None = None,
    run_id: Number | None = None,
    outcome: str | None = None,
    cause: str | None = None,
    since: str | None = None,
) -> list[m.KeptEvent]:
    check_choice("outcome", outcome, list(Outcome))
    check_choice("cause", cause, KEPT_CAUSES)
    if name is not None:
        engine.require_known(name)
        if run_id is not None:
            engine.store.runs.require(name, run_id)
    wanted = {"harness": name, "run_id": run_id, "outcome": outcome, "cause": cause}
    earliest = 0 if since is None else parse_since(since, engine).timestamp()
    return list(map(_view, engine.store.kept.unqueued(wanted, earliest)))


async def retry(
    engine: Engine,
    /,
    ids: KeptIds,
    to: str | None = None,
    dry_run: bool = False,
    name: str | None = None,
) -> list[str]:
    """`name` is the events' harness, for the record of who did what."""
    return list(await engine.retry(ids, to, dry_run=dry_run))


async def move_firings(
    engine: Engine, /, name: str, to: str, dry_run: bool = False
) -> dict[str, int]:
    verdicts = await engine.move_firings(name, to, dry_run=dry_run)
    return {verdict.value: count for verdict, count in verdicts.items()}


def set_aside(engine: Engine, /, ids: KeptIds, name: str | None = None) -> None:
    engine.set_aside(ids, name)


def _view(event: KeptEvent) -> m.KeptEvent:
    view = m.KeptEvent(
        id=event.id,
        harness=event.harness,
        run_id=event.run_id,
        source=event.source,
        event_id=event.event_id,
        received_at=rfc3339(datetime.fromtimestamp(event.received_at, UTC)),
        outcome=event.outcome,
        cause=event.cause,
        status=event.status,
    )
    if event.subject:
        view["subject"] = event.subject
    return view
