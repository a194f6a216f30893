"""Operations on the client's own connection: its subscription and its attached terminal."""

from typing import Annotated

from pydantic import Field

from harness.daemon.connection import Connection
from harness.daemon.operations.arguments import Number
from harness.engine.engine import Engine
from harness.model.errors import NotRunning
from harness.protocol import messages as m

TerminalDimension = Annotated[int, Field(ge=0, le=10_000)]


def subscribe(connection: Connection, /, progress: bool = False) -> None:
    connection.subscribe(progress=progress)


def attach(
    engine: Engine,
    connection: Connection,
    /,
    name: str,
    read_only: bool = False,
    run_id: Number | None = None,
) -> m.Attached:
    handle, resident = engine.handle(name, run_id), engine.resident(name)
    if handle is None:
        engine.harness(name)
        what = name if run_id is None else f"run {run_id} of {name}"
        raise NotRunning(f"{what} is not running; `harness logs {name}` shows its last output")
    interactive = resident and resident.handle is handle and not resident.table.one_shot
    return {"writable": connection.attach(handle, read_only=read_only or not interactive)}


def detach(connection: Connection, /) -> None:
    connection.detach()


def resize(connection: Connection, /, rows: TerminalDimension, columns: TerminalDimension) -> None:
    connection.resize(rows, columns)
