"""Operations on harnesses, profiles and projects."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from harness.config.project import load_project
from harness.daemon import views
from harness.daemon.operations.arguments import Number
from harness.engine.engine import Engine
from harness.model.firing import Decision
from harness.model.text import plural
from harness.model.units import MAX_DURATION
from harness.protocol import messages as m


def jobs(engine: Engine, /) -> list[m.Harness]:
    return [
        views.describe(engine, name) for name, table in engine.tables().items() if table.triggered
    ]


def describe(engine: Engine, /, name: str) -> m.Harness:
    view = views.describe(engine, name)
    if use := engine.config.recipes.get(name):
        view["recipe_file"] = str(use.recipe.file)
        view["keys_in_force"] = [
            m.KeyInForce(key=key, value=_without_prompt(key, value), origin=origin)
            for origin, keys in (("table", use.own), ("recipe", use.inherited))
            for key, value in keys.items()
        ]
    return view


def _without_prompt(key: str, value: object) -> object:
    is_prompt = key in ("prompt", "prompt_template")
    return f"({plural(len(str(value)), 'character')})" if is_prompt else value


def start(
    engine: Engine,
    /,
    name: str,
    seconds: Annotated[float, Field(gt=0, le=MAX_DURATION)] | None = None,
) -> m.HarnessState:
    return _state_after(engine, name, engine.start(name, seconds))


async def stop(engine: Engine, /, name: str, run_id: Number | None = None) -> m.HarnessState:
    return m.HarnessState(name=name, state=await engine.stop(name, run_id))


def restart(engine: Engine, /, name: str) -> m.HarnessState:
    return _state_after(engine, name, engine.restart(name))


def use_profile(engine: Engine, /, name: str) -> list[m.Profile]:
    engine.use_profile(name)
    return views.profiles(engine)


def up(engine: Engine, /, path: str) -> list[m.HarnessState]:
    project = load_project(Path(path))
    engine.up(project)
    return [_state_after(engine, name) for name in project.harnesses]


async def down(engine: Engine, /, project: str) -> list[m.HarnessState]:
    residents = await engine.down(project)
    return [m.HarnessState(name=resident.name, state=resident.state) for resident in residents]


def _state_after(engine: Engine, name: str, decision: Decision | None = None) -> m.HarnessState:
    state = m.HarnessState(name=name, state=engine.state_of(name))
    if decision:
        state["decision"] = decision.decision
        if decision.record:
            state["run_id"] = decision.record.run_id
    return state
