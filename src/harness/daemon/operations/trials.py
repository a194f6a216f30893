"""Operations on trials."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from harness.config.harness_table import PROMPTS
from harness.config.overrides import override, prompt_key
from harness.daemon import views
from harness.daemon.operations.arguments import Number
from harness.daemon.operations.given_events import check_event, parse_within_limit
from harness.daemon.trial_plan import plan_trial
from harness.engine.engine import Engine
from harness.model.errors import UsageError
from harness.model.records import Json, RunRecord
from harness.model.text import plural
from harness.model.trials import MAX_EVENTS, MAX_REPEAT, Trial
from harness.model.units import MIB
from harness.protocol import trials as t
from harness.store.runs import Search

DEFAULT_EVENTS = 10


async def start_trial(
    engine: Engine,
    /,
    name: str,
    changes: Json | None = None,
    prompt: Annotated[str, Field(max_length=MIB)] | None = None,
    prompt_name: str | None = None,
    last: Annotated[int, Field(ge=1, le=MAX_EVENTS)] | None = None,
    run_ids: Annotated[list[Number], Field(max_length=MAX_EVENTS)] | None = None,
    envelope: bytes | None = None,
    repeat: Annotated[int, Field(ge=1, le=MAX_REPEAT)] | None = None,
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
    dry_run: bool = False,
) -> t.TrialPlan:
    if sum(map(bool, (last, run_ids, envelope is not None))) > 1:
        raise UsageError("choose the events in one way: with --last, --run or --event")
    harness, changes = engine.triggered(name), dict(changes or {})
    if prompt is not None:
        if any(changes.get(key) is not None for key in PROMPTS):
            raise UsageError("give the prompt once, either as a file or as a key")
        changes[prompt_key(engine.config, name, prompt)] = prompt
    event = subject = None
    if envelope is not None:
        event = await parse_within_limit(engine, harness, envelope)
        subject = check_event(engine, harness, event, None)
    tables = await asyncio.to_thread(override, engine.config, name, changes)

    originals = [] if event else _originals(engine, name, last, run_ids)
    shown = {key: _described(key, value, prompt_name) for key, value in changes.items()}
    run_ids = [record.run_id for record in originals]
    trial = Trial(name, engine.clock.now(), shown, run_ids, repeat, max_cost)
    plan = plan_trial(engine, trial, tables, originals)
    if not dry_run:
        plan["trial_id"] = engine.start_trial(trial, tables, event, subject).id
    return plan


async def stop_trial(engine: Engine, /, trial_id: Number) -> t.TrialSummary:
    await engine.stop_trial(found := engine.trial(trial_id))
    return views.trial_summary(engine, found)


def trials(engine: Engine, /) -> list[t.TrialSummary]:
    return [views.trial_summary(engine, each) for each in engine.store.trials.listed()]


def trial(engine: Engine, /, trial_id: Number) -> t.Trial:
    found, runs = engine.trial(trial_id), engine.store.runs

    def runs_of(name: str) -> list[t.TrialRun]:
        records = (run.record for run in runs.find(Search(name), -1, descending=False))
        # One that gave way to live work is made again.
        return [_run(engine, name, each) for each in records if each.outcome != "replaced"]

    originals = filter(None, (runs.get(found.harness, run_id) for run_id in found.originals))
    return t.Trial(
        **views.trial_summary(engine, found),
        originals=[_run(engine, found.harness, run.record) for run in originals],
        changed=runs_of(found.name),
        unchanged=runs_of(found.unchanged_name),
    )


def _originals(
    engine: Engine, name: str, last: int | None, run_ids: Sequence[int] | None
) -> list[RunRecord]:
    if run_ids:
        return [engine.trial_original(name, run_id) for run_id in dict.fromkeys(run_ids)]
    if latest := engine.latest_runs(name, last or DEFAULT_EVENTS):
        return latest
    raise UsageError(f"{name} has no finished run to try again; --event FILE tries a new event")


def _described(key: str, value: object, prompt_name: str | None) -> object:
    """A read-only connection may see a trial, but no prompt."""
    if key not in ("prompt", "prompt_template") or value is None:
        return value
    return f"{prompt_name or ''} ({plural(len(str(value)), 'character')})".lstrip()


def _run(engine: Engine, name: str, record: RunRecord) -> t.TrialRun:
    folder, files = engine.store.folder(name), t.RunFiles()
    if (path := folder.result(record.run_id)).exists():
        files["result_file"] = str(path)
    if (path := folder.changes(record.run_id)).exists():
        files["changes_file"] = str(path)
    if (path := folder.facts(record.run_id)).exists():
        files["facts_file"] = str(path)
    return t.TrialRun(**views.named_record(name, record), **files)
