"""What a client can ask of the daemon, and the one place where its role is checked."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from harness.core.errors import ReadOnly, Unavailable, UsageError
from harness.core.records import Json
from harness.daemon.connection import Connection
from harness.daemon.operations import acting, editing, looking

Operation = Callable[..., Any]

LOOKING: dict[str, Operation] = {
    "status": looking.status,
    "list": looking.list_harnesses,
    "jobs": looking.jobs,
    "describe": looking.describe,
    "triggers": looking.triggers,
    "deliveries": looking.deliveries,
    "runs": looking.runs,
    "logs": looking.logs,
    "await_output": looking.await_output,
    "profiles": looking.profiles,
    "doctor": looking.doctor,
    "subscribe": looking.subscribe,
    "attach": looking.attach,
    "detach": looking.detach,
    "await_firing": acting.await_firing,
}
CHANGING: dict[str, Operation] = {
    "trigger": acting.trigger,
    "replay": acting.replay,
    "start": acting.start,
    "stop": acting.stop,
    "restart": acting.restart,
    "resize": acting.resize,
    "reload": acting.reload,
    "use_profile": acting.use_profile,
    "up": acting.up,
    "down": acting.down,
    "shutdown": acting.shutdown,
    "init": editing.init,
    "open_harness": editing.open_harness,
    "preview_harness": editing.preview_harness,
    "save_harness": editing.save_harness,
}


async def perform(connection: Connection, request: Json, envelope: bytes | None) -> object:
    name, args = str(request.get("op"))[:64], request.get("args", {})
    operation = LOOKING.get(name) or CHANGING.get(name)
    if operation is None or not isinstance(args, dict):
        raise UsageError(f'"{name}" is not an operation, or its args are not an object')
    if name in CHANGING and connection.role != "full":
        raise ReadOnly(f"this connection is read-only, and cannot {name}")
    if name in CHANGING and name != "shutdown" and connection.daemon.stop_requested.is_set():
        raise Unavailable("the daemon is shutting down")
    if envelope is not None:
        args = args | {"envelope": envelope}
    try:
        result = _checked(operation)(connection, **args)
        return await result if inspect.isawaitable(result) else result
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UsageError(f"bad arguments to {name}: {'; '.join(faults)}") from None


@cache
def _checked(operation: Operation) -> Operation:
    # With a maximum length pydantic also refuses lone surrogates, which SQLite cannot take.
    config = ConfigDict(strict=True, arbitrary_types_allowed=True, str_max_length=4096)
    return validate_call(config=config)(operation)
