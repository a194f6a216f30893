"""Operations that write the config, for the cockpit's editor."""

import asyncio
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness.config.drafts import ConfigDraft, load_with
from harness.config.model import Config
from harness.config.problems import ConfigError
from harness.config.starter import write_starter
from harness.daemon.reloader import Reloader
from harness.engine.engine import Engine
from harness.execution.sandbox.bubblewrap import why_no_sandbox
from harness.model.errors import Conflict, UnknownHarness, UsageError
from harness.model.records import Json
from harness.model.schedule import Schedule
from harness.model.units import rfc3339
from harness.protocol import messages as m

PREVIEWED_WINDOWS = 3


async def init(engine: Engine, reloader: Reloader, /) -> None:
    write_starter(engine.config.path, has_sandbox=not why_no_sandbox(os.environ))
    await reloader.reload()


def open_harness(engine: Engine, /, name: str | None = None) -> m.OpenedHarness:
    """A harness's table as its file has it; with no name, only the files that could take one."""
    files = _editable_files(engine)
    if name is None:
        return {"files": {str(path): ConfigDraft(path).revision for path in files}}
    path = engine.config.origins.get(f"harness.{name}")
    draft = ConfigDraft(path) if path else None
    if draft is None or (table := draft.table("harness", name)) is None:
        raise UnknownHarness(f"{name} is not in the config or its drop-ins, so it cannot be edited")
    opened = m.OpenedHarness(file=str(path), revision=draft.revision, table=table)
    if inherited := _inherited(engine.config, name):
        opened["inherited"] = inherited
    return opened


async def preview_harness(
    engine: Engine, /, name: str, file: str, table: Json | None, create: bool = False
) -> m.Preview:
    """What saving `table` would do. None for `table` deletes the harness."""
    windows = _next_windows(engine, (table or {}).get("schedule"))
    draft = await asyncio.to_thread(_draft, engine, name, file, table, create)
    errors, warnings, config = [], [], engine.config
    try:
        config = await asyncio.to_thread(load_with, engine.config.path, [draft])
        warnings = [str(p) for p in config.problems if p.table == f"harness.{name}"]
    except ConfigError as error:
        errors = [
            m.ConfigProblem(file=p.file, line=p.line, table=p.table, key=p.key, reason=p.reason)
            for p in error.problems
        ]
    return {
        "errors": errors,
        "warnings": warnings,
        "diff": draft.diff(),
        "revision": draft.revision,
        "next_windows": windows,
        "inherited": _inherited(config, name),
    }


async def save_harness(
    engine: Engine,
    reloader: Reloader,
    /,
    name: str,
    file: str,
    revision: str,
    table: Json | None,
    create: bool = False,
) -> None:
    draft = await asyncio.to_thread(_draft, engine, name, file, table, create, revision)
    await asyncio.to_thread(load_with, engine.config.path, [draft])
    draft.save()
    await reloader.reload()


def _inherited(config: Config, name: str) -> Json:
    return config.recipes[name].inherited if name in config.recipes else {}


def _editable_files(engine: Engine) -> list[Path]:
    return [engine.config.path, *engine.config.drop_ins]


def _draft(
    engine: Engine,
    name: str,
    file: str,
    table: Json | None,
    create: bool,
    revision: str | None = None,
) -> ConfigDraft:
    if Path(file) not in _editable_files(engine):
        raise UsageError(f"{file} is not the config or one of its drop-ins")
    draft = ConfigDraft(Path(file))
    if revision is not None:
        draft.require_revision(revision)
    if create and draft.table("harness", name) is not None:
        raise Conflict(f"a harness named {name} exists already")
    try:
        draft.set_table("harness", name, table)
    except (TypeError, ValueError):
        raise UsageError("the table holds a value that TOML cannot express") from None
    return draft


def _next_windows(engine: Engine, schedule: object) -> list[str]:
    with suppress(ValueError):  # the errors say what is wrong with it
        if isinstance(schedule, str):
            windows = Schedule.parse(schedule).after(engine.clock.now(), engine.zone)
            return [rfc3339(window) for window in islice(windows, PREVIEWED_WINDOWS)]
    return []
