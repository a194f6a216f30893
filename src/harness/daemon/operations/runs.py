"""Operations that read the history."""

from harness.daemon import views
from harness.daemon.operations.arguments import Limit, Number, Words, check_choice, parse_since
from harness.engine.engine import Engine
from harness.engine.resident import Resident
from harness.model.errors import UnknownRun
from harness.model.kept import KEPT_CAUSES
from harness.model.records import Cause, Outcome
from harness.protocol import messages as m
from harness.protocol.operations import RunOrder
from harness.store.runs import Search


def runs(
    engine: Engine,
    /,
    name: str | None = None,
    limit: Limit = 20,
    search: str | None = None,
    outcome: str | None = None,
    cause: str | None = None,
    since: str | None = None,
) -> list[m.Record]:
    check_choice("outcome", outcome, list(Outcome))
    check_choice("cause", cause, list(Cause))
    wanted = Search(
        harness=name,
        text=search or None,
        outcome=Outcome(outcome) if outcome else None,
        cause=Cause(cause) if cause else None,
        since=None if since is None else parse_since(since, engine),
    )
    found = engine.store.runs.find(wanted, limit)
    if name is None:
        return [views.named_record(run.harness, run.record) for run in found]
    engine.require_known(name)
    return [views.record(run.record) for run in found]


def run_page(
    engine: Engine,
    /,
    name: str | None = None,
    words: Words | None = None,
    order: RunOrder = "started",
    descending: bool = True,
    offset: Number = 0,
    limit: Limit = 200,
    cause: str | None = None,
    since: str | None = None,
) -> m.RunPage:
    check_choice("cause", cause, KEPT_CAUSES)
    earliest = None if since is None else parse_since(since, engine)
    stored, wanted = engine.store.runs, Search(name, words=words or (), cause=cause, since=earliest)
    found = stored.find(wanted, limit, offset=offset, order=order, descending=descending)
    is_last = len(found) < limit and (found or not offset)
    return m.RunPage(
        runs=[views.named_record(run.harness, run.record) for run in found],
        total=offset + len(found) if is_last else stored.count(wanted),
    )


def logs(engine: Engine, /, name: str, run_id: Number | None = None) -> m.LogLocation:
    folder, stored = engine.store.folder(name), engine.store.runs
    if run_id is None and isinstance(resident := engine.find(name), Resident):
        if not folder.log(None).exists():
            raise UnknownRun(f"{name} has not been started yet, so it has no log")
        return m.LogLocation(
            name=name,
            kind=resident.table.harness,
            path=str(folder.log(None)),
            live=resident.handle is not None,
            interactive=not resident.table.one_shot,
        )
    run = stored.latest_with_log(name) if run_id is None else stored.get(name, run_id)
    if run is None:
        engine.harness(name)
        raise UnknownRun(
            f"{name} has not run yet" if run_id is None else f"{name} has no run {run_id}"
        )
    number = run.record.run_id
    if run.kind is None:
        raise UnknownRun(f"run {number} of {name} was {run.record.outcome}, so it has no log")
    location = m.LogLocation(
        name=name,
        kind=run.kind,
        run_id=number,
        record=views.record(run.record),
        path=str(folder.log(number)),
        live=run.record.outcome is Outcome.RUNNING,
    )
    if (path := folder.event(number)).exists():
        location["event_file"] = str(path)
    if (path := folder.prompt(number)).exists():
        location["prompt_file"] = str(path)
    if (path := folder.result(number)).is_file() and not path.is_symlink():
        location["result_file"] = str(path)
    if (path := folder.changes(number)).is_file():
        location["changes_file"] = str(path)
    if (path := folder.workspace(number)).exists():
        location["workspace"] = str(path)
    return location


async def await_output(
    engine: Engine, /, name: str, size: int, run_id: Number | None = None
) -> m.LogGrowth:
    """Answers once the log is no longer `size` bytes long, or has ended."""
    handle = engine.handle(name, run_id)
    if handle is None or handle.output.path != engine.store.folder(name).log(run_id):
        return {"live": False}
    await handle.output.wait_for_change(size)
    return {"live": not handle.output.closed, "size": handle.output.size}
