"""Firings, exits, verbs, reloads and crashes in any order: nothing is lost, doubled or stuck."""

import asyncio
import os
import tempfile
from contextlib import suppress

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from harness.model.records import Outcome, RunRecord, Trigger
from harness.protocol.client import Refused
from tests.queue.pulls import KEY
from tests.support.home import Home, until
from tests.support.ledger import Ledger
from tests.support.processes import is_alive
from tests.support.rig import Rig
from tests.support.soak import rounds
from tests.support.tables import LISTEN, job, webhook

QUEUES = [
    {"queue_key": KEY},
    {"queue_key": KEY, "queue_keep": "all"},
    {"queue_key": KEY, "queue_limit": 2},
    {"queue_key": KEY, "supersede_on_update": True},
    {"on_overlap": "queue"},
    {"on_overlap": "skip"},
    {"on_overlap": "replace"},
]
OTHER_KEYS = st.fixed_dictionaries(
    {
        "durable": st.booleans(),
        "concurrency": st.integers(1, 3),
        "restart": st.sampled_from(["on-failure", None]),
        "approval": st.sampled_from([False, False, False, True, "result"]),
        "debounce": st.sampled_from([None, None, "30s"]),
        "max_runs_per_day": st.sampled_from([None, None, None, 2]),
    }
)
POLICIES = st.builds(dict.__or__, st.sampled_from(QUEUES), OTHER_KEYS)
CHOICE = st.integers(0, 5)
PARTS = ["after", "before", "env_file"]
DAY = 86400
# Exits 75 for as long as its file exists.
STEP = 'test ! -e "$HOME/$0-is-down" || exit 75'


class Daemon(RuleBasedStateMachine):
    def __init__(self, broken_at_first):
        super().__init__()
        self.broken_at_first = broken_at_first
        self.folder = tempfile.TemporaryDirectory(prefix="h-")
        self.home = Home(os.path.realpath(self.folder.name))
        self.home.hold()
        self.env_file = self.home.write("run.env", "")
        self.rig = Rig(self.home)
        self.runner = asyncio.Runner(debug=True)
        self.do = self.runner.run
        self.policy = {}
        self.ledger = Ledger()
        self.started = set()
        self.is_paused = False
        self.pids = set()

    def config(self, policy):
        """`keep_runs` has its default, so records are pruned."""
        self.policy = policy
        newest_wins = policy["debounce"] or policy.get("on_overlap") == "replace"
        self.ledger.ignores_keys = bool(newest_wins and "queue_key" not in policy)
        steps = {name: [["sh", "-c", STEP, name]] for name in ("before", "after")}
        return LISTEN, webhook(), job(env_file="run.env", **steps, **policy)

    def call(self, operation, **args):
        return self.do(self.rig.call(operation, **args))

    @initialize(policy=POLICIES, history=st.sampled_from([0, 20]))
    def start(self, policy, history):
        self.do(self.rig.start(*self.config(policy)))
        self.ledger.watch(self.rig.daemon.engine)
        if history:  # so that every further record prunes one
            self.fill_history(history)
        if self.broken_at_first:
            self.break_or_repair(self.broken_at_first)
        self.deliver([1, 2])
        self.check()
        self.let_a_run_end(0, 0)

    def fill_history(self, count):
        now, store = self.rig.clock.now(), self.rig.daemon.engine.store
        for run_id in range(1, count + 1):
            store.runs.add("review", RunRecord(run_id, Trigger.MANUAL, Outcome.SUCCESS, now, now))

    @rule(numbers=st.lists(st.integers(1, 4), min_size=1, max_size=4))
    def deliver(self, numbers):
        for number in numbers:
            self.ledger.fired(id := f"event-{len(self.ledger.key_of)}", number)
            self.do(self.rig.clock.advance(0.01))
            self.do(self.rig.fire({"number": number}, id=id))

    @rule(which=CHOICE, ending=st.sampled_from([0, 0, 1, "timeout"]))
    def let_a_run_end(self, which, ending):
        if runs := self.in_flight():
            run = runs[which % len(runs)]
            if ending == "timeout":  # as its shim does, whose clock the test does not hold
                self.runner.get_loop().call_soon(run.handle.stop, Outcome.TIMED_OUT)
            else:
                self.home.release("review", run.record.run_id, ending)
            self.do(until(lambda: run not in self.in_flight()))

    @rule(seconds=st.sampled_from([10, 40, 600, 600, 8 * DAY]))
    def let_time_pass(self, seconds):
        self.do(self.rig.clock.advance(seconds))

    @rule(part=st.sampled_from(PARTS))
    def break_or_repair(self, part):
        file = self.env_file if part == "env_file" else self.home.path / f"{part}-is-down"
        file.unlink() if file.exists() else file.touch(0o600)

    @rule(which=CHOICE)
    def cancel_one_or_stop_all(self, which):
        held = self.call("queue")
        with self.ledger.person_cancels():
            if which < len(held):
                self.call("cancel", firing_id=held[which]["firing_id"])
            else:
                self.call("stop", name="review")
            self.check()

    @rule()
    def approve_all(self):
        self.do(self.approve_what_waits())

    async def approve_what_waits(self):
        for firing in await self.rig.call("queue"):
            if firing["waiting_for"] == "approval":
                with suppress(Refused):  # an earlier one's start has displaced it
                    await self.rig.call("approve", firing_id=firing["firing_id"])

    @rule(which=CHOICE)
    def replay(self, which):
        if records := [record for record in self.do(self.rig.runs()) if "event_id" in record]:
            self.call("replay", name="review", run_id=records[which % len(records)]["run_id"])
            self.check()  # it passes a pause

    @rule()
    def retry(self):
        ids = [event["id"] for event in self.call("kept") if event["status"] == "open"]
        assert set(self.call("retry", ids=ids)) <= {"queued", "overtaken"}

    @rule()
    def pause_or_resume(self):
        self.call("resume" if self.is_paused else "pause")
        self.is_paused = not self.is_paused

    @rule(policy=POLICIES, remove_first=st.booleans())
    def reload(self, policy, remove_first):
        if remove_first:
            self.do(self.rig.reload(LISTEN))
        self.do(self.rig.reload(*self.config(policy)))

    @rule(crash=st.booleans())
    def restart_the_daemon(self, crash):
        if crash:  # what a kill leaves: not one more row is written
            self.rig.daemon.engine.store.db.connection.execute("PRAGMA query_only = ON")
        self.do(self.rig.restart())
        self.ledger.watch(self.rig.daemon.engine)

    @invariant()
    def nothing_is_lost_doubled_or_stuck(self):
        before = set(self.started)
        records = self.check()
        new = [record for record in records if record["run_id"] in self.started - before]
        assert not self.is_paused or all(record["trigger"] == "manual" for record in new)

    def check(self):
        view, held, records = self.do(self.settled())
        self.do(self.ledger.check(self.rig.call))
        with_events = [record for record in records if "event_id" in record]
        assert all(self.home.event("review", record["run_id"]) for record in with_events)
        running = [record for record in records if record["outcome"] == "running"]
        unasked = [e["event_id"] for e in (*held, *running) if e["trigger"] != "manual"]
        assert len(unasked) == len(set(unasked))

        assert [run["run_id"] for run in view["running"]] == [run["run_id"] for run in running]
        if any(run["run_id"] not in self.started for run in running):
            assert len(running) <= self.policy["concurrency"]
            keys = [run.firing.key for run in self.in_flight() if run.firing.key]
            new = [r.firing.key for r in self.in_flight() if r.record.run_id not in self.started]
            assert all(keys.count(key) == 1 for key in new if key)
        if any(firing["waiting_for"] == "slot" for firing in held):
            assert len(running) >= self.policy["concurrency"]
        if any(firing["waiting_for"] == "pause" for firing in held):
            assert self.is_paused
        self.started.update(record["run_id"] for record in records if self.has_a_log(record))
        self.pids.update(run.handle.pid for run in self.in_flight() if run.handle.pid)
        assert sum(map(is_alive, self.pids)) <= len(running)
        return records

    async def settled(self):
        """The harness, its queue and its records, when nothing is about to change them."""
        while True:
            await until(lambda: all(map(self.waits_for_the_test, self.in_flight())))
            records = await self.rig.runs()
            view, held = await self.rig.describe(), await self.rig.call("queue")
            is_still = all(map(self.waits_for_the_test, self.in_flight()))
            is_still &= not self.rig.daemon.engine.store.publications.started()
            if is_still and records == await self.rig.runs() and view["state"] != "stopping":
                return view, held, records

    def waits_for_the_test(self, run):
        name = f"review.{run.record.run_id}"
        has_begun = (self.home.path / "seen" / name).exists()
        is_released = (self.home.path / "release" / name).exists()
        is_working = run.record.outcome is Outcome.RUNNING and run.state == "running"
        return is_working and has_begun and not is_released

    def in_flight(self):
        return list(self.rig.daemon.engine.in_flight)

    def has_a_log(self, record):
        return self.home.job_file("review", f"{record['run_id']}.log").exists()

    async def run_the_queue_dry(self):
        self.home.release()
        self.env_file.touch(0o600)
        for file in self.home.path.glob("*-is-down"):
            file.unlink()
        await self.rig.reload(*self.config(self.policy | {"approval": False}))
        await self.rig.call("resume")

        async def is_dry():
            await self.approve_what_waits()
            if not self.in_flight():
                await self.ledger.check(self.rig.call)  # or an event could fail and expire unseen
                await self.rig.clock.advance(DAY)
            return not (self.in_flight() or await self.rig.call("queue"))

        await until(is_dry)

    def teardown(self):
        try:
            if self.rig.daemon:
                self.do(self.run_the_queue_dry())
                self.check()
        finally:
            self.home.release()
            self.do(self.rig.stop())
            self.runner.close()
            self.folder.cleanup()
        assert not any(map(is_alive, self.pids))


def test_a_stopped_run_that_can_never_publish_ends_as_cancelled():
    daemon = Daemon("after")
    try:
        keys = dict.fromkeys(("restart", "debounce", "max_runs_per_day"))
        daemon.start(keys | {"queue_key": KEY, "durable": True, "concurrency": 2}, history=0)
        daemon.cancel_one_or_stop_all(which=5)
        daemon.let_time_pass(8 * DAY)
        daemon.check()
        assert daemon.ledger.settled == {"event-1": "cancelled"}
    finally:
        daemon.teardown()


@pytest.mark.soak
@pytest.mark.parametrize("broken_at_first", [None, *PARTS])
def test_the_daemon(broken_at_first):
    # Shrinking real processes would outlast the test's timeout, and hide the failure.
    limits = settings(max_examples=rounds(4, 75), stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Daemon(broken_at_first), settings=limits)
