"""Operations on harnesses, profiles and projects."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harness.config.project import load_project
from harness.daemon import views
from harness.daemon.engine import Engine
from harness.daemon.operations.arguments import Number
from harness.engine.context import Job
from harness.execution.executor import Handle
from harness.model.errors import UsageError
from harness.model.firing import Decision
from harness.model.records import Trigger
from harness.model.units import MAX_DURATION
from harness.protocol import messages as m

STOP_PATIENCE = 1
"""How long an answer waits for a process to end, so that it can usually say `stopped`."""


def list_harnesses(engine: Engine, /) -> list[m.Harness]:
    return views.harnesses(engine)


def jobs(engine: Engine, /) -> list[m.Harness]:
    return [views.harness(engine, name) for name, spec in engine.specs().items() if spec.triggered]


def describe(engine: Engine, /, name: str) -> m.Harness:
    return views.harness(engine, name)


def start(
    engine: Engine,
    /,
    name: str,
    seconds: Annotated[float, Field(gt=0, le=MAX_DURATION)] | None = None,
) -> m.HarnessState:
    harness = engine.harness(name)
    if seconds and (harness.spec.triggered or not harness.spec.operating_hours):
        raise UsageError("--for applies only to a resident harness with operating_hours")
    if isinstance(harness, Job):
        return _decided(engine, engine.jobs.intake.fire(harness, Trigger.MANUAL))
    harness.start(seconds)
    return views.brief(engine, name)


async def stop(engine: Engine, /, name: str, run_id: Number | None = None) -> m.HarnessState:
    if run_id is None and (resident := engine.resident(name)):
        resident.stop()
        await _let_end([resident.execution])
        return m.HarnessState(name=name, state=resident.state)
    if not engine.context.in_flight.of(name):  # a run may outlast its harness
        engine.harness(name)
    await _let_end(run.handle for run in engine.jobs.stop(name, run_id))
    await engine.jobs.cancellations.wait()
    return views.brief(engine, name)


def restart(engine: Engine, /, name: str) -> m.HarnessState:
    if isinstance(harness := engine.harness(name), Job):
        return _decided(engine, engine.jobs.restart(harness))
    harness.restart()
    return views.brief(engine, name)


def profiles(engine: Engine, /) -> list[m.Profile]:
    return views.profiles(engine)


def use_profile(engine: Engine, /, name: str) -> list[m.Profile]:
    engine.residents.use_profile(name)
    return views.profiles(engine)


def up(engine: Engine, /, path: str) -> list[m.HarnessState]:
    engine.residents.up(project := load_project(Path(path)))
    return [views.brief(engine, name) for name in project.harnesses]


async def down(engine: Engine, /, project: str) -> list[m.HarnessState]:
    residents = engine.residents.down(project)
    await _let_end(resident.execution for resident in residents)
    return [m.HarnessState(name=resident.name, state=resident.state) for resident in residents]


def _decided(engine: Engine, decision: Decision) -> m.HarnessState:
    brief = views.brief(engine, decision.harness)
    brief["decision"] = decision.decision
    if decision.record:
        brief["run_id"] = decision.record.run_id
    return brief


async def _let_end(handles: Iterable[Handle | None]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_PATIENCE):
            for handle in list(filter(None, handles)):
                await handle.wait()
    await asyncio.sleep(0)  # whoever records the ending goes first
