"""Two made-up weeks, recorded by the engine's own parts from what the stand-ins would print.

No process is started, which is why it takes a moment and not minutes.
"""

import difflib
import json
import random
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from harness.agents import AGENTS
from harness.agents.stream import ReportReader
from harness.bus import Bus
from harness.clock import Clock
from harness.config.loader import load_config
from harness.daemon.settings import Settings
from harness.demo import agent, forge_steps
from harness.demo.demo_home import forge_event
from harness.engine.context import Context, TriggeredHarness
from harness.engine.dispatcher import Dispatcher
from harness.engine.finisher import Finisher
from harness.engine.gates import Gates
from harness.engine.history import History
from harness.engine.in_flight import Run
from harness.engine.intake import Intake, with_event, with_key
from harness.engine.start_failures import StartFailures
from harness.execution.ending import Ending, Publishing
from harness.execution.local import LocalExecutor
from harness.model.facts import Facts
from harness.model.firing import Firing, FiringState
from harness.model.log_notes import note_line
from harness.model.records import Cause, Json, Outcome, Trigger
from harness.payloads.body import unpack_body
from harness.payloads.envelope import Event
from harness.store.database import open_database
from harness.store.store import Store

DAYS = 14
SOURCE = "webhook.forge"
_LAST_NIGHT = (*["auth"] * 6, *["setup"] * 3, *["turn_limit"] * 2)
_SCRIPTS = {"auth": agent.fail_to_log_in, "turn_limit": agent.run_out_of_turns}


async def make_history(settings: Settings) -> int:
    """For a state folder with no daemon yet. Returns the number of the next pull request."""
    state, now = settings.paths.state, settings.clock.now()
    state.mkdir(mode=0o700)
    with closing(open_database(state / "state.db", now)) as database:
        past = _Past(settings, store := Store(database, state))
        for age in range(DAYS, 0, -1):
            past.ordinary_day(now - timedelta(days=age), is_recent=age == 1)
        past.last_night(now - timedelta(hours=6))
        await store.close()
    return past.number + 1


class _PastClock(Clock):
    moment = datetime.fromtimestamp(0, UTC)

    def now(self) -> datetime:
        return self.moment


class _Past:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.number = 0
        """Of the latest pull request."""
        self._store, self._luck = store, random.Random(1)
        self._clock = clock = _PastClock()
        self._config = load_config(settings.paths.config)
        executor = LocalExecutor(store.jobs_folder, {}, clock, store.notes)
        self._context = context = Context(
            *(self._config, store, Bus(), clock, UTC),
            *(executor, settings.paths.socket, StartFailures(clock)),
        )
        gates, self._history = Gates(context), History(context)
        dispatcher = Dispatcher(context, gates, self._history, lambda run: None)
        intake = Intake(context, gates, self._history, dispatcher)
        self._finisher = Finisher(context, gates, self._history, intake)

    def ordinary_day(self, start: datetime, *, is_recent: bool) -> None:
        self._clock.moment = start
        self._nightly(Publishing.PASSED)
        for _ in range(self._luck.randint(3, 7)):
            self._wait(minutes=self._luck.uniform(20, 120))
            event = self._open_pull_request()
            if self._luck.random() < 0.1:
                self._fail(event, self._luck.choice(_LAST_NIGHT))
                self._wait(minutes=10)
            self._review(event, is_decided=not is_recent)

    def last_night(self, start: datetime) -> None:
        """It leaves the Inbox something to clear."""
        self._clock.moment = start
        self._nightly(Publishing.UNAPPROVED)
        for cause in _LAST_NIGHT:
            self._wait(minutes=self._luck.uniform(5, 30))
            self._fail(self._open_pull_request(), cause)

    def _review(self, event: Event, *, is_decided: bool) -> None:
        run = self._begin("review", event)
        ending = self._play(run, agent.review(self.number, luck=self._luck))
        folder, run_id = self._store.folder(run.name), run.record.run_id
        facts = forge_steps.review_facts(self.number, folder.result(run_id).read_text())
        facts = forge_steps.decided(facts) if is_decided else facts
        folder.facts(run_id).write_text(json.dumps(facts))
        self._end(run, replace(ending, facts=Facts.from_json(facts), publishing=Publishing.PASSED))

    def _fail(self, event: Event, cause: str) -> None:
        run = self._begin("review", event)
        if script := _SCRIPTS.get(cause):
            self._end(run, self._play(run, script(self.number)))
            return
        self._log(run, b"fatal: unable to access the forge: Could not resolve host\n")
        self._wait(seconds=2)
        ending = Ending(Outcome.FAILED, self._clock.now(), error="before[0] failed: exit 128")
        self._end(run, replace(ending, cause=Cause.SETUP, agent_started=False))

    def _nightly(self, publishing: Publishing) -> None:
        run, pull = self._begin("nightly", None), agent.pull_request(1)
        old, new = (code.splitlines(keepends=True) for code in (pull.code, agent.fixed(pull.code)))
        names = f"a/{pull.file}", f"b/{pull.file}"
        patch = [f"diff --git {' '.join(names)}\n", *difflib.unified_diff(old, new, *names)]
        self._store.folder(run.name).changes(run.record.run_id).write_text("".join(patch))
        self._end(run, replace(self._play(run, agent.fix(1)), publishing=publishing))

    def _begin(self, name: str, event: Event | None) -> Run:
        table = self._config.harnesses[name]
        firing = Firing(name, Trigger.WEBHOOK if event else Trigger.SCHEDULE, self._clock.now())
        if event:
            firing = with_key(table, with_event(firing, event), event)
            firing = replace(firing, subject=self._config.sources[SOURCE].subject_of(event))
        self._wait(seconds=self._luck.uniform(0, 3))
        with self._store.db.transaction():
            firing = self._store.firings.add(firing, event)
            record = self._history.begin(TriggeredHarness(name, table), firing, None)
            firing = replace(firing, state=FiringState.RUNNING, run_id=record.run_id)
            self._store.firings.update(firing)
        run = Run(firing, record, table.harness)
        self._context.in_flight.add(run)
        return run

    def _play(self, run: Run, messages: Iterable[Json]) -> Ending:
        reader, folder = ReportReader(AGENTS[run.kind]), self._store.folder(run.name)
        output = "".join(f"{json.dumps(message)}\n" for message in messages).encode()
        self._log(run, output)
        self._wait(seconds=output.count(b"\n") * self._luck.uniform(1.1, 1.8))
        reader.feed(output)
        report = reader.finish()
        if report.answer:
            folder.result(run.record.run_id).write_text(report.answer)
            forge_steps.check_out(folder.workspace(run.record.run_id))
        outcome, code = (Outcome.FAILED, 1) if report.failure else (Outcome.SUCCESS, 0)
        return Ending(outcome, self._clock.now(), code, error=report.failure, report=report)

    def _end(self, run: Run, ending: Ending) -> None:
        self._log(run, note_line(ending.last_line(run.record.run_id), ending.at))
        facts = ending.facts or Facts(forge_steps.REPOSITORY)
        self._finisher.finish(run, replace(ending, facts=facts))

    def _log(self, run: Run, output: bytes) -> None:
        with self._store.folder(run.name).log(run.record.run_id).open("ab") as log:
            log.write(output)

    def _open_pull_request(self) -> Event:
        self.number += 1
        about = {"event": "pull_request", "content_type": "application/json", "headers": {}}
        raw = json.dumps(forge_event(self.number)).encode()
        body = unpack_body("application/json", raw, "", len(raw))
        return Event.from_webhook(SOURCE, f"delivery-{self.number}", self._clock.now(), about, body)

    def _wait(self, **span: float) -> None:
        self._clock.moment += timedelta(**span)
