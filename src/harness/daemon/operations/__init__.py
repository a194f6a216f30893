"""What a client can ask of the daemon, and the one place where its role is checked.

An operation names the parts of the daemon that it needs as its positional-only parameters. The
rest are the client's arguments, as `protocol/operations.py` declares them.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from harness.daemon import views
from harness.daemon.audit import Audit
from harness.daemon.connection import Connection
from harness.daemon.operations import (
    daemon,
    editing,
    firings,
    harnesses,
    inbox,
    kept,
    runs,
    session,
    stats,
    trials,
)
from harness.daemon.shutdown import Shutdown
from harness.model.errors import ReadOnly, Unavailable, UsageError
from harness.model.records import Json

Operation = Callable[..., Any]
Parts = Mapping[type, object]


def _by_name(*operations: Operation) -> dict[str, Operation]:
    return {operation.__name__: operation for operation in operations}


QUERIES = {"list": views.harnesses, "triggers": views.sources} | _by_name(
    daemon.status, daemon.doctor, daemon.deliveries, views.workers,
    harnesses.jobs, harnesses.describe, views.profiles,
    firings.queue, firings.await_firing, kept.kept,
    runs.runs, runs.run_page, runs.logs, runs.await_output, stats.stats,
    trials.trials, trials.trial,
    inbox.inbox, session.subscribe, session.attach, session.detach,
)  # fmt: skip
COMMANDS = _by_name(
    daemon.reload, daemon.shutdown, session.resize,
    harnesses.start, harnesses.stop, harnesses.restart,
    harnesses.use_profile, harnesses.up, harnesses.down,
    firings.publish, daemon.poll, inbox.firing, inbox.set_finding_aside,
    firings.trigger, firings.replay, firings.cancel, firings.approve, firings.pause, firings.resume,
    kept.retry, kept.move_firings, kept.set_aside,
    trials.start_trial, trials.stop_trial,
    editing.init, editing.open_harness, editing.preview_harness, editing.save_harness,
)  # fmt: skip


async def perform(
    parts: Parts, connection: Connection, request: Json, envelope: bytes | None
) -> object:
    name, args = str(request.get("op"))[:64], request.get("args", {})
    operation = QUERIES.get(name) or COMMANDS.get(name)
    if operation is None or not isinstance(args, dict):
        raise UsageError(f'"{name}" is not an operation, or its args are not an object')
    if name in COMMANDS and connection.role != "full":
        raise ReadOnly(f"this connection is read-only, and cannot {name}")
    shutdown = parts[Shutdown]
    assert isinstance(shutdown, Shutdown)
    if name in COMMANDS and name != "shutdown" and shutdown.requested.is_set():
        raise Unavailable("the daemon is shutting down")
    if envelope is not None:
        args = args | {"envelope": envelope}
    checked, needs = _with_validation(operation)
    try:
        result = checked(*(connection if n is Connection else parts[n] for n in needs), **args)
        if inspect.isawaitable(result):
            result = await result
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UsageError(f"bad arguments to {name}: {'; '.join(faults)}") from None
    audit = parts[Audit]
    assert isinstance(audit, Audit)
    audit.record(connection.who, name, args, result)
    return result


@cache
def _with_validation(operation: Operation) -> tuple[Operation, list[type]]:
    """The operation with its arguments checked, and the types of the parts that it needs."""
    parameters = inspect.signature(operation).parameters.values()
    needs = [p.annotation for p in parameters if p.kind is p.POSITIONAL_ONLY]
    # With a maximum length pydantic also refuses lone surrogates, which SQLite cannot take.
    config = ConfigDict(strict=True, arbitrary_types_allowed=True, str_max_length=4096)
    return validate_call(config=config)(operation), needs
